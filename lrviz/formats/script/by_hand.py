"""Schedules without a scheduler: a loop that sets the rate, or a plain function of the step."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from lrviz.formats.context import ABSENT, Missing, Reading, Report, workspace_data
from lrviz.formats.script import rates, stepping
from lrviz.formats.script.arithmetic import substituted
from lrviz.formats.script.calls import Calls
from lrviz.formats.script.candidates import Candidate, optimizer_keys
from lrviz.formats.script.context import Context
from lrviz.formats.script.residual import nodes_in
from lrviz.formats.script.run_length import run_of
from lrviz.formats.script.values import (
    Closure,
    Event,
    Invocation,
    Partial,
    Sym,
    Unknown,
    is_number,
)
from lrviz.libraries.torch.constructors import TORCH
from lrviz.model.errors import InputError
from lrviz.model.fields import Data

_STEP = re.compile(
    r"(?i)((cur(r|rent)?|global|train)_?)?(steps?|it(er(ation)?)?|epoch|update)(_num|_idx)?"
)
_RATE = re.compile(
    r"(?i)(?<![a-z])lrs?(?![a-z])|(?<![a-z])rate|sched|warm|decay|cos(?!t)|anneal|noam|wsd|^function$"
)
_FACTOR = re.compile(r"(?i)lambda|factor|mult|coef|scale")


def set_in_loops(context: Context) -> Iterator[Candidate]:
    last = {each.subject: each for each in context.events_of("set") if each.loops and each.subject}
    for optimizer, event in last.items():
        for group in range(len(event.value.get(optimizer, ()))):
            name = context.rate_function or event.function or "the loop's rate"
            name += f", group {group}" * bool(group)
            yield Candidate(name, partial(_of_loop, context, event, group))


def _of_loop(context: Context, event: Event, group: int, reading: Reading) -> Data:
    optimizer, report = event.subject, reading.report
    training = stepping.training_around(context, event, optimizer)
    if training.update is None and any(not each.is_exit for each in event.conditions):
        raise InputError(f"Line {event.line} sets the rate only at times, and no update is shown.")
    seen = (training.update or event).value.get(optimizer) or event.value[optimizer]
    rate, position = rates.settled(context, seen[group]), Sym("position")
    epochs, batches = training.epochs, training.batches
    if epochs and not (batches and batches.index in nodes_in(rate)):
        every, rate = "epoch", substituted(rate, {epochs.index: position})
    else:
        every, rate = "update", substituted(rate, training.in_terms_of(position))
        if training.update and stepping.period_of(training.update.conditions) not in (None, 1):
            every = "batch"
    report.find(f"the rate, line {event.line}", f"set every {every}")
    schedule = _schedule(context, position, rate, every, 1.0, report) | optimizer_keys(
        optimizer, report
    )
    return workspace_data(run_of(context, training, every, None, report), **schedule)


def _schedule(context: Context, step: Sym, rate: Any, every: str, lr: Any, report: Report) -> Data:
    source, inner = rates.written({step: "epoch" if every == "epoch" else "step"}, rate)
    keys = {"name": "", "step_every": None if every == "update" else every}
    if inner:
        backend = "optax" if inner[0].kind.startswith("optax") else "keras"
        return keys | Calls(context, 0, report).custom(backend, source, inner)
    args = {"lr_lambda": rates.plain(source, inner)}
    return keys | {"lr": lr, "call": f"{TORCH}.LambdaLR", "args": args}


def functions(context: Context, doubt: str = "", is_spare: bool = False) -> list[Candidate]:
    """Those that look like schedules, and that no other of them calls."""
    found, inner = {}, set[object]()
    for name, function in list(context.module.names.items()):
        if not isinstance(function, Closure | Partial) or (
            is_spare and _node(function) in context.reached
        ):
            continue
        parameter = _step_parameter(name, function)
        if parameter and (_RATE.search(name) or not is_spare):
            before, context.reached = context.reached, set()
            step, rate = _followed(context, function, parameter)
            is_open = isinstance(rate, Unknown) and rate.varies and _RATE.search(name)
            if isinstance(rate, Sym) or is_open:
                inner |= context.reached - {_node(function)}
                inner |= {function.function} if isinstance(function, Partial) else set()
                found[name] = (
                    function,
                    partial(_of_function, context, name, parameter, step, rate, doubt),
                )
            context.reached = before
    named = {n: read for n, (f, read) in found.items() if f not in inner and _node(f) not in inner}
    likely = {name: read for name, read in named.items() if _RATE.search(name)} or named
    return [Candidate(name, read, is_spare) for name, read in likely.items()]


def _node(function: Any) -> object:
    return (
        _node(function.function)
        if isinstance(function, Partial)
        else getattr(function, "node", None)
    )


def _step_parameter(name: str, function: Any) -> str | None:
    parameters = rates.parameters_of(function) if _node(function) else []
    first = parameters[0] if parameters and _RATE.search(name) else None
    if len(parameters) == 1 and parameters[0] in ("t", "i", "n", "s"):
        first = parameters[0]
    return next(filter(_STEP.fullmatch, parameters), first)


def _followed(context: Context, function: Any, parameter: str) -> tuple[Sym, Any]:
    def rate_at(step: Sym) -> Any:
        first = len(context.events)
        result = context.call(function, Invocation("", [], {parameter: step}, 0))
        sets = [event for event in context.events[first:] if event.kind == "set" and event.subject]
        return sets[-1].subject.attributes["param_groups"][0]["lr"] if sets else result

    step, rate = rates.at_each_step(context, rate_at)
    if isinstance(rate, Closure | Partial):  # it makes the function, from settings that are open
        made = context.call(function, Invocation("", [], {}, 0))
        return rates.at_each_step(context, lambda t: context.call(made, Invocation("", [t], {}, 0)))
    return step, rate


def _of_function(
    context: Context, name: str, parameter: str, step: Sym, rate: Any, doubt: str, reading: Reading
) -> Data:
    report, every = reading.report, "epoch" if "epoch" in parameter.lower() else "update"
    rates.require_known(rate)
    if doubt:
        every = stepping.asked(context, doubt, report)
    elif (answer := reading.values.get("step_every")) is not ABSENT:
        every = str(answer)
    else:
        report.assumed.append(f"{name} gets the number of the {every}, from 0.")
    optimizer = next(iter(context.optimizers[-1:]), None)
    lr = optimizer.attributes["defaults"]["lr"] if optimizer else context.given("lr")
    if _FACTOR.search(name) and is_number(lr):
        report.assumed.append(f"{name} gives a factor on the optimizer's rate, {lr:g}.")
    else:
        lr = 1.0
        report.assumed.append(f"{name} gives the rate itself, so it is drawn on a base rate of 1.")
    schedule = _schedule(context, step, rate, every, lr, report) | optimizer_keys(optimizer, report)
    run = run_of(context, stepping.any_training(context), every, None, report)
    return workspace_data(run, **schedule)


def loop_or_functions(context: Context) -> list[Candidate]:
    """Where the loop cannot be followed, the function that it calls may still be."""
    candidates = list(set_in_loops(context))
    sets = context.events_of("set")
    try:
        for each in candidates[:1]:
            each.read(Reading("", context.reading.values))
    except Missing:
        pass
    except InputError:
        doubt = f"Line {sets[-1].line} sets the rate in a way"
        return functions(context, doubt) or candidates
    return candidates or functions(context)
