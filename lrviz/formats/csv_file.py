"""The rate of every step as CSV."""

import csv
import io
from collections.abc import Iterator, Mapping

from lrviz.backends import home_of
from lrviz.engine.job import Request
from lrviz.engine.tracing import Progress, trace_all
from lrviz.model.curve import Curve
from lrviz.model.errors import InputError
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import Workspace

_ROWS_PER_CHUNK = 50_000


def write(workspace: Workspace, name: str | None, progress: Progress | None = None) -> str:
    timeline = workspace.timeline(name)
    if timeline.log:
        return "".join(chunks({"lr": timeline.log.curve}))
    requests = columns_of(timeline)
    curves = trace_all(list(requests.values()), progress)
    for curve in curves:
        if curve.error:
            raise InputError(f"The scheduler stopped after {len(curve.lr):,} steps: {curve.error}")
    return "".join(chunks(dict(zip(requests, curves, strict=True))))


def columns_of(timeline: Timeline) -> dict[str, Request]:
    """The prefix also keeps a spreadsheet from taking a group's name for a formula."""
    groups = {"lr": None, **{f"lr_{group.name}": group.name for group in timeline.optimizer.groups}}
    return {column: Request.of(timeline, home_of(timeline), groups[column]) for column in groups}


def chunks(columns: Mapping[str, Curve]) -> Iterator[str]:
    """The header, then the rows in blocks. Every number reads back exactly."""
    header = io.StringIO()
    csv.writer(header, lineterminator="\r\n").writerow(["step", *columns])
    yield header.getvalue().removesuffix("\r\n") + "\n"
    total = len(steps := min((curve.steps for curve in columns.values()), key=len))
    for start in range(0, total, _ROWS_PER_CHUNK):
        stop = min(start + _ROWS_PER_CHUNK, total)
        cells = (map(repr, curve.lr[start:stop].tolist()) for curve in columns.values())
        rows = zip(map(str, steps[start:stop].tolist()), *cells, strict=True)
        yield "\n".join(map(",".join, rows)) + "\n"
