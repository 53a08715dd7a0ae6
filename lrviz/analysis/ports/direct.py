"""Ports that need no designed schedule, or that none could express."""

import ast
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lrviz.analysis.ports.readers import one_cycle_corners
from lrviz.analysis.ports.spans import arguments_of
from lrviz.libraries.spec import Library
from lrviz.model.call import Call, Function, PerGroup
from lrviz.model.catalog import CONSTRUCTORS, CUSTOM, GET_SCHEDULER, KERAS, TORCH
from lrviz.model.errors import Inexpressible
from lrviz.model.functions import parse_function
from lrviz.model.limits import MAX_MILESTONES
from lrviz.model.metric import direction_of
from lrviz.model.native import Native
from lrviz.model.quantities import tidy
from lrviz.model.term import literal

_TORCH_PLATEAU, _KERAS_PLATEAU = f"{TORCH}.ReduceLROnPlateau", "keras.callbacks.ReduceLROnPlateau"
_KERAS_FUNCTION = "keras.callbacks.LearningRateScheduler"


def direct_port(native: Native, library: Library, count: int) -> Native | None:
    """`count` is how often the scheduler is stepped."""
    call = _as_torch_plateau(native.call)
    ported = None
    if native.call.name == _KERAS_PLATEAU:
        native = replace(native, monitor=arguments_of(native.call).monitor)
    if stairs := _staircase(call, native.lr):
        return _as_staircase(native, library, count, *stairs)
    if call.name == _TORCH_PLATEAU:
        ported = _from_torch_plateau(call, native, library)
    elif call.short_name == "OneCycleLR" and library.helper:
        steps, rates = one_cycle_corners(a := arguments_of(call))
        # A design can turn only on a whole step, and changes on every update.
        if any(step % 1 or step < 0 for step in steps) or native.step_every != "update":
            custom = CONSTRUCTORS[CUSTOM[library.name]]
            source = _function_through(steps, rates, a.anneal_strategy == "cos")
            call = Call(custom.target, {"rate_at": Function("rate_at", source, True, custom.ops)})
            return replace(native, backend=library.name, call=call, lr=None)
    elif call.short_name == "LambdaLR" and library.name == "keras":
        ported = _function_as_callback(call, native)
    elif call.name == _KERAS_FUNCTION and library.name == "torch":
        ported = _callback_as_function(call, native)
    return replace(native, backend=library.name, call=ported) if ported else None


def _function_through(steps: list[float], rates: list[float], is_cosine: bool) -> str:
    """Lines or half cosines through rates at steps that need not be whole, as a workspace's def."""
    lines = ["def rate_at(step):"]
    for (start, stop), (first, to) in zip(pairwise(steps), pairwise(rates), strict=True):
        if stop > start:
            elapsed = f"(step - {literal(start)})" if start else "step"
            share = f"{elapsed} / {literal(tidy(stop - start))}"
            share = f"(1 - math.cos(math.pi * {share})) / 2" if is_cosine else share
            rate = (
                f"{literal(tidy(first))} + ({literal(tidy(to))} - {literal(tidy(first))}) * {share}"
            )
            lines += [f"    if step < {literal(stop)}:", f"        return {rate}"]
    return "\n".join([*lines, f"    return {literal(tidy(rates[-1]))}"])


def _staircase(call: Call, lr: float | None) -> tuple[float, int, float] | None:
    """The first rate, the period and the factor of a decay in equal stairs."""
    a = arguments_of(call)
    if call.short_name == "StepLR":
        return lr or 0.0, a.step_size, a.gamma
    if call.short_name == "ExponentialDecay" and a.staircase:
        return a.initial_learning_rate, a.decay_steps, a.decay_rate
    if (
        call.short_name == "exponential_decay"
        and a.staircase
        and not (a.transition_begin or a.end_value)
    ):
        return a.init_value, a.transition_steps, a.decay_rate
    return None


def _as_staircase(
    native: Native, library: Library, count: int, first: float, period: int, factor: float
) -> Native | None:
    if library.name not in ("torch", "keras", "optax") or period < 1 or first <= 0 or factor <= 0:
        return None
    if library.name == "torch":
        call = Call(f"{TORCH}.StepLR", {"step_size": period, "gamma": factor})
        return replace(native, backend="torch", call=call, lr=first)
    # In float32 a stair can come a step late. Then a list of boundaries is exact, if it is short.
    stairs = np.arange(1, min(count // period, MAX_MILESTONES) + 1, dtype=np.float32)
    is_late = (
        np.floor(stairs * np.float32(period) * (np.float32(1) / np.float32(period))) != stairs
    ).any()
    if is_late and count // period <= MAX_MILESTONES:
        return None
    call = Call(
        f"{KERAS}.ExponentialDecay", {"initial_learning_rate": first, "decay_steps": period}
    )
    if library.name == "optax":
        call = Call("optax.exponential_decay", {"init_value": first, "transition_steps": period})
    call = replace(call, args={**call.args, "decay_rate": factor, "staircase": True})
    return replace(native, backend=library.name, call=call, lr=None)


def _as_torch_plateau(call: Call) -> Call:
    if call.name == GET_SCHEDULER and call.args["name"] == "reduce_lr_on_plateau":
        return Call(_TORCH_PLATEAU, call.args.get("scheduler_specific_kwargs", {}))
    if call.short_name == "get_reduce_on_plateau_schedule":
        return Call(_TORCH_PLATEAU, call.args)
    if call.name != _KERAS_PLATEAU:
        return call
    a = arguments_of(call)
    args = {
        "mode": "max" if direction_of(a.monitor, a.mode) == "max" else "min",
        "factor": a.factor,
        "patience": max(a.patience - 1, 0),
        "threshold": abs(a.min_delta),
        "threshold_mode": "abs",
        "cooldown": max(a.cooldown - 1, 0),
        "min_lr": a.min_lr,
        "eps": 0.0,
    }
    notes = {
        "patience": "one lower: torch cuts after more than this many bad epochs",
        "threshold_mode": "Keras's min_delta is absolute",
        "cooldown": "one lower: Keras counts the cooldown's last epoch as a bad one"
        * bool(a.cooldown),
        "eps": "Keras makes every cut, however small",
    }
    return Call(_TORCH_PLATEAU, args, notes)


def _from_torch_plateau(call: Call, native: Native, library: Library) -> Call | None:
    if library.name == "torch":
        return call
    a = arguments_of(call)
    if any(isinstance(v, PerGroup) and len(set(v.values)) > 1 for v in call.args.values()):
        raise Inexpressible("Its min_lr differs between the groups, and the target takes only one.")
    if library.name == "transformers":
        options = {key: getattr(a, key) for key in call.args}
        return Call(
            GET_SCHEDULER, {"name": "reduce_lr_on_plateau", "scheduler_specific_kwargs": options}
        )
    if library.name != "keras":
        return None
    _require_epochs(native, "Keras's ReduceLROnPlateau")
    args = {
        "monitor": "val_loss" if a.mode == "min" else "val_accuracy",
        "mode": a.mode,
        "factor": a.factor,
        "patience": a.patience + 1,
        "min_delta": a.threshold,
        "cooldown": a.cooldown + bool(a.cooldown),
        "min_lr": float(a.min_lr),
    }
    is_relative = a.threshold_mode == "rel"
    notes = {
        "patience": "one higher: Keras cuts at this many bad epochs, torch after more",
        "min_delta": "absolute, where torch's is relative: they can part on another metric"
        * is_relative,
        "cooldown": "one higher: Keras counts its last epoch as a bad one" * bool(a.cooldown),
    }
    return Call(_KERAS_PLATEAU, args, notes)


def _require_epochs(native: Native, what: str) -> None:
    if native.step_every != "epoch":
        raise Inexpressible(
            f"{what} only acts once an epoch, and this steps every {native.step_every}."
        )


def _function_as_callback(call: Call, native: Native) -> Call:
    _require_epochs(native, "A Python function needs Keras's LearningRateScheduler, which")
    function = _times(arguments_of(call).lr_lambda, ast.Mult(), native.lr)
    return Call(_KERAS_FUNCTION, {"schedule": function}, {"schedule": "a rate, not a factor"})


def _callback_as_function(call: Call, native: Native) -> Call:
    function = _times(call.args["schedule"], ast.Div(), native.lr)
    return Call(f"{TORCH}.LambdaLR", {"lr_lambda": function}, {"lr_lambda": "a factor, not a rate"})


def _times(function: Function, operator: ast.operator, lr: float | None) -> Function:
    """The function of the epoch alone, with each result multiplied or divided by `lr`."""
    node = parse_function(function.definition or function.expression)
    used = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
    if any(argument.arg in used for argument in node.args.args[1:]):
        raise Inexpressible(
            "Its function works from more than the epoch, which a port cannot follow."
        )
    node.args.args, node.args.defaults = node.args.args[:1], []
    if isinstance(node, ast.Lambda):
        node.body = ast.BinOp(node.body, operator, ast.Constant(lr))
        return Function(ast.unparse(node), is_users=True)
    for each in ast.walk(node):
        if isinstance(each, ast.Return) and each.value:
            each.value = ast.BinOp(each.value, operator, ast.Constant(lr))
    return Function(node.name, ast.unparse(node), is_users=True)
