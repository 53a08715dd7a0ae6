"""Replays the usual slips on a plan, to find the one that reproduces a log which parts from it."""

from dataclasses import dataclass
from functools import partial

from lrviz.analysis.slips import Slip, candidates, explain
from lrviz.model.curve import Curve
from lrviz.model.timeline import Timeline
from lrviz.ui.axis import MISTAKE
from lrviz.ui.matching import Match
from lrviz.ui.overlays import Overlay, Style
from lrviz.ui.session import Session
from lrviz.ui.tracing import Line, Wanted, derived, trace_for


@dataclass(frozen=True)
class Replay:
    tried: list[Slip]
    lines: list[Line]  # in the order of `tried`
    slip: Slip | None = None  # the one that reproduces the log
    overlays: tuple[Overlay, ...] = ()


def replay_slips(session: Session, match: Match | None) -> Replay | None:
    """None unless Compare is open on a log that parts from its plan."""
    if session.tab != "Compare" or match is None or match.following.first_step_apart is None:
        trace_for(session, "slips", [])
        return None
    log, plan = match.log, match.plan
    assert log.log, "a match has a log"
    assert plan.curve, "a match has a traced plan"
    points, key = log.log.curve, (plan.job.request, plan.timeline.run, log.run)
    propose = partial(candidates, log, plan.timeline, plan.backend, plan.curve, plan.group)
    tried = derived(points, ("slips", *key), propose)
    wanted = [Wanted(plan.index, plan.timeline, plan.group, each.request) for each in tried]
    lines = trace_for(session, "slips", wanted)
    traced = [(each, line.curve) for each, line in zip(tried, lines, strict=True) if line.curve]
    if len(traced) < len(tried):
        return Replay(tried, lines)
    # In a list, since `derived` does not keep a None.
    [found] = derived(points, ("slip", *key), lambda: [_slip_among(log, traced)])
    if found is None:
        return Replay(tried, lines)
    line = next(each for each in lines if each.job.request == found.request)
    return Replay(tried, lines, found, (Overlay(found.label, line, Style(MISTAKE, "dash", 1.5)),))


def _slip_among(log: Timeline, traced: list[tuple[Slip, Curve]]) -> Slip | None:
    """Without its curve, which a log must not keep alive."""
    explained = explain(log, traced)
    return explained[0] if explained else None
