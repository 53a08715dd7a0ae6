"""How often the script steps a scheduler: with each update, batch or epoch."""

import re
from dataclasses import dataclass
from typing import Any

from lrviz.formats.context import ABSENT, Missing, Question, Report
from lrviz.formats.script.arithmetic import apply
from lrviz.formats.script.context import Context
from lrviz.formats.script.rates import require_known
from lrviz.formats.script.residual import nodes_in
from lrviz.formats.script.values import Condition, Event, Loop, Scheduler, Sym, Unknown, is_number

# Tests under which the scheduler still steps with every update that is made.
_HARMLESS = re.compile(
    r"(?i)^(not )?[\w.]*sched\w*( is (not )?None)?$|sync_grad|skip|overflow|scale"
)
_COUNTS_EPOCHS = re.compile(r"(?i)(?<!per_)epoch(?!_(iter|step|len|size))|^(e|ep) in")
_COUNTS_STEPS = re.compile(r"(?i)step|iter|batch|update")


@dataclass
class Training:
    """The loops around one event, and the optimizer's update among them."""

    epochs: Loop | None = None
    batches: Loop | None = None
    update: Event | None = None
    is_whole: bool = True  # no other loop repeats these

    @property
    def loops(self) -> tuple[Loop, ...]:
        return tuple(filter(None, (self.epochs, self.batches)))

    def in_terms_of(self, position: Sym) -> dict[Sym, Any]:
        """Each loop's index at the position in the innermost one, counted from the run's start."""
        if self.epochs and self.batches:
            size = self.batches.size
            return {
                self.epochs.index: apply("//", position, size),
                self.batches.index: apply("%", position, size),
            }
        return {loop.index: position for loop in self.loops}


def training_around(context: Context, event: Event, optimizer: Any, outer: int = 0) -> Training:
    """`outer` is the number of loops that build the scheduler anew."""
    updates = [
        each
        for each in context.events_of("update", "training")
        if each.loops[: len(event.loops)] == event.loops
        and (event.loops or each.function == event.function)
        and (each.kind == "training" or optimizer is None or each.subject in (None, optimizer))
    ]
    update = max(updates, key=lambda each: (each.kind == "update", len(each.loops)), default=None)
    *others, inner = (update or event).loops[outer:] or [None]
    is_an_epoch = False
    if inner and not inner.is_over_data and not (update and update.kind == "update"):
        is_an_epoch = bool(_COUNTS_EPOCHS.search(inner.header)) or bool(
            update and not _COUNTS_STEPS.search(f"{inner.header} {update.subject}")
        )
    if is_an_epoch:
        return Training(inner, None, update, not others)
    return Training(others[-1] if others else None, inner, update, len(others) < 2)


def period_of(conditions: tuple[Condition, ...]) -> Any:
    """The k of a test such as `(i + 1) % k == 0`."""
    for condition in conditions:
        rests = (node.args[1] for node in nodes_in(condition.test) if node.op == "%")
        if (period := condition.period or next(filter(is_number, rests), None)) is not None:
            return period
    return None


def accumulation_in(context: Context) -> Any:
    periods = [period_of(event.conditions) for event in context.events_of("update")]
    periods.append(context.told().get("accumulation"))
    settings = (each.attributes["defaults"] for each in context.optimizers)
    periods += [each.get("gradient_accumulation_steps") for each in settings]
    return next(filter(None, periods), None)


def asked(context: Context, doubt: str, report: Report) -> str:
    if (answer := context.reading.values.get("step_every")) is ABSENT:
        about = "update, batch or epoch, to draw it as if it were simply stepped after each"
        raise Missing(f"{doubt}, which lrviz cannot follow.", Question("step_every", about))
    report.ignored.append(f"{doubt}. It is drawn as if stepped after every {answer}.")
    return str(answer)


def steps_of(context: Context, scheduler: Scheduler) -> list[Event]:
    """Where it is stepped. A step of something unknown may be of any that has none of its own."""
    steps = context.events_of("step")
    own = [each for each in steps if each.subject is scheduler]
    found = own or [each for each in steps if each.subject is None]
    return list({each.line: each for each in reversed(found)}.values())[::-1]


def stepping_of(
    context: Context, scheduler: Scheduler, takes_metric: bool, report: Report
) -> tuple[str, Training]:
    steps = [] if scheduler.interval else steps_of(context, scheduler)
    if scheduler.doubt:
        return asked(context, scheduler.doubt, report), Training()
    if scheduler.interval:
        require_known(scheduler.interval)
        report.find("interval", scheduler.interval)
        return "epoch" if scheduler.interval == "epoch" else "update", Training()
    if not steps:
        if (answer := context.reading.values.get("step_every")) is not ABSENT:
            return str(answer), Training()
        report.assumed.append("It is stepped after every update: no scheduler.step() was found.")
        return "update", any_training(context, scheduler)
    step = steps[0]
    built = next((e for e in context.events_of("built") if e.subject is scheduler), step)
    outer = sum(loop in built.loops for loop in step.loops) * (built is not step)
    training = training_around(context, step, scheduler.optimizer, outer)
    if doubt := _doubt(context, steps, built, training, takes_metric):
        return asked(context, doubt, report), training
    every = _every(step, training, outer)
    if (answer := context.reading.values.get("step_every")) is not ABSENT:
        return str(answer), training
    if every is None:
        report.assumed.append(f"The scheduler.step() on line {step.line} follows every update.")
    else:
        report.find(f"scheduler.step(), line {step.line}", f"every {every}")
    return every or "update", training


def any_training(context: Context, scheduler: Scheduler | None = None) -> Training:
    updates = context.events_of("update") or context.events_of("training")
    if not updates:
        return Training()
    around = [
        loop for e in context.events_of("built") if e.subject is scheduler for loop in e.loops
    ]
    return training_around(
        context, updates[0], None, sum(each in around for each in updates[0].loops)
    )


def _doubt(
    context: Context, steps: list[Event], built: Event, training: Training, takes_metric: bool
) -> str:
    step, update = steps[0], training.update
    if len(steps) > 1:
        return f"The scheduler is stepped on line {step.line} and on line {steps[1].line}"
    if step.value and not takes_metric:
        return f"On line {step.line} scheduler.step is told which step to go to"
    shared = {each.text for event in (built, update) if event for each in event.conditions}
    for condition in step.conditions if built is not step else ():
        if not (condition.text in shared or condition.is_exit or _is_harmless(condition)):
            if isinstance(condition.test, Unknown) and not condition.test.varies:
                require_known(condition.test)
            return f"On line {step.line} the scheduler's step depends on `{condition.text}`"
    if update and step.loops and context.events.index(step) < context.events.index(update):
        return f"Line {step.line} steps the scheduler before the optimizer, past its first rate"
    return ""


def _is_harmless(condition: Condition) -> bool:
    counts = isinstance(condition.test, Sym) or "epoch" in condition.text.lower()
    return not counts and bool(_HARMLESS.search(condition.text))


def _every(step: Event, training: Training, outer: int) -> str | None:
    update = training.update
    if step.loops[outer:] and step.loops[-1] is training.epochs:
        return "epoch"
    if update and len(update.loops) > len(step.loops):
        return "epoch"
    if update and update.kind == "update":
        is_apart = period_of(update.conditions) not in (None, 1) and not period_of(step.conditions)
        return "batch" if is_apart else "update"
    if training.batches and (
        training.batches.is_over_data or _COUNTS_STEPS.search(training.batches.header)
    ):
        return "update"
    if re.search(r"epoch_(end|start)", step.function):
        return "epoch"
    return "update" if re.search(r"training_step|batch_end", step.function) else None
