"""Turns a log's columns of rates into schedules, each row at the update that it is of."""

import math
import re
from contextlib import suppress

import numpy as np

from lrviz.analysis.edits import unique_name
from lrviz.formats.context import ABSENT, LoggedRun, Reading, Report, ask_for_epoch, given
from lrviz.formats.logs.columns import Series, Table, counts_of
from lrviz.model.curve import Rates
from lrviz.model.errors import FieldError, InputError, listed, quote
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_SCHEDULES
from lrviz.model.log import column_of, last_of_each
from lrviz.model.quantities import plural
from lrviz.model.run import Run
from lrviz.model.timeline import Timeline

_TRAINERS_TAGS = ("train/learning_rate",)
_TRAINERS_COLUMNS = ({"learning_rate", "epoch", "step"}, {"current_steps", "total_steps"})
_KERAS_TAG = "epoch_learning_rate"
_ULTRALYTICS = "lr/pg"


def schedules_in(found: Table, reading: Reading, run: Run) -> list[Data]:
    """`run` is what is known of the run that wrote the log."""
    filled = [each for each in found.series if each.values]
    if not filled and found.series:
        raise InputError(f"The column {quote(found.series[0].name)} holds no numbers.")
    if not filled:
        names = listed(map(quote, found.names[:12]), "and") if found.names else "none"
        raise InputError(
            f"This log has no column of learning rates, with a name such as lr or learning_rate. "
            f"It has {names}{', and more' * (len(found.names) > 12)}."
        )
    if left_out := len(filled[MAX_SCHEDULES:]):
        more = plural(left_out, "more column")
        reading.report.ignored.append(f"{more} of rates: the limit is {MAX_SCHEDULES} schedules.")
    read = {each.name for each in found.series}
    if settings := [quote(n) for n in found.names if n.startswith("lr_") and n not in read]:
        reading.report.ignored.append(f"{listed(settings[:12], 'and')}, not read as a rate.")
    schedules: list[Data] = []
    for series in filled[:MAX_SCHEDULES]:
        report = reading.report.copy()
        log = _log(series, found, reading, report, run)
        name = series.name if len(filled) > 1 else _stem(reading.name) or series.name
        name = re.sub(r"""(?<=[; ])'(?=[ "]*[=+\-@])""", "", name)  # as our CSV defuses a formula
        name = "".join(char for char in name if char.isprintable())[-120:].strip() or "log"
        name = unique_name(name, (each["name"] for each in schedules))
        schedules.append({"name": name, "log": log, "meta": reading.meta(found.kind, report)})
    return schedules


def run_of(timeline: Timeline) -> LoggedRun | None:
    """What a log that is already open says of its run."""
    if not timeline.log or timeline.log.is_open_ended:
        return None
    found = timeline.read_report.found
    with suppress(FieldError):
        run = Run.from_data({key: found.get(f"run.{key}") for key in ("epochs", "steps_per_epoch")})
        return LoggedRun(timeline.total, int(run.epochs or 0) or None, run.steps_per_epoch)
    return LoggedRun(timeline.total)


def _stem(name: str) -> str:
    return "events" if "tfevents" in name else name.rpartition(".")[0] or name


def _log(series: Series, found: Table, reading: Reading, report: Report, run: Run) -> Data:
    steps, rates = np.frombuffer(series.steps), np.frombuffer(series.values)
    counts: str | int = counts_of(series.step_name) or "updates"
    offset: int | str = 0
    report.find("rates", series.name)
    report.find("steps", series.step_name or "none")
    if len(series.epochs) == len(steps) and _starts_over(steps, np.frombuffer(series.epochs)):
        steps = _through_the_epochs(steps, np.frombuffer(series.epochs), counts, run)
        report.assumed.append("Its steps start over in each epoch.")
    elif counts == "epochs" and (found.counts_finished_epochs or (steps % 1).any()):
        offset = -1 if found.counts_finished_epochs else 0
        report.assumed.append(
            "It has no column of steps, so a row lies where its epoch says, however rounded."
        )
    elif series.name.startswith(_KERAS_TAG) and found.has_keras_schedule:
        offset = "1 epoch"
        report.assumed.append(
            "Keras reads a schedule after the epoch, so a row is the next epoch's first step."
        )
    elif counts == "epochs":
        # Ultralytics counts from 1 since it has had a time column; Keras always counts from 0.
        is_ultralytics = series.name.startswith(_ULTRALYTICS) and "time" in found.names
        if steps.min() == 1 or (steps.min() > 1 and is_ultralytics):
            offset = "-1 epoch"
        report.assumed.append(
            f"Its epochs count from {int(bool(offset))}, and a row is its epoch's first step."
        )
    elif not series.step_name:
        report.assumed.append("It has no column of steps, so each row is taken for one update.")
    elif found.offset or (found.offset is None and _is_trainers(series, found)):
        start = _start_of_warmup(steps, rates)
        offset = -1 if start == 1 or (found.offset and start != 0) else 0
        if offset:
            report.assumed.append(
                "The row for step s holds the rate of update s − 1, as Trainer logs it."
            )
    if series.name.startswith(_KERAS_TAG) and found.has_keras_schedule is None:
        report.assumed.append(
            "A callback set the rate. For a schedule, which Keras reads after the epoch, set the "
            "offset to 1 epoch."
        )
    if series.step_name == "Step" and any(" - " in name for name in found.names):
        report.assumed.append(
            "Step counts updates. Weights & Biases may count its own calls instead."
        )

    kept = last_of_each(steps)
    if len(kept) < len(steps):
        is_replaced = rates != rates[kept][np.searchsorted(steps[kept], steps)]
        if count := int(np.count_nonzero(is_replaced)):
            report.ignored.append(
                f"{plural(count, 'row')} whose {series.step_name} comes again later with another "
                "rate, as after a resume. The last is kept."
            )
    report.find("points", len(kept))
    for key, value in given(**vars(found.run)).items() if found.run else ():
        report.find(f"run.{key}", value)
    chosen = {key: reading.values.get(key) for key in ("counts", "offset")}
    log = given(counts=None if counts == "updates" else counts, offset=offset or None)
    log |= {key: value for key, value in chosen.items() if value is not ABSENT}
    if log.get("counts") == "epochs" and not run.epoch_steps:
        raise ask_for_epoch("The log counts in epochs")
    return log | {"steps": column_of(steps[kept]), "lr": column_of(rates[kept])}


def _is_trainers(series: Series, found: Table) -> bool:
    has_its_columns = any(names <= set(found.names) for names in _TRAINERS_COLUMNS)
    return has_its_columns or series.name.endswith(_TRAINERS_TAGS)


def _starts_over(steps: Rates, epochs: Rates) -> bool:
    is_new_epoch, gaps = np.diff(epochs) > 0, np.diff(steps)
    if not is_new_epoch.any() or (gaps[is_new_epoch] > 0).any():
        return False
    # A count that goes on may repeat at an epoch's end, but then it passes all that went before.
    first_of_last_epoch = steps[np.flatnonzero(is_new_epoch)[-1] + 1]
    return bool((gaps[is_new_epoch] < 0).all() or first_of_last_epoch == steps[0])


def _through_the_epochs(steps: Rates, epochs: Rates, counts: object, run: Run) -> Rates:
    if not run.epoch_steps:
        raise ask_for_epoch("The log's steps start over in each epoch")
    length = run.epoch_steps * (run.batches_per_step if counts == "batches" else 1)
    through: Rates = (epochs - min(epochs.min(), 1)) * length + steps
    return through


def _start_of_warmup(steps: Rates, rates: Rates) -> int | None:
    """The step at which the line through the first two points has a rate of 0, if it is whole."""
    if len(steps) < 2 or rates[1] <= rates[0] or steps[1] <= steps[0]:
        return None
    gap, rise = float(steps[1] - steps[0]), float(rates[1] - rates[0])
    start = float(steps[0]) - float(rates[0]) * gap / rise
    return round(start) if math.isfinite(start) and abs(start - round(start)) < 0.01 else None
