"""The curves of the Resume tab: each way to resume at a step, or a resume with a longer total."""

from dataclasses import dataclass, field, replace

from lrviz.analysis.resume.continuation import Continuation, LongerRun
from lrviz.analysis.resume.extension import Extension, extensions
from lrviz.analysis.resume.scenarios import Scenario, scenarios
from lrviz.figures.series import Mark, Overlay, Series
from lrviz.figures.style import MISTAKE, NEUTRAL, Style, spare_style
from lrviz.libraries.registry import home_of
from lrviz.model.errors import InputError
from lrviz.ui.input_text import steps_in
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line, trace_for, trace_overlays

_DASHES = ("dash", "dashdot", "12px,3px")


@dataclass
class ResumeCurves:
    """What the Resume tab shows. With a `refusal`, or while it is closed, it has no curves."""

    choices: dict[str, Line]  # the original line, by library
    original: Line | None = None
    step: int = 0
    total: int = 0  # of the longer run
    ways: list[Scenario] = field(default_factory=list)
    extensions: list[Extension] = field(default_factory=list)
    continuation: Continuation | None = None  # its overlay is the last
    reason: str = ""  # why there is none
    overlays: list[Overlay[Line]] = field(default_factory=list)  # of the ways or the extensions
    refusal: str | None = None

    @property
    def marks(self) -> list[Mark]:
        if not (self.original and self.overlays):
            return []
        label = f"Resumed at step {self.step:,}"
        return [Mark(self.original.timeline, self.step, label, NEUTRAL, is_before=True)]


def usual_step(session: Session) -> int:
    """The step that was clicked in the chart, or the middle."""
    total = session.timeline.total
    return max(1, min(session.marked_step or total // 2, total - 1))


def usual_total(session: Session) -> int:
    """The new total where none is typed."""
    return 2 * session.timeline.total


def simulate_resume(session: Session, lines: list[Line]) -> ResumeCurves:
    """Asks for the curves of the Resume tab, if it is open."""
    resuming = ResumeCurves(_original_lines(session, lines))
    planned: list[Overlay[Series]] = []
    if session.tab == "Resume" and (choices := resuming.choices):
        resuming.original = choices.get(session.resume.backend) or next(iter(choices.values()))
        try:
            planned = _plan(session, resuming.original, resuming)
        except InputError as error:
            resuming.refusal = str(error)
    resuming.overlays = trace_overlays(session, "resume", planned)
    _add_continuation(session, resuming)
    return resuming


def _add_continuation(session: Session, resuming: ResumeCurves) -> None:
    """The first that shows no fault when it is traced."""
    offers = _continuations(session, resuming)
    wanted = [Series(session.selected, each.timeline, None, each.request) for each in offers]
    whole = resuming.original and resuming.original.curve
    for offer, line in zip(offers, trace_for(session, "continuations", wanted), strict=True):
        curve = line.traced
        resuming.reason = offer.fault(whole, curve) if whole and curve else ""
        if resuming.reason:
            continue
        # An unfinished one too, so that the page waits for it.
        label = "As a branch" if offer.timeline.parent else "As a continuation"
        style = replace(spare_style(len(session.workspace.schedules), 0), dash="dot")
        resuming.overlays.append(Overlay(label, line, style, resuming.step, may_leave_chart=True))
        resuming.continuation = offer
        return


def _continuations(session: Session, resuming: ResumeCurves) -> list[Continuation]:
    original, lines = resuming.original, [each.line for each in resuming.overlays[:1]]
    is_ready = resuming.total and not (resuming.refusal or any(x.is_pending for x in lines))
    if not (is_ready and original and original.curve):
        return []
    curve = lines[0].traced if lines else None
    step, total = resuming.step, resuming.total
    run = LongerRun(session.workspace, session.timeline, original.library, step, total)
    try:
        return run.continuations(original.curve, (resuming.extensions[0], curve) if curve else None)
    except InputError as error:
        resuming.reason = str(error)
        return []


def _original_lines(session: Session, lines: list[Line]) -> dict[str, Line]:
    """Not a native schedule's ports: its run would not write their checkpoints."""
    return {
        line.library.name: line
        for line in lines
        if line.subject_key == (session.selected, None)
        and not line.timeline.loop
        and (line.timeline.is_designed or line.library is home_of(line.timeline))
    }


def _plan(session: Session, original: Line, resuming: ResumeCurves) -> list[Overlay[Series]]:
    timeline, typed, library = session.timeline, session.resume, original.library
    step = steps_in("Resume at", typed.at.strip() or str(usual_step(session)), timeline.run)
    if typed.is_longer:
        total = steps_in(
            "New total", typed.total.strip() or str(usual_total(session)), timeline.run
        )
        resuming.extensions = extensions(session.workspace, timeline.name, library, step, total)
        resuming.total, styles = total, [Style(MISTAKE, dash, 2.5) for dash in _DASHES]
    else:
        resuming.ways = scenarios(timeline, library, step)
        taken = len(session.workspace.schedules)
        styles = [spare_style(taken, number) for number in range(len(resuming.ways))]
    resuming.step = step
    ways: list[Scenario | Extension] = [*resuming.ways, *resuming.extensions]
    lines = (Series(session.selected, timeline, None, way.request) for way in ways)
    return [
        Overlay(way.label, line, style, step, may_leave_chart=True)
        for way, line, style in zip(ways, lines, styles, strict=False)
    ]
