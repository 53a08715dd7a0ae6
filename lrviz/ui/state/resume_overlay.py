"""The curves of the Resume tab: each way to resume at a step, or a resume with a longer total."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lrviz.analysis.resume import (
    Continuation,
    Extension,
    Rehearsal,
    continuations,
    extensions,
    rehearsals,
)
from lrviz.engine.job import Request
from lrviz.libraries.registry import home_of
from lrviz.libraries.spec import Library
from lrviz.model.curve import Curve
from lrviz.model.errors import InputError, quote
from lrviz.model.limits import MAX_STEPS
from lrviz.model.timeline import Timeline
from lrviz.ui.chart.axis import MISTAKE, NEUTRAL
from lrviz.ui.chart.marks import Mark
from lrviz.ui.chart.overlays import Overlay, Style, spare_style
from lrviz.ui.forms.inputs import steps_in
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line, Wanted, trace_for

_DASHES = ("dash", "dashdot", "12px,3px")


class _Planned(NamedTuple):
    label: str
    timeline: Timeline
    request: Request
    style: Style


@dataclass
class Resuming:
    """With a `refusal`, or while the tab is closed, it has no curves."""

    choices: dict[str, Line]  # the unbroken line, by library
    unbroken: Line | None = None
    step: int = 0
    total: int = 0  # of the longer run
    ways: list[Rehearsal] = field(default_factory=list)
    extensions: list[Extension] = field(default_factory=list)
    continuation: Continuation | None = None  # its overlay is the last
    reason: str = ""  # why there is none
    overlays: list[Overlay] = field(default_factory=list)  # in the order of `ways` or `extensions`
    refusal: str | None = None

    @property
    def marks(self) -> list[Mark]:
        if not (self.unbroken and self.overlays):
            return []
        label = f"Resumed at step {self.step:,}"
        return [Mark(self.unbroken.timeline, self.step, label, NEUTRAL, is_before=True)]


def usual_step(session: Session) -> int:
    """The step that was clicked in the chart, or the middle."""
    total = session.timeline.total
    return max(1, min(session.marked_step or total // 2, total - 1))


def usual_total(session: Session) -> int:
    return 2 * session.timeline.total


def rehearse(session: Session, lines: list[Line]) -> Resuming:
    resuming = Resuming(_unbroken_lines(session, lines))
    planned: list[_Planned] = []
    if session.tab == "Resume" and (choices := resuming.choices):
        resuming.unbroken = choices.get(session.resume.backend) or next(iter(choices.values()))
        try:
            resuming.step = _step(session)
            plan = _plan_longer if session.resume.is_longer else _plan_ways
            planned = plan(session, resuming.unbroken.library, resuming)
        except InputError as error:
            resuming.refusal = str(error)
    wanted = [Wanted(session.selected, each.timeline, None, each.request) for each in planned]
    resuming.overlays = [
        Overlay(each.label, line, each.style, resuming.step, may_leave_chart=True)
        for each, line in zip(planned, trace_for(session, "resume", wanted), strict=True)
    ]
    _add_continuation(session, resuming)
    return resuming


def traced(line: Line) -> Curve | None:
    """A finished line's curve, whether whole or at the steps that were asked for."""
    return None if line.is_pending else line.job.curve


def _add_continuation(session: Session, resuming: Resuming) -> None:
    """The first that shows no fault when it is traced."""
    offers = _continuations(session, resuming)
    wanted = [Wanted(session.selected, each.timeline, None, each.request) for each in offers]
    whole = resuming.unbroken and resuming.unbroken.curve
    for offer, line in zip(offers, trace_for(session, "continuations", wanted), strict=True):
        curve = traced(line)
        resuming.reason = offer.fault(whole, curve) if whole and curve else ""
        if resuming.reason:
            continue
        # An unfinished one too, so that the page waits for it.
        label = "As a branch" if offer.timeline.trunk else "As a continuation"
        style = replace(spare_style(len(session.workspace.schedules), 0), dash="dot")
        resuming.overlays.append(Overlay(label, line, style, resuming.step, may_leave_chart=True))
        resuming.continuation = offer
        return


def _continuations(session: Session, resuming: Resuming) -> list[Continuation]:
    unbroken, lines = resuming.unbroken, [each.line for each in resuming.overlays[:1]]
    is_ready = resuming.total and not (resuming.refusal or any(x.is_pending for x in lines))
    if not (is_ready and unbroken and unbroken.curve):
        return []
    curve = traced(lines[0]) if lines else None
    try:
        return continuations(
            session.workspace,
            session.timeline.name,
            unbroken.library,
            resuming.step,
            resuming.total,
            unbroken.curve,
            (resuming.extensions[0], curve) if curve else None,
        )
    except InputError as error:
        resuming.reason = str(error)
        return []


def _unbroken_lines(session: Session, lines: list[Line]) -> dict[str, Line]:
    """Not a native schedule's ports: its run would not write their checkpoints."""
    return {
        line.library.name: line
        for line in lines
        if line.subject_key == (session.selected, None)
        and (line.timeline.is_designed or line.library is home_of(line.timeline))
    }


def _step(session: Session) -> int:
    timeline, typed = session.timeline, session.resume.at.strip() or str(usual_step(session))
    step = steps_in("Resume at", typed, timeline.run)
    # A finished run can only go on with a longer total.
    last = timeline.total if session.resume.is_longer else timeline.total - 1
    if last < 1:
        raise InputError("A run of one step has no step to resume at.")
    if not 1 <= step <= last:
        raise InputError(f"Resume at is {quote(typed)}, but it must be a step from 1 to {last:,}.")
    return step


def _plan_ways(session: Session, library: Library, resuming: Resuming) -> list[_Planned]:
    resuming.ways = rehearsals(session.timeline, library, resuming.step)
    taken = len(session.workspace.schedules)
    return [
        _Planned(way.label, session.timeline, way.request, spare_style(taken, number))
        for number, way in enumerate(resuming.ways)
    ]


def _plan_longer(session: Session, library: Library, resuming: Resuming) -> list[_Planned]:
    timeline, typed = session.timeline, session.resume.total.strip() or str(usual_total(session))
    resuming.total = total = steps_in("New total", typed, timeline.run)
    if not timeline.total < total <= MAX_STEPS:
        raise InputError(
            f"New total is {quote(typed)}, but it must be over the run's {timeline.total:,} steps, "
            f"and at most {MAX_STEPS:,}."
        )
    resuming.extensions = extensions(
        session.workspace, timeline.name, library, resuming.step, total
    )
    return [
        _Planned(each.label, timeline, each.request, Style(MISTAKE, dash, 2.5))
        for each, dash in zip(resuming.extensions, _DASHES, strict=False)
    ]
