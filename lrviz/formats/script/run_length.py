"""How long a script trains: from its loops, its trainer, or its scheduler's own total."""

import math
import re
from typing import Any

from lrviz.formats.context import Report, given
from lrviz.formats.script import remarks
from lrviz.formats.script.arithmetic import apply, substituted
from lrviz.formats.script.context import IS_THE_TOTAL, Context
from lrviz.formats.script.rates import require_known, settled
from lrviz.formats.script.residual import nodes_in
from lrviz.formats.script.stepping import Training, accumulation_in
from lrviz.formats.script.values import Event, Loop, Sym, Unknown, is_number
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_STEPS

_IS_AN_EPOCH = re.compile(r"(?i)(steps|iters|iterations|updates|batches)_per_epoch")
_IS_THE_EPOCHS = re.compile(r"(?i)((total|max|num|n)_)?epochs")


def run_of(context: Context, training: Training, every: str, total: Any, report: Report) -> Data:
    """`total` is the scheduler's own, for a script that does not say how long it trains."""
    report.ignored += remarks.on_the_run(context, training)
    told, accumulation = context.told(), accumulation_in(context)
    if every == "batch" and not context.reading.run.accumulation:
        require_known(accumulation)
    per_update = accumulation if type(accumulation) is int and accumulation > 0 else 1
    batches = told.get("batches") or context.epoch_batches
    steps: Any = told.get("steps")
    epochs: Any = told.get("epochs")
    if training.is_whole and training.loops:
        inner = training.loops[-1]
        stops = _stops(context, training, report)
        stop = stops.get(inner)
        if training.epochs:
            epochs = _least(training.epochs.count, stops.get(training.epochs))
        if training.batches and (training.epochs or inner.is_over_data):
            batches = inner.count if is_number(inner.count) else batches
        if training.batches:
            count = None if training.epochs or inner.is_over_data else inner.count
            steps = _least(count, stop)
            steps = steps and apply("//", steps, accumulation or 1)
    run = given(accumulation=per_update if per_update > 1 else None)
    if type(batches) is int and batches > 0 and not isinstance(accumulation, Unknown):
        run["steps_per_epoch"] = math.ceil(batches / per_update)
    elif not context.reading.run.epoch_steps and (every == "epoch" or is_number(epochs)):
        run |= given(steps_per_epoch=_constant(context, _IS_AN_EPOCH, "An epoch", report))
    epoch = context.reading.run.epoch_steps or run.get("steps_per_epoch")
    if is_number(epochs) and epoch and not (is_number(steps) and steps < epochs * epoch):
        return run | {"epochs": epochs}
    if is_number(steps):
        return run | {"steps": steps}
    if context.reading.run.length:
        return run
    if is_number(total) and (every != "epoch" or not is_number(epochs)):
        report.assumed.append(f"The run is as long as the scheduler's own total, {total:,}.")
        return run | (
            {"epochs": total}
            if every == "epoch"
            else {"steps": total // (per_update if every == "batch" else 1)}
        )
    if is_number(epochs):
        return run | {"epochs": epochs}
    if (lacking := steps or epochs) and isinstance(lacking, Unknown) and not lacking.why:
        require_known(lacking)
    key, pattern = ("epochs", _IS_THE_EPOCHS) if every == "epoch" else ("steps", IS_THE_TOTAL)
    return run | given(**{key: _constant(context, pattern, "The run", report)})


def _least(count: Any, stop: int | None) -> Any:
    return min(count, stop) if is_number(count) and stop else stop or count


def _stops(context: Context, training: Training, report: Report) -> dict[Loop, int]:
    """For each loop, its iterations that have trained when a `break` ends the run."""
    counts: dict[Loop, int] = {}
    unread = []
    stops = [each for each in context.events_of("stop") if each.loops and each.conditions]
    ends_epochs = training.epochs in (None, *(each.loops[-1] for each in stops))
    for event in stops:
        if (loop := event.loops[-1]) not in training.loops:
            continue
        # After a test for equality, the next epoch would go on as if nothing had happened.
        is_passing = getattr(event.conditions[-1].test, "op", "") == "==" and not ends_epochs
        if is_passing or (count := _count_at(context, training, event)) is None:
            unread.append(event)
        else:
            counts[loop] = min(count, counts.get(loop, count))
    for event in unread:
        # The epoch loop's test only finishes what the batch loop's has begun.
        if not (
            event.loops[-1] is training.epochs
            and training.batches in counts
            and isinstance(event.conditions[-1].test, Sym)
        ):
            report.assumed.append(f"The loop does not end early on line {event.line}.")
    return counts


def _count_at(context: Context, training: Training, stop: Event) -> int | None:
    *outer, last = stop.conditions
    if any(isinstance(each.test, Sym) and not each.is_exit for each in outer):
        return None
    position, loop, update = Sym("position"), stop.loops[-1], training.update
    indices = {loop.index: position} if loop is training.epochs else training.in_terms_of(position)
    first = _first_true(substituted(settled(context, last.test), indices), position)
    has_trained = bool(update and context.events.index(update) < context.events.index(stop))
    return None if first is None else first + has_trained


def _first_true(test: Any, position: Sym) -> int | None:
    """For a test that holds from some position on, or for a counter that meets a number."""
    if not isinstance(test, Sym):
        return None
    rising = Sym(">=", test.args) if test.op == "==" else test

    def holds(step: int, which: Sym = rising) -> Any:
        return substituted(which, {position: step})

    if any(node.op in ("%", "==") for node in nodes_in(rising)):
        return None
    if holds(0) is not False or holds(MAX_STEPS) is not True:
        return None
    low, high = 0, MAX_STEPS
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) is True else (middle, high)
    return high if holds(high, test) is True else None


def _constant(
    context: Context, pattern: re.Pattern[str], subject: str, report: Report
) -> int | None:
    """A length that only its name ties to the run."""
    for name, value in context.module.names.items():
        if type(value) is int and value > 0 and pattern.fullmatch(name):
            report.assumed.append(f"{subject} is as long as {name}, {value:,}.")
            return value
    return None
