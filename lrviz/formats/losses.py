"""Reads the loss out of logs, and pairs it with the rates that it was trained on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lrviz.analysis.forecast import rates_of, traced_rates
from lrviz.analysis.forecast.measured import FEWEST_POINTS, Measured, measured
from lrviz.engine.tracer import Progress
from lrviz.formats.context import Reading, Report, Values
from lrviz.formats.document import Document
from lrviz.formats.loader import Source, logs_in, naming
from lrviz.formats.logs.columns import Series, Table, is_loss, is_rate
from lrviz.formats.logs.formats import read_columns
from lrviz.model.curve import Curve
from lrviz.model.errors import InputError, listed, quote
from lrviz.model.run import Run
from lrviz.model.timeline import Timeline

_HELD_OUT = re.compile(r"(?i)(?<![a-z])(e?val(id|idation)?|test|dev)(?![a-z])")
_PLAIN = re.compile(r"(?i)(.* - )?((train(ing)?|e?val(id|idation)?|epoch|batch|lm)[ _/.-]*)*loss")


@dataclass(frozen=True)
class Pairing:
    """A log with a loss, and the schedule that it was trained on."""

    log: Source
    timeline: Timeline | None  # None for the log's own rates


def read_runs(
    pairings: Sequence[Pairing], run: Run | None = None, progress: Progress | None = None
) -> tuple[list[Measured], list[str]]:
    """The runs, and a line for each on what was read. `run` sizes a log that has no timeline."""
    documents, tables = [], []
    for each in pairings:
        with naming(each.log.name):
            documents.append(Document(Path(each.log.name).name, each.log.content))
            tables.append(_with_loss(documents[-1]))
    # Validation loss is less noisy, but it cannot be mixed with training loss.
    is_held_out = all(len(_best(t, True).values) >= 2 * FEWEST_POINTS for t in tables)
    runs, notes, by_loss = [], [], dict[bytes, Measured]()
    for pairing, document, table in zip(pairings, documents, tables, strict=True):
        timeline, name = pairing.timeline, document.name or "the log"
        lr = traced_rates(timeline, progress) if timeline else None
        with naming(pairing.log.name):
            series = _best(table, is_held_out)
            _require_finite(table, series)
            own_run = timeline.run if timeline else run
            loss = _laid_out(replace(table, series=[series]), document, own_run)
            notes.append(f"{name}: read from its column {quote(series.name)}.")
            if lr is None:
                lr = rates_of(rates := _own_rates(document, run), name)
                if rates.steps[0] > 0.01 * len(lr):
                    notes[-1] += f" Up to step {rates.steps[0]:,} a linear warmup is assumed."
        runs.append(new := measured(name, lr, loss.steps, loss.lr))
        if not new.is_part_of(first := by_loss.setdefault(loss.lr.tobytes(), new)):
            raise InputError(
                f"{quote(first.name)} and {quote(name)} hold the same loss, so they are one run, "
                "but their rates differ. Keep the one with the schedule that it was trained on."
            )
    return runs, notes


def _with_loss(document: Document) -> Table:
    if (table := read_columns(document, is_loss, Report())) is None:
        raise InputError("This is not a log: it has no rows of steps and loss.")
    table.series = [each for each in table.series if each.values]
    if table.series:
        return table
    for name in table.non_finite:
        raise InputError(f"Its {quote(name)} is NaN or infinite throughout.")
    names = listed(map(quote, table.names[:12]), "and") if table.names else "none"
    raise InputError(f"It has no loss: no column has numbers under such a name. It has {names}.")


def _best(table: Table, is_held_out: bool) -> Series:
    """Of that kind if there is one: the whole loss before its parts, then the longest."""

    def fitness(series: Series) -> tuple[bool, bool, bool, int]:
        name = series.name.rpartition(" - ")[2]
        is_enough = len(series.values) >= FEWEST_POINTS
        is_of_kind = bool(_HELD_OUT.search(name)) == is_held_out
        return is_enough, is_of_kind, bool(_PLAIN.fullmatch(name)), len(series.values)

    return max(table.series, key=fitness)


def _require_finite(table: Table, series: Series) -> None:
    count, first = table.non_finite.get(series.name, (0, 0))
    # Some writers put NaN in every row that has no value for a column.
    is_only_sparse = count >= len(series.values) and first < len(series.values) / 2
    if count and not is_only_sparse:
        counted = series.step_name or "row"
        where = f"after {counted} {series.steps[first - 1]:,.0f}" if first else "at its start"
        raise InputError(
            f"Its {quote(series.name)} is NaN or infinite {where}, so the run diverged. "
            "Cut the log before that, or leave it out."
        )


def _laid_out(table: Table, document: Document, run: Run | None) -> Curve:
    log = logs_in(table, Reading(document.name, Values()), run).timeline().log
    assert log is not None
    return log.curve


def _own_rates(document: Document, run: Run | None) -> Curve:
    table = read_columns(document, is_rate, Report())
    if table is None or not any(each.values and is_rate(each.name) for each in table.series):
        raise InputError("It has no column of learning rates. Pair it with a schedule.")
    return _laid_out(table, document, run)
