"""What the tabs need traced beyond the schedules, and what they add to the main chart."""

from dataclasses import dataclass

from lrviz.ui.chart.axis import MISTAKE
from lrviz.ui.chart.figure import dash_of
from lrviz.ui.chart.marks import Mark
from lrviz.ui.chart.overlays import Overlay, Style
from lrviz.ui.state.findings import Checks, marks_of, preview_of, run_checks
from lrviz.ui.state.log_diagnosis import Replay, replay_slips
from lrviz.ui.state.log_pairs import Match
from lrviz.ui.state.resume_overlay import Resuming, rehearse
from lrviz.ui.state.session import Session
from lrviz.ui.state.sweep_overlay import family_of
from lrviz.ui.state.traces import Line, trace_copies


@dataclass(frozen=True)
class Extras:
    copies: list[Line]
    checks: Checks
    preview: list[Overlay]
    resuming: Resuming
    replay: Replay | None
    family: list[Overlay]
    marks: list[Mark]

    @property
    def overlays(self) -> list[Overlay]:
        explained = self.replay.overlays if self.replay else ()
        copies = map(_as_overlay, self.copies)
        return [*copies, *self.preview, *self.resuming.overlays, *explained, *self.family]

    @property
    def lines(self) -> list[Line]:
        """All that the page waits for, drawn or not."""
        replayed = self.replay.lines if self.replay else []
        return [*self.checks.lines, *replayed, *(each.line for each in self.overlays)]


def extras_for(session: Session, lines: list[Line], match: Match | None) -> Extras:
    checks, resuming = run_checks(session, lines), rehearse(session, lines)
    return Extras(
        copies=trace_copies(session),
        checks=checks,
        preview=preview_of(session, checks),
        resuming=resuming,
        replay=replay_slips(session, match),
        family=family_of(session, lines),
        marks=[*marks_of(session, checks), *resuming.marks],
    )


def _as_overlay(copy: Line) -> Overlay:
    label = f"{copy.subject} · {copy.library.label}, copied unchanged"
    return Overlay(label, copy, Style(MISTAKE, dash_of(copy.library.name)))
