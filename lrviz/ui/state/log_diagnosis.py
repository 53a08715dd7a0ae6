"""Replays the usual slips on a plan, to find the one that reproduces a log which parts from it."""

from dataclasses import dataclass, replace
from functools import partial

from lrviz.analysis.diagnosis import Slip, candidates, explain
from lrviz.model.curve import Curve
from lrviz.model.timeline import Timeline
from lrviz.ui.chart.axis import MISTAKE
from lrviz.ui.chart.overlays import Overlay, Style
from lrviz.ui.state.log_pairs import Match
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line, Wanted, derived, trace_for

_STYLE = Style(MISTAKE, "dash", 1.5)


@dataclass(frozen=True)
class Replay:
    tried: list[Slip]
    lines: list[Line]  # in the order of `tried`
    slip: Slip | None = None  # the one that reproduces the log
    overlays: tuple[Overlay, ...] = ()


def replay_slips(session: Session, match: Match | None) -> Replay | None:
    """Slips are traced at the logged steps, and only the one that fits is traced whole."""
    replay, wanted = _replay(session, match), []
    if match and replay and replay.slip:
        plan = match.plan
        wanted = [Wanted(plan.index, plan.timeline, plan.group, replay.slip.request.whole)]
    lines = trace_for(session, "slip", wanted)
    if not (replay and replay.slip):
        return replay
    return replace(replay, overlays=(Overlay(replay.slip.label, lines[0], _STYLE),))


def _replay(session: Session, match: Match | None) -> Replay | None:
    """None unless Compare is open on a log whose difference from its plan is unexplained."""
    if session.tab != "Compare" or match is None or not match.following.needs_replay:
        trace_for(session, "slips", [])
        return None
    log, plan = match.log, match.plan
    assert log.log, "a match has a log"
    assert plan.curve, "a match has a traced plan"
    points, key = log.log.curve, (plan.job.request, plan.timeline.run, log.run)
    propose = partial(candidates, log, plan.timeline, plan.library, plan.curve, plan.group)
    tried = derived(points, ("slips", *key), propose)
    wanted = [Wanted(plan.index, plan.timeline, plan.group, each.request) for each in tried]
    lines = trace_for(session, "slips", wanted)
    curves = (None if line.is_pending else line.job.curve for line in lines)
    traced = [(each, curve) for each, curve in zip(tried, curves, strict=True) if curve]
    if len(traced) < len(tried):
        return Replay(tried, lines)
    # In a list, since `derived` does not keep a None.
    [found] = derived(points, ("slip", *key), lambda: [_slip_among(log, traced)])
    return Replay(tried, lines, found)


def _slip_among(log: Timeline, traced: list[tuple[Slip, Curve]]) -> Slip | None:
    """Without its curve, which a log must not keep alive."""
    explained = explain(log, traced)
    return explained[0] if explained else None
