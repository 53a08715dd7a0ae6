"""Ports that need no designed schedule, or that none could express."""

import ast
from dataclasses import replace
from itertools import pairwise

from lrviz.analysis.function_edits import used_arguments, with_result
from lrviz.libraries.spec import Library
from lrviz.model.call import Call, Function, PerGroup
from lrviz.model.catalog import constructor_of, find, title_of
from lrviz.model.constructor import Constructor
from lrviz.model.errors import Inexpressible
from lrviz.model.functions import parse_function
from lrviz.model.native import Native
from lrviz.model.quantities import tidy
from lrviz.model.shapes import Stairs
from lrviz.model.signatures import arguments_of
from lrviz.model.term import literal


def direct_port(native: Native, library: Library, count: int) -> Native | None:
    """None if it has to go through a design. `count` is how often the scheduler is stepped."""
    source, a = constructor_of(native.call), arguments_of(native.call)
    porting, port = source.porting, replace(native, backend=library.name)
    if porting.to_stairs and (stairs := porting.to_stairs(a, native.lr or 0.0)):
        return _as_stairs(port, stairs, count)
    if porting.to_plateau and (plateau := porting.to_plateau(native.call)):
        monitor = getattr(a, "monitor", native.monitor)
        return _as_plateau(replace(port, monitor=monitor), plateau, library)
    if porting.corners and library.helper:
        shape, steps, rates = porting.corners(a)
        # A design can turn only on a whole step, and changes on every update.
        if any(step % 1 or step < 0 for step in steps) or native.step_every != "update":
            return _as_rate_function(port, _function_through(steps, rates, shape == "cosine"))
    if _sets_rate_by_function(source) and (target := find(library.name, _sets_rate_by_function)):
        return replace(port, call=_as_function(native, getattr(a, source.function_key), target))
    return None


def function_port(native: Native, library: Library) -> Native | None:
    """As a function of the step, if the scheduler has a formula and the library takes one."""
    write = constructor_of(native.call).porting.function
    source = write(arguments_of(native.call), native.lr or 0.0) if write else None
    return _as_rate_function(replace(native, backend=library.name), source) if source else None


def namesake_port(native: Native, library: Library) -> Native | None:
    """From one factory to another that has the same choice, if only its lengths are given."""
    source, call = constructor_of(native.call), native.call
    choice = title_of(call)
    target = find(library.name, lambda each: each.dispatch and choice in each.dispatch.calls)
    if not (source.dispatch and target and target.dispatch):
        return None
    args = {key: call.args[key] for key in source.counts if key in call.args}
    args = {source.dispatch.key: choice} | args
    if arguments_of(Call(call.name, args)) != arguments_of(call):
        return None
    return replace(native, backend=library.name, call=Call(target.target, args))


def _as_rate_function(port: Native, source: str) -> Native | None:
    target = find(port.backend, lambda each: each.ops or each.returns_factor)
    if target is None:
        return None
    function = Function("rate_at", source, True, target.ops)
    if target.returns_factor:
        return replace(port, call=_as_function(port, function, target))
    return replace(port, call=Call(target.target, {target.function_key: function}), lr=None)


def _function_through(steps: list[float], rates: list[float], is_cosine: bool) -> str:
    """Lines or half cosines through rates at steps that need not be whole, as a workspace's def."""
    lines = ["def rate_at(step):"]
    for (start, stop), (first, to) in zip(pairwise(steps), pairwise(rates), strict=True):
        if stop > start:
            elapsed = f"(step - {literal(start)})" if start else "step"
            share = f"{elapsed} / {literal(tidy(stop - start))}"
            share = f"(1 - math.cos(math.pi * {share})) / 2" if is_cosine else share
            low, high = literal(tidy(first)), literal(tidy(to))
            rate = f"{low} + ({high} - {low}) * {share}"
            lines += [f"    if step < {literal(stop)}:", f"        return {rate}"]
    return "\n".join([*lines, f"    return {literal(tidy(rates[-1]))}"])


def _as_stairs(port: Native, stairs: Stairs, count: int) -> Native | None:
    target = find(port.backend, lambda each: each.porting.from_stairs)
    if not (target and target.porting.from_stairs):
        return None
    is_sound = stairs.period >= 1 and stairs.first > 0 and stairs.factor > 0
    args = target.porting.from_stairs(stairs, count) if is_sound else None
    lr = stairs.first if target.works_from_lr else None
    return replace(port, call=Call(target.target, args), lr=lr) if args else None


def _as_plateau(port: Native, plateau: Call, library: Library) -> Native | None:
    if constructor_of(plateau).backend == library.name:
        return replace(port, call=plateau)
    if any(isinstance(v, PerGroup) and len(set(v.values)) > 1 for v in plateau.args.values()):
        raise Inexpressible("Its min_lr differs between the groups, and the target takes only one.")
    target = find(library.name, lambda each: each.porting.from_plateau)
    write = target and target.porting.from_plateau
    return replace(port, call=write(plateau, port.step_every)) if write else None


def _sets_rate_by_function(each: Constructor) -> bool:
    return each.returns_factor or (each.is_callback and bool(each.function_key))


def _as_function(native: Native, function: Function, target: Constructor) -> Call:
    if target.is_callback and native.step_every != "epoch":
        raise Inexpressible(
            f"A Python function needs Keras's {target.short_name}, which only acts once an epoch, "
            f"and this steps every {native.step_every}."
        )
    if any(used_arguments(function.source)):
        raise Inexpressible(
            "Its function works from more than the epoch, which a port cannot follow."
        )
    sign, note = "*", "a rate, not a factor"
    if target.returns_factor:
        sign, note = "/", "a factor, not a rate"
    node = parse_function(with_result(function.source, f"{{result}} {sign} {native.lr}"))
    node.args.args, node.args.defaults = node.args.args[:1], []
    key, source = target.function_key, ast.unparse(node)
    parts = (node.name, source) if isinstance(node, ast.FunctionDef) else (source, "")
    return Call(target.target, {key: Function(*parts, is_users=True)}, {key: note})
