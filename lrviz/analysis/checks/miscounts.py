"""Names the miscount behind a length that does not fit the run, where the numbers show one."""

from collections.abc import Iterator
from dataclasses import dataclass

from lrviz.analysis.checks.layout import Layout
from lrviz.model.native import scheduler_steps

_TOLERANCE = 0.02  # for rounding, and a last batch that was dropped
_EARLIEST_LAST_DROP = 0.4


@dataclass(frozen=True)
class Miscount:
    """One way to get the run's length wrong."""

    length: float  # what someone who made this miscount took the run's length to be
    cause: str
    step_every: str | None = None  # the stepping that undoes it, if that can be chosen
    is_in_other_units: bool = False  # then every length shares the miscount, the warmup's too


def miscounts(layout: Layout) -> Iterator[Miscount]:
    """Those that are possible in this run."""
    run, count, every = layout.run, layout.count, layout.step_every
    accumulation, devices, epoch = run.batches_per_step, run.devices or 1, run.epoch_steps or 1
    constructor = layout.constructor
    is_callback = bool(constructor and constructor.is_callback)
    # A Keras or optax schedule is a function of the optimizer's count: no loop steps it.
    is_stepped = bool(constructor and constructor.is_stepped)

    def other_unit(length: int, cause: str, step_every: str) -> Miscount:
        can_choose = is_stepped or (step_every == "update" and every == "epoch" and not is_callback)
        if constructor and constructor.epochs_key and step_every == "batch":
            can_choose = False
        return Miscount(length, cause, step_every if can_choose else None, is_in_other_units=True)

    if every == "epoch" and epoch > 1:
        cause = "It is stepped once per epoch, but its lengths count"
        yield other_unit(run.total, f"{cause} updates, {epoch:,} to an epoch.", "update")
        if accumulation > 1:
            yield other_unit(run.total * accumulation, f"{cause} batches.", "batch")
    if every != "epoch" and 1 < epoch < run.total:
        cause = (
            f"Its lengths seem to count epochs, but it is stepped on every {every}, "
            f"and there are {epoch:,} steps per epoch."
        )
        yield other_unit(scheduler_steps(run, "epoch"), cause, "epoch")
    if every == "batch" and accumulation > 1:
        cause = (
            "Its lengths count updates, but it is stepped on every batch, "
            f"and with accumulation an update has {accumulation} batches."
        )
        yield other_unit(run.total, cause, "update")
    if every == "epoch":
        return
    if accumulation > 1:
        cause = f"Its length counts batches, and ignores the accumulation of {accumulation}."
        yield Miscount(count * accumulation, cause)
        cause = f"Its length was divided by the accumulation of {accumulation} once too often."
        yield Miscount(count / accumulation, cause)
    if devices > 1:
        cause = (
            f"Its length was not divided by the {devices} devices, which is only right for a "
            "scheduler passed to Accelerate, since that steps once per process."
        )
        yield Miscount(count * devices, cause)
        cause = f"Its length was divided by the {devices} devices once too often."
        yield Miscount(count / devices, cause)
    if accumulation > 1 and devices > 1:
        cause = f"Its length ignores the accumulation of {accumulation} and the {devices} devices."
        yield Miscount(count * accumulation * devices, cause)
    if (samples := run.samples_per_step or 1) > 1:
        yield Miscount(count * samples, f"Its length counts samples, {samples:,} to an update.")
    if 1 < epoch < run.total:
        cause = f"Its length is the {epoch:,} steps per epoch, not multiplied by the epochs."
        yield Miscount(count * epoch / run.total, cause)
    if epoch > 1:
        cause = f"Its length was multiplied by the {epoch:,} steps per epoch once too often."
        yield Miscount(count * epoch, cause, is_in_other_units=True)


def behind_end(layout: Layout, end: float) -> Miscount | None:
    """The miscount that would make `end` the run's length."""
    near = (each for each in miscounts(layout) if abs(end / each.length - 1) <= _TOLERANCE)
    return min(near, key=lambda each: abs(end / each.length - 1), default=None)


def cause_of_end(layout: Layout, end: float) -> str:
    """What would make `end` the run's length, in a sentence, or nothing."""
    return miscount.cause if (miscount := behind_end(layout, end)) else ""


def behind_milestone(layout: Layout, last: int) -> Miscount | None:
    """The miscount that would put a last drop late in the run."""
    late = (each for each in miscounts(layout) if _EARLIEST_LAST_DROP <= last / each.length <= 1)
    return next(late, None)


def in_other_units(layout: Layout, step_every: str) -> Miscount | None:
    """The miscount of counting epochs or updates, whichever the scheduler is not stepped by."""
    length = scheduler_steps(layout.run, step_every)
    found = (each for each in miscounts(layout) if each.is_in_other_units)
    return next((each for each in found if each.length == length), None)
