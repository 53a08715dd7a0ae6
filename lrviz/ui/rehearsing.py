"""The curves of the Resume tab: each way to resume at a step, or a resume with a longer total."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lrviz.analysis.resume import Extension, Rehearsal, extended, rehearsals
from lrviz.backends import Backend, home_of
from lrviz.engine.job import Request
from lrviz.model.errors import InputError, quote
from lrviz.model.limits import MAX_STEPS
from lrviz.model.timeline import Timeline
from lrviz.ui.axis import MISTAKE, NEUTRAL
from lrviz.ui.inputs import steps_in
from lrviz.ui.marks import Mark
from lrviz.ui.overlays import Overlay, Style, spare_style
from lrviz.ui.session import Session
from lrviz.ui.tracing import Line, Wanted, trace_for

_OFF_THE_TRUNK = "No branch is offered: its trunk would not be the traced curve up to this step."


class _Planned(NamedTuple):
    label: str
    timeline: Timeline
    request: Request
    style: Style


@dataclass
class Resuming:
    """With a `refusal`, or while the tab is closed, it has no curves."""

    choices: dict[str, Line]  # the unbroken line, by backend
    unbroken: Line | None = None
    step: int = 0
    total: int = 0  # of the longer run
    ways: list[Rehearsal] = field(default_factory=list)
    extension: Extension | None = None
    overlays: list[Overlay] = field(default_factory=list)  # in the order of `ways`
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
            planned = plan(session, resuming.unbroken.backend, resuming)
        except InputError as error:
            resuming.refusal = str(error)
    wanted = [Wanted(session.selected, each.timeline, None, each.request) for each in planned]
    resuming.overlays = [
        Overlay(each.label, line, each.style, resuming.step, may_leave_chart=True)
        for each, line in zip(planned, trace_for(session, "resume", wanted), strict=True)
    ]
    return resuming


def _unbroken_lines(session: Session, lines: list[Line]) -> dict[str, Line]:
    """Not a native schedule's ports: its run would not write their checkpoints."""
    return {
        line.backend.name: line
        for line in lines
        if line.subject_key == (session.selected, None)
        and (line.timeline.is_designed or line.backend is home_of(line.timeline))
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


def _plan_ways(session: Session, backend: Backend, resuming: Resuming) -> list[_Planned]:
    resuming.ways = rehearsals(session.timeline, backend, resuming.step)
    taken = len(session.workspace.schedules)
    return [
        _Planned(way.label, session.timeline, way.request, spare_style(taken, number))
        for number, way in enumerate(resuming.ways)
    ]


def _plan_longer(session: Session, backend: Backend, resuming: Resuming) -> list[_Planned]:
    timeline, typed = session.timeline, session.resume.total.strip() or str(usual_total(session))
    resuming.total = total = steps_in("New total", typed, timeline.run)
    if not timeline.total < total <= MAX_STEPS:
        raise InputError(
            f"New total is {quote(typed)}, but it must be over the run's {timeline.total:,} steps, "
            f"and at most {MAX_STEPS:,}."
        )
    longer = extended(session.workspace, timeline.name, backend, resuming.step, total)
    whole = resuming.unbroken and resuming.unbroken.curve
    if longer.branch and not (whole and longer.branch_starts_on(whole)):
        longer = replace(longer, branch=None, reason=_OFF_THE_TRUNK)
    resuming.extension = longer
    label = f"Resumed with a total of {total:,}"
    planned = [_Planned(label, timeline, longer.request, Style(MISTAKE, "dash", 2.5))]
    if longer.branch:
        branch = longer.branch.timeline(longer.branch.schedules[-1].name)
        style = replace(spare_style(len(session.workspace.schedules), 0), dash="dot")
        planned.append(_Planned("As a branch", branch, Request.of(branch, backend), style))
    return planned
