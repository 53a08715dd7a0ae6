"""From the script's functions, methods and loops to the source of a function of the step."""

import re
from collections.abc import Callable
from typing import Any

from lrviz.formats.context import unanswered
from lrviz.formats.script.arithmetic import apply, substituted
from lrviz.formats.script.context import Context
from lrviz.formats.script.loops import forget_moving, repeat
from lrviz.formats.script.residual import function_source, nodes_in
from lrviz.formats.script.values import (
    Closure,
    Invocation,
    Loop,
    Partial,
    Scheduler,
    Sym,
    Thing,
    unknowns_in,
)
from lrviz.model.errors import InputError, quote


def require_known(*values: Any) -> None:
    """Asks for all that they lack in one go, or says what cannot be followed."""
    hidden = [n.args[0] for v in values for n in nodes_in(v) if n.op == "unknown"]
    unknowns = unknowns_in([*values, *hidden])
    for unknown in unknowns:
        if unknown.why or not unknown.needs:
            cause = unknown.why or unknown.name or "a value"
            raise InputError(f"The rate depends on {cause}, which lrviz cannot follow.")
    if unknowns:
        raise unanswered(question for each in unknowns for question in each.needs)


def at_each_step(context: Context, body: Callable[[Sym], Any]) -> tuple[Sym, Any]:
    """The step, and what `body` gives when it is called once for each, from 0."""
    loop, first_event, first_called = Loop("step"), len(context.events), len(context.called)

    def during_training() -> Any:
        forget_moving(context)
        return repeat(context, loop, lambda: body(loop.index))

    result, _ = context.memory.trial(during_training)
    del context.events[first_event:]
    for callee in context.called[first_called:]:
        if isinstance(callee, Scheduler) and callee not in context.being_read:
            callee.is_member = True
    return loop.index, settled(context, result)


def settled(context: Context, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [substituted(each, context.bound, is_final=False) for each in value]
    return substituted(value, context.bound, is_final=False)


def parameters_of(function: Any) -> list[str]:
    """The positional ones that a call can still give."""
    if isinstance(function, Partial):
        rest = parameters_of(function.function)[len(function.args) :]
        return [name for name in rest if name not in function.kwargs]
    if isinstance(function, Closure):
        return [each.arg for each in (*function.node.args.posonlyargs, *function.node.args.args)]
    return ["step"]


def source_of(
    context: Context, function: Any, line: int, takes_rate: bool = False
) -> tuple[str, list[Scheduler]]:
    """With `takes_rate`, a second parameter gets the last rate, as from Keras's callback."""
    require_known(function)
    names, rate = parameters_of(function), Sym("rate")
    extra = [rate] * (takes_rate and len(names) > 1)
    step, result = at_each_step(
        context, lambda step: context.call(function, Invocation("", [step, *extra], {}, line))
    )
    parameters = {step: "epoch" if names[:1] == ["epoch"] else "step"} | dict.fromkeys(extra, "lr")
    return written(parameters, result)


def written(parameters: dict[Sym, str], result: Any) -> tuple[str, list[Scheduler]]:
    require_known(result)
    return function_source("rate_at", parameters, result)


def plain(source: str, inner: list[Scheduler]) -> dict[str, str]:
    """As the argument of a scheduler that calls it in Python."""
    if inner:
        raise InputError(f"A function here cannot call the schedule on line {inner[0].line}.")
    return {"function": re.sub(r"\Adef \w+\((.*)\):\n    return (.*)\Z", r"lambda \1: \2", source)}


def of_get_lr(
    context: Context, scheduler: Scheduler, group: int
) -> tuple[str, Any, dict[str, str]]:
    """A torch subclass as LambdaLR, or as MultiplicativeLR if it works from the last rate."""
    last, groups = Sym("rate", name="the last rate"), scheduler.optimizer.attributes["param_groups"]

    def get_lr(step: Sym) -> Any:
        context.memory.store(scheduler.attributes, "last_epoch", step)
        context.memory.store(scheduler.attributes, "_step_count", apply("+", step, 1))
        context.memory.store(groups[group], "lr", last)
        return context.call_method(scheduler, Invocation("get_lr", [], {}, scheduler.line))

    step, rates = at_each_step(context, get_lr)
    require_known(rates, base := scheduler.rates[group])
    if not isinstance(rates, list) or len(rates) <= group:
        raise InputError(f"get_lr of {quote(label_of(scheduler))} gives no rate for each group.")
    rate = rates[group]
    if last not in nodes_in(rate):
        base = base or 1.0
        return "LambdaLR", base, plain(*written({step: "step"}, apply("/", rate, base)))
    if _degree(rate, last, {}) != 1:
        raise InputError(
            f"{quote(label_of(scheduler))} works from the last rate other than by a factor, "
            "which lrviz cannot follow."
        )
    first = substituted(rate, {step: 0, last: base})
    return (
        "MultiplicativeLR",
        first,
        plain(*written({step: "step"}, substituted(rate, {last: 1.0}))),
    )


def _degree(node: Any, rate: Sym, known: dict[Sym, int | None]) -> int | None:
    """The power of `rate` that the value is proportional to, if there is one."""
    if node is rate or not isinstance(node, Sym):
        return int(node is rate)
    if node not in known:
        match node.op, [_degree(each, rate, known) for each in node.args]:
            case "*" | "/", [int(a), int(b)]:
                known[node] = a + b if node.op == "*" else a - b
            case ("if", [0, a, b]) | ("+" | "-", [a, b]) if a == b:
                known[node] = a
            case _, degrees:
                known[node] = 0 if all(each == 0 for each in degrees) else None
    return known[node]


def label_of(thing: Thing) -> str:
    if thing.of_class:
        return thing.of_class.node.name
    if isinstance(thing, Scheduler) and isinstance(thing.args.get("name"), str):
        return str(thing.args["name"])  # of transformers' get_scheduler
    return thing.label or thing.kind.rpartition(".")[2]
