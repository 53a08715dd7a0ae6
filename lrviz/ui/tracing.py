"""The curves that the page wants, and how far the workers have got with them."""

import time
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import streamlit as st

from lrviz.analysis.compare import Comparison, compare
from lrviz.analysis.porting import ports_of
from lrviz.analysis.porting.copying import copied_unchanged
from lrviz.backends import BACKENDS, Backend
from lrviz.engine.job import Job, Request, WorkerError
from lrviz.engine.pool import shared_pool
from lrviz.engine.tracing import Progress
from lrviz.model.curve import Curve
from lrviz.model.errors import InputError, listed
from lrviz.model.timeline import Timeline
from lrviz.ui.session import Session

# Waiting this long for a short trace spares the page a redraw.
_PATIENCE_SECONDS = 0.7
# A log outlives many versions of its plan, and its gaps from each are as large as it is.
_MOST_DERIVED = 12

_T = TypeVar("_T")
_derived: weakref.WeakKeyDictionary[Curve, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


def derived(curve: Curve, key: Hashable, compute: Callable[[], _T]) -> _T:
    """A result that is worked out once. A curve keeps those that were last asked for."""
    results = _derived.setdefault(curve, {})
    result = results.pop(key, None)
    results[key] = result = compute() if result is None else result
    for oldest in list(results)[:-_MOST_DERIVED]:
        results.pop(oldest, None)
    return cast(_T, result)


class Wanted(NamedTuple):
    """A curve to trace, and the schedule that it belongs to."""

    place: int  # the schedule's, in the workspace
    timeline: Timeline
    group: str | None
    request: Request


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


def versions_of(timeline: Timeline, session: Session) -> dict[Backend, Timeline | InputError]:
    """What each chosen backend plans, or why it cannot. A native schedule's own is always there."""
    if timeline.log:
        return {}
    names = {*session.view.backends, *([timeline.native.backend] if timeline.native else [])}
    return dict(ports_of(timeline, names))


def trace_lines(session: Session) -> list[Line]:
    """Every shown schedule and group, on each chosen backend that can plan it."""
    wanted = []
    for index, timeline in session.shown.items():
        versions = {
            b: v for b, v in versions_of(timeline, session).items() if isinstance(v, Timeline)
        }
        for group in timeline.group_names:
            wanted += [
                Wanted(index, timeline, group, Request.of(v, b, group)) for b, v in versions.items()
            ]
    lines = trace_for(session, "chart", wanted)
    session.traced_peaks = {
        each.timeline.name: derived(each.curve, "peak", partial(each.curve.lr.max, initial=0.0))
        for each in reversed(lines)
        if each.timeline.native and each.group is None and each.curve
    }
    return lines


def trace_copies(session: Session) -> list[Line]:
    """The selected schedule copied to the other backends without translating, if asked for."""
    wanted, timeline = [], session.timeline
    if session.shows_copies and session.selected in session.shown:
        for backend, version in versions_of(timeline, session).items():
            if isinstance(version, Timeline) and (copy := copied_unchanged(timeline, version)):
                wanted.append(Wanted(session.selected, timeline, None, Request.of(copy, backend)))
    return trace_for(session, "copies", wanted)


def trace_for(session: Session, purpose: str, wanted: Sequence[Wanted]) -> list[Line]:
    """Replaces what was wanted for `purpose`. Call it on every run: wanting nothing cancels."""
    pool = shared_pool()
    jobs = pool.want(session.askers[purpose], [each.request for each in wanted])
    for request, job in jobs.items():
        if not pool.is_loading(request.backend):
            job.finished.wait(max(0.0, job.asked_at + _PATIENCE_SECONDS - time.monotonic()))
    lines = []
    for index, timeline, group, request in wanted:
        job, backend = jobs[request], BACKENDS[request.backend]
        is_pending = not job.finished.is_set()
        curve = None if is_pending else job.curve
        lines.append(Line(index, timeline, group, backend, job, curve, is_pending))
    return lines


def try_again(session: Session) -> None:
    """Lets go of the failed jobs, so that the next run asks for them anew."""
    for asker in session.askers.values():
        shared_pool().release(asker)


def pairs_in(lines: list[Line]) -> list[Pair]:
    references: dict[tuple[int, str | None], Line] = {}
    pairs = []
    for line in lines:
        reference = references.setdefault(line.subject_key, line)
        if reference is not line and reference.curve and line.curve and len(reference.curve.lr):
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


@contextmanager
def while_waiting() -> Iterator[Progress]:
    """For a trace that the page waits for. Writing to the page also lets an edit interrupt it."""
    place = st.empty()

    def show(done: int, total: int, loading: list[str]) -> None:
        labels = [BACKENDS[name].label for name in loading]
        place.caption(
            f"Loading {listed(labels, 'and')}…" if labels else f"Traced {done / total:.0%}…"
        )

    try:
        yield show
    except WorkerError as error:
        raise InputError(str(error)) from None
    finally:
        place.empty()
