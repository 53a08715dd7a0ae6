"""The curves that the page wants, and how far the workers have got with them."""

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar, cast

import streamlit as st

from lrviz.analysis.compare import Comparison, compare
from lrviz.analysis.ports import ports_of
from lrviz.analysis.ports.naive_copy import copied_unchanged
from lrviz.engine.job import Job, Preview, Request, WorkerError
from lrviz.engine.pool import shared_pool
from lrviz.engine.preview import can_preview
from lrviz.engine.tracer import Progress
from lrviz.libraries.registry import LIBRARIES
from lrviz.libraries.spec import Library
from lrviz.model.curve import Curve
from lrviz.model.errors import InputError, listed
from lrviz.model.limits import MAX_STEPS
from lrviz.model.timeline import Timeline
from lrviz.ui.state.previews import on_screen, sketch_of, wait_for_first_curves
from lrviz.ui.state.session import Session

# A log outlives many versions of its plan, and its gaps from each are as large as it is.
_MOST_DERIVED = 12
# The steps of full curves that one page holds: for its schedules, and with what the tabs add.
_CHART_STEPS, _PAGE_STEPS = 2 * MAX_STEPS, 3 * MAX_STEPS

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
    """One curve of the chart: a schedule or one of its groups, on one library."""

    index: int
    timeline: Timeline
    group: str | None
    library: Library
    job: Job
    curve: Curve | None  # the full trace, if it was finished when this line was taken
    is_pending: bool
    is_drawn: bool = False  # even before it is finished
    preview: Job | None = None
    sketch: Curve | None = None  # drawn in place of a full trace, and never judged

    @property
    def is_sampled(self) -> bool:
        """The page has no room for its full curve, so it will only ever have a sketch."""
        return self.job.request.is_preview

    def now(self) -> "Line":
        if self.is_sampled:
            is_pending = not self.job.finished.is_set()
            return replace(self, is_pending=is_pending, sketch=sketch_of(self.job, None))
        if self.job.finished.is_set():
            return replace(self, curve=self.job.curve, is_pending=False, sketch=None)
        return replace(self, sketch=sketch_of(self.job, self.preview) if self.is_drawn else None)

    @property
    def is_previewed(self) -> bool:
        return isinstance(self.sketch, Preview)

    @property
    def subject_key(self) -> tuple[int, str | None]:
        return self.index, self.group

    @property
    def subject(self) -> str:
        return _subject(self.timeline, self.group)


def _subject(timeline: Timeline, group: str | None) -> str:
    return timeline.name if group is None else f"{timeline.name} · {group}"


@dataclass(frozen=True)
class Pair:
    """A finished line, and the first library's line for the same subject."""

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
        return self.comparison.verdict(self.reference.library.label, self.other.library.label)


def versions_of(timeline: Timeline, session: Session) -> dict[Library, Timeline | InputError]:
    """What each chosen library plans, or why it cannot. A native schedule's own is always there."""
    if timeline.log:
        return {}
    names = {*session.view.backends, *([timeline.native.backend] if timeline.native else [])}
    return dict(ports_of(timeline, names))


def trace_lines(session: Session) -> list[Line]:
    """Every shown schedule and group, on each chosen library that can plan it."""
    wanted = []
    for index, timeline in session.shown.items():
        versions = {
            b: v for b, v in versions_of(timeline, session).items() if isinstance(v, Timeline)
        }
        for group in timeline.group_names:
            wanted += [
                Wanted(index, timeline, group, Request.of(v, b, group)) for b, v in versions.items()
            ]
    lines = _trace_with_previews(session, wanted)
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
        for library, version in versions_of(timeline, session).items():
            if isinstance(version, Timeline) and (copy := copied_unchanged(timeline, version)):
                wanted.append(Wanted(session.selected, timeline, None, Request.of(copy, library)))
    return trace_for(session, "copies", wanted)


def trace_for(session: Session, purpose: str, wanted: Sequence[Wanted]) -> list[Line]:
    """Replaces what was wanted for `purpose`. Call it on every run: wanting nothing cancels.

    Those that do not fit beside the chart's curves and those of earlier purposes are sampled.
    """
    earlier = takewhile(lambda each: each[0] != purpose, shared_pool().wanted_by(session).items())
    held = {request for _, requests in earlier for request in requests}
    requests = _within(_PAGE_STEPS, session, wanted, held)
    jobs = shared_pool().want(session, requests.values(), purpose)
    return [_pending_line(each, jobs[requests[each.request]]).now() for each in wanted]


def _trace_with_previews(session: Session, wanted: Sequence[Wanted]) -> list[Line]:
    requests = _within(_CHART_STEPS, session, _by_need(session, wanted), set())
    previews = {
        each.request: on_screen(session, each.timeline, each.request)
        for each in wanted
        if not requests[each.request].is_preview and can_preview(each.request)
    }
    # In one go and the previews first, or a worker would set out on a full trace before them.
    jobs = shared_pool().want(session, [*previews.values(), *requests.values()], "chart")
    wait_for_first_curves(jobs[previews.get(whole, asked)] for whole, asked in requests.items())
    lines = []
    for each in wanted:
        line, preview = (
            _pending_line(each, jobs[requests[each.request]]),
            previews.get(each.request),
        )
        line = replace(line, is_drawn=True, preview=jobs[preview] if preview else None)
        lines.append(line.now())
    return lines


def _by_need(session: Session, wanted: Sequence[Wanted]) -> list[Wanted]:
    """The selected schedule first, and last the groups that only scale a curve."""
    name = session.timeline.name
    # Two schedules, or a log and a plan, are compared on the first library of each.
    firsts = {_subject(each.timeline, each.group): each.request for each in reversed(wanted)}
    compared = {firsts.get(name), firsts.get(session.compared.get(name, ""))}

    def rank(each: Wanted) -> tuple[bool, ...]:
        return (
            each.request not in compared,
            each.group not in each.timeline.traced_groups,
            each.place != session.selected,
        )

    return sorted(wanted, key=rank)


def _within(
    most_steps: int, session: Session, wanted: Sequence[Wanted], held: set[Request]
) -> dict[Request, Request]:
    """What to ask for in place of each request: itself if there is room, or else a sample."""
    room = most_steps - sum(request.steps for request in held if not request.is_preview)
    requests: dict[Request, Request] = {}
    for each in wanted:
        if (request := each.request) in requests:
            continue
        if request.is_preview or request in held:
            requests[request] = request
        elif request.steps <= room:
            requests[request], room = request, room - request.steps
        else:
            requests[request] = on_screen(session, each.timeline, request)
    return requests


def _pending_line(wanted: Wanted, job: Job) -> Line:
    library = LIBRARIES[wanted.request.backend]
    return Line(wanted.place, wanted.timeline, wanted.group, library, job, None, is_pending=True)


def try_again(session: Session) -> None:
    """Lets go of the failed jobs, so that the next run asks for them anew."""
    shared_pool().release(session)


def pairs_in(lines: list[Line]) -> list[Pair]:
    references: dict[tuple[int, str | None], Line] = {}
    pairs = []
    for line in lines:
        if line.job.failure:
            continue  # the other backends are still compared with each other
        reference = references.setdefault(line.subject_key, line)
        if reference is not line and reference.curve and line.curve and len(reference.curve.lr):
            pairs.append(Pair(reference, line, (reference.curve, line.curve)))
    return pairs


@contextmanager
def while_waiting() -> Iterator[Progress]:
    """For a trace that the page waits for. Writing to the page also lets an edit interrupt it."""
    place = st.empty()

    def show(done: int, total: int, loading: list[str]) -> None:
        labels = [LIBRARIES[name].label for name in loading]
        place.caption(
            f"Loading {listed(labels, 'and')}…" if labels else f"Traced {done / total:.0%}…"
        )

    try:
        yield show
    except WorkerError as error:
        raise InputError(str(error)) from None
    finally:
        place.empty()
