"""The curves that the page wants, and how far the workers have got with them."""

import time
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from lrviz.analysis.compare import Comparison, compare
from lrviz.backends import BACKENDS, Backend
from lrviz.engine.job import Job, Request
from lrviz.engine.pool import shared_pool
from lrviz.model.curve import Curve
from lrviz.model.errors import listed
from lrviz.model.timeline import Timeline
from lrviz.ui.session import Session

# Waiting this long for a short trace spares the page a redraw.
_PATIENCE_SECONDS = 0.7

_T = TypeVar("_T")
_derived: weakref.WeakKeyDictionary[Curve, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


def derived(curve: Curve, key: Hashable, compute: Callable[[], _T]) -> _T:
    """A result that is worked out once, and kept for as long as its curve is."""
    results = _derived.setdefault(curve, {})
    if key not in results:
        results[key] = compute()
    return cast(_T, results[key])


@dataclass(frozen=True)
class Line:
    """One curve of the chart: a schedule or one of its groups, on one backend."""

    index: int
    timeline: Timeline
    group: str | None
    backend: Backend
    job: Job
    curve: Curve | None  # as it stood when this run of the page began to draw
    is_pending: bool

    @property
    def subject_key(self) -> tuple[int, str | None]:
        return self.index, self.group

    @property
    def subject(self) -> str:
        return self.timeline.name if self.group is None else f"{self.timeline.name} · {self.group}"


@dataclass(frozen=True)
class Pair:
    """A finished line, and the first backend's line for the same subject."""

    reference: Line
    other: Line
    curves: tuple[Curve, Curve]

    @property
    def comparison(self) -> Comparison:
        timeline = self.other.timeline
        peak = timeline.peak * timeline.scale_of(self.other.group)
        key = ("compare", self.reference.job.request)
        return derived(self.curves[1], key, lambda: compare(*self.curves, peak))

    @property
    def verdict(self) -> str:
        return self.comparison.verdict(self.reference.backend.label, self.other.backend.label)


def trace_lines(session: Session) -> list[Line]:
    backends = [backend for backend in BACKENDS.values() if backend.name in session.view.backends]
    wanted = [
        (index, timeline, group, backend, Request.of(timeline, backend, group))
        for index, timeline in enumerate(session.workspace.timelines.values())
        if not session.workspace.schedules[index].hidden
        for group in (None, *(each.name for each in timeline.optimizer.groups))
        for backend in backends
    ]
    pool = shared_pool()
    jobs = pool.want(session, [request for *_, request in wanted])
    for request, job in jobs.items():
        if not pool.is_loading(request.backend):
            job.finished.wait(max(0.0, job.asked_at + _PATIENCE_SECONDS - time.monotonic()))
    lines = []
    for index, timeline, group, backend, request in wanted:
        job = jobs[request]
        is_pending = not job.finished.is_set()
        curve = None if is_pending else job.curve
        lines.append(Line(index, timeline, group, backend, job, curve, is_pending))
    return lines


def pairs_in(lines: list[Line]) -> list[Pair]:
    references: dict[tuple[int, str | None], Line] = {}
    pairs = []
    for line in lines:
        reference = references.setdefault(line.subject_key, line)
        if reference is not line and reference.curve and line.curve:
            pairs.append(Pair(reference, line, (reference.curve, line.curve)))
    return pairs


def progress_of(lines: list[Line]) -> str:
    """Which frameworks are still loading, and how far the others have traced."""
    pool, loading, tracing = shared_pool(), [], []
    for backend in dict.fromkeys(line.backend.name for line in lines if line.is_pending):
        jobs = {line.job for line in lines if line.backend.name == backend}
        share = sum(job.steps_done for job in jobs) / sum(job.request.steps for job in jobs)
        if pool.is_loading(backend):
            loading.append(BACKENDS[backend].label)
        else:
            tracing.append(f"{BACKENDS[backend].label} has traced {int(100 * share)}%")
    return "; ".join([f"Loading {listed(loading, 'and')}", *tracing] if loading else tracing) + "…"
