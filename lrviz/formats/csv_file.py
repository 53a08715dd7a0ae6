"""The rate of every step as CSV."""

import csv
import io
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import IO

import numpy as np

from lrviz.analysis.ports import built
from lrviz.engine.job import Request
from lrviz.engine.tracer import Progress, trace_all
from lrviz.libraries.registry import home_of
from lrviz.model.curve import Curve, Rates
from lrviz.model.errors import InputError
from lrviz.model.limits import MAX_POINTS
from lrviz.model.quantities import plural
from lrviz.model.timeline import Timeline

_ROWS_PER_CHUNK = 20_000
# Where a spreadsheet that splits on semicolons or tabs would find a formula in a name.
_BEFORE_A_FORMULA = re.compile(r"""([;\t\r\n])(?=[ "]*[=+\-@])""")


def write(
    timeline: Timeline, out: Callable[[str], object], progress: Progress | None
) -> str | None:
    """Gives `out` the text in blocks. Returns why it ends before the run does, if it does."""
    if timeline.log:
        for chunk in chunks({"lr": timeline.log.curve}):
            out(chunk)
        return None
    requests = columns_of(timeline)
    # The curves wait on disk, since those of all the groups may not fit in memory.
    with ExitStack() as stack:
        files = {each: stack.enter_context(tempfile.TemporaryFile()) for each in requests}
        stops = [_saved(timeline, requests[name], file, progress) for name, file in files.items()]
        total, error = min(stops, key=lambda stop: (stop[0], not stop[1]))
        out(_header(requests))
        for block in _blocks(total):
            out(_rows(block, [np.fromfile(file, count=len(block)) for file in files.values()]))
    return error and f"The scheduler stopped after {plural(total, 'step')}: {error}"


def _saved(
    timeline: Timeline, request: Request, file: IO[bytes], progress: Progress | None
) -> tuple[int, str | None]:
    curve = built(trace_all([request], progress)[0], timeline)
    try:
        file.write(curve.lr.data)
        file.seek(0)
    except OSError as error:
        raise InputError(f"The temporary folder cannot take the rates: {error.strerror}.") from None
    return len(curve.lr), curve.error


def columns_of(timeline: Timeline) -> dict[str, Request]:
    """A column for each group. Its prefix keeps a spreadsheet from taking it for a formula."""
    home, groups = home_of(timeline), timeline.group_names
    return {"lr" if g is None else f"lr_{g}": Request.of(timeline, home, g) for g in groups}


def chunks(columns: Mapping[str, Curve], most_rows: int = MAX_POINTS) -> Iterator[str]:
    """The header, then the rows in blocks."""
    yield _header(columns)
    shortest = min(columns.values(), key=lambda curve: len(curve.lr))
    for block in _blocks(min(len(shortest.lr), most_rows)):
        part = slice(block.start, block.stop)
        steps = shortest.steps[part].tolist() if shortest.is_logged else block
        yield _rows(steps, [curve.lr[part] for curve in columns.values()])


def _blocks(total: int) -> Iterator[range]:
    return (range(total)[n : n + _ROWS_PER_CHUNK] for n in range(0, total, _ROWS_PER_CHUNK))


def _header(columns: Iterable[str]) -> str:
    header, names = io.StringIO(), (_BEFORE_A_FORMULA.sub(r"\1'", name) for name in columns)
    csv.writer(header, lineterminator="\r\n").writerow(["step", *names])
    return header.getvalue().removesuffix("\r\n") + "\n"


def _rows(steps: Iterable[int], columns: Sequence[Rates]) -> str:
    """Every number reads back exactly."""
    cells = (map(repr, rates.tolist()) for rates in columns)
    return "\n".join(map(",".join, zip(map(str, steps), *cells, strict=True))) + "\n"
