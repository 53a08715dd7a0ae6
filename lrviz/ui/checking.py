"""What the checks found in the traced curves, and the fix that is being previewed."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

from lrviz.analysis.checks import Finding, findings_of
from lrviz.backends import home_of
from lrviz.engine.job import Request
from lrviz.model.curve import Curve
from lrviz.model.workspace import Workspace
from lrviz.ui.axis import NEUTRAL, WARNING
from lrviz.ui.marks import Mark
from lrviz.ui.overlays import Overlay, spare_style
from lrviz.ui.session import Session
from lrviz.ui.tracing import Line, Wanted, derived, trace_for


@dataclass(frozen=True)
class Found:
    """A finding, and what it was found in."""

    finding: Finding
    index: int  # the schedule's, in the workspace
    number: int  # among that schedule's findings
    workspace: Workspace
    curves: dict[str | None, Curve]

    @property
    def key(self) -> Hashable:
        return self.index, self.number

    @property
    def is_warning(self) -> bool:
        return self.finding.level == "warning"


@dataclass(frozen=True)
class Checks:
    found: list[Found]  # warnings first, and among equals those of the selected schedule
    lines: list[Line]  # what they are read from

    @property
    def warnings(self) -> list[Found]:
        return [each for each in self.found if each.is_warning]

    @property
    def has_several(self) -> bool:
        """Whether a finding needs its schedule's name."""
        return len({line.index for line in self.lines}) > 1

    @property
    def unchecked(self) -> list[str]:
        """The schedules whose curves are still being traced, or whose worker failed."""
        return list(dict.fromkeys(x.timeline.name for x in self.lines if x.curve is None))


def run_checks(session: Session, drawn: list[Line]) -> Checks:
    """Of the shown schedules, and of the selected one, which can be exported while hidden."""
    timelines = {session.selected: session.timeline} | session.shown
    known = {(x.index, x.group, x.backend): x.job.request for x in drawn}
    wanted = []
    for index, timeline in timelines.items():
        if not timeline.log and (home := home_of(timeline)).is_installed:
            for group in timeline.group_names:
                request = known.get((index, group, home)) or Request.of(timeline, home, group)
                wanted.append(Wanted(index, timeline, group, request))
    lines = trace_for(session, "checks", wanted)
    found = [
        each
        for index in timelines
        for each in _found_in(session.workspace, [x for x in lines if x.index == index])
    ]
    return Checks(sorted(found, key=lambda each: not each.is_warning), lines)


def _found_in(workspace: Workspace, lines: list[Line]) -> list[Found]:
    curves = {line.group: line.curve for line in lines if line.curve}
    if not lines or len(curves) < len(lines):
        return []
    index, timeline = lines[0].index, lines[0].timeline
    # Equal curves can be written in ways that are judged, or fixed, differently.
    written = repr(workspace.schedules[index]), timeline.run, workspace.run
    key = ("findings", *written, *(line.job.request for line in lines))
    findings = derived(curves[None], key, partial(findings_of, workspace, timeline.name, curves))
    return [Found(each, index, n, workspace, curves) for n, each in enumerate(findings)]


def marks_of(session: Session, checks: Checks) -> list[Mark]:
    """Warnings are always on the chart, and notes while the Checks tab is open."""
    marks, shown = {}, session.shown
    for each in checks.found:
        finding, timeline = each.finding, shown.get(each.index)
        if timeline and finding.step is not None and (each.is_warning or session.tab == "Checks"):
            # Schedules often share a note, and one mark does for them all.
            label = f"{finding.name}: " * (checks.has_several and each.is_warning) + finding.code
            colour = WARNING if each.is_warning else NEUTRAL
            marks[label, finding.step] = Mark(
                timeline, finding.step, label, colour, each.is_warning
            )
    return list(marks.values())


def preview_of(session: Session, checks: Checks) -> list[Overlay]:
    """The previewed fix's curve, while the Checks tab is open."""
    wanted, label = [], ""
    for each in checks.found:
        finding = each.finding
        if session.tab == "Checks" and each.key == session.previewed and finding.fix:
            fixed = finding.fix.timeline(finding.name)
            request = Request.of(fixed, home_of(fixed), finding.group)
            wanted = [Wanted(each.index, fixed, finding.group, request)]
            label = f"With the fix: {finding.fix_label}"
    style = spare_style(len(session.workspace.schedules), 0)
    return [Overlay(label, line, style) for line in trace_for(session, "fix", wanted)]


def apply_fix(session: Session, found: Found) -> None:
    # A second click, or an edit that arrived with this one, has made the finding stale.
    if session.workspace is not found.workspace or session.problems:
        return
    # The kept finding's fix holds the other schedules as they were when it was first made.
    finding = findings_of(session.workspace, found.finding.name, found.curves)[found.number]
    if finding.fix:
        session.replace(finding.fix)
        session.fixed = finding.fix_label
