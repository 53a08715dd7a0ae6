"""What else in a script bears on a curve, and is not in it."""

from collections.abc import Iterator

from lrviz.formats.script.context import Context
from lrviz.formats.script.rates import label_of
from lrviz.formats.script.stepping import Training, period_of
from lrviz.formats.script.values import Scheduler, Sym
from lrviz.model.catalog import CONSTRUCTORS


def on_torch(context: Context, scheduler: Scheduler) -> Iterator[str]:
    own = [scheduler, *((scheduler.stepped_as and scheduler.args["schedulers"]) or ())]
    updated = {event.subject for event in context.events_of("update")}
    if updated and not updated & {None, scheduler.optimizer} and scheduler.optimizer.family:
        yield f"Another optimizer trains, and not its own from line {scheduler.optimizer.line}."
    stepped = {event.subject for event in context.events_of("step")}
    for event in context.events_of("set", "step", "built"):
        other = event.subject
        if event.kind == "set":
            is_later = event.loops or event.line > scheduler.line
            if is_later and other in (None, scheduler.optimizer) and event.function != "__init__":
                yield f"Line {event.line} also sets the rate, by hand."
        elif not isinstance(other, Scheduler) or other.optimizer is not scheduler.optimizer:
            continue
        elif event.kind == "step" and other not in own:
            yield f"{label_of(other)}, which line {event.line} steps on the same optimizer."
        elif event.kind == "built" and event.loops[len(other.optimizer.loops) :]:
            if other in own:
                yield f"Line {event.line} builds it again in a loop. It is drawn as if built once."
            elif not other.is_member and other not in stepped:
                yield f"{label_of(other)}, which line {event.line} builds on the same optimizer."


def on_keras(context: Context, scheduler: Scheduler) -> Iterator[str]:
    """A callback acts together with other callbacks, and with the optimizer's own decay."""
    for other in dict.fromkeys(event.subject for event in context.events_of("built")):
        is_apart = isinstance(other, Scheduler) and other is not scheduler and not other.is_member
        if is_apart and (_is_callback(scheduler) or _is_callback(other)):
            yield f"{label_of(other)} on line {other.line}, which may act on the same rate."
    for event in context.events_of("set"):
        yield f"Line {event.line} also sets the rate, by hand."


def _is_callback(scheduler: Scheduler) -> bool:
    return scheduler.kind in CONSTRUCTORS and CONSTRUCTORS[scheduler.kind].is_callback


def on_the_run(context: Context, training: Training) -> Iterator[str]:
    told = {e.line: e.value["epochs"] for e in context.events_of("run") if e.value.get("epochs")}
    for line in list(told)[:-1]:
        yield f"The epochs on line {line}: the run is as long as the last that the script gives."
    if not ((update := training.update) and update.loops and training.loops):
        return
    for other in context.events_of(update.kind):
        is_same = other.subject == update.subject and other.subject is not None
        if is_same and other.loops and other.loops[0] is not update.loops[0]:
            yield f"The training in another loop, `{other.loops[0].header}`."
    for condition in () if period_of(update.conditions) else update.conditions:
        if isinstance(condition.test, Sym) and not condition.is_exit:
            yield f"The test `{condition.text}`: line {update.line} is taken to train every time."
