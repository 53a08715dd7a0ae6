"""Tries the usual mistakes on a plan, to find the one that reproduces a log that differs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from lrviz.analysis.curve_cache import derived
from lrviz.analysis.diagnosis import candidates, explain, no_cause_for
from lrviz.analysis.diagnosis.evidence import Cause
from lrviz.figures.series import Overlay, Series
from lrviz.figures.style import MISTAKE, Style
from lrviz.ui.state.log_pairs import Match
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line, trace_for, trace_overlays

_STYLE = Style(MISTAKE, "dash", 1.5)


@dataclass(frozen=True)
class Diagnosis:
    """The search for why a log differs from its plan."""

    tried: list[Cause]
    lines: list[Line]  # in the order of `tried`
    cause: Cause | None = None  # the one that reproduces the log
    overlays: Sequence[Overlay[Line]] = ()
    obstacle: str = ""  # why none was tried


def diagnose(session: Session, match: Match | None) -> Diagnosis | None:
    """Traces the usual causes at the logged steps, and the one that fits at every step."""
    diagnosis, wanted = _search(session, match), []
    if match and diagnosis and (cause := diagnosis.cause):
        plan = match.plan
        line = Series(plan.index, plan.timeline, plan.group, cause.request.whole)
        wanted = [Overlay(cause.label, line, _STYLE)]
    overlays = trace_overlays(session, "cause", wanted)
    return diagnosis and replace(diagnosis, overlays=overlays)


def _search(session: Session, match: Match | None) -> Diagnosis | None:
    """None unless Compare is open on a log whose difference from its plan is unexplained."""
    if session.tab != "Compare" or match is None or not match.comparison.needs_diagnosis:
        trace_for(session, "causes", [])
        return None
    log, plan = match.log, match.plan
    assert log.log, "a match has a log"
    assert plan.curve, "a match has a traced plan"
    points, key = log.log.curve, (plan.request, plan.timeline.run, log.run)
    propose = partial(candidates, log, plan.timeline, plan.library, plan.curve, plan.group)
    tried = derived(points, ("causes", *key), propose)
    wanted = [Series(plan.index, plan.timeline, plan.group, each.request) for each in tried]
    lines = trace_for(session, "causes", wanted)
    traced = [(each, x.traced) for each, x in zip(tried, lines, strict=True) if x.traced]
    if plan.timeline.loop:
        return Diagnosis(tried, lines, obstacle=no_cause_for(plan.timeline))
    if len(traced) < len(tried):
        return Diagnosis(tried, lines)
    # In a list, since `derived` does not keep a None.
    [found] = derived(points, ("cause", *key), lambda: [explain(log, traced)])
    return Diagnosis(tried, lines, found)
