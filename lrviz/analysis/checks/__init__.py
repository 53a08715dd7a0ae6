"""Finds the mistakes that raise no error in time, from a traced curve and its Call tree."""

from collections.abc import Callable, Mapping

from lrviz.analysis.checks import (
    combining,
    designed,
    dying,
    jumps,
    lengths,
    plateau,
    rates,
    warmups,
)
from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.notes import notes_on
from lrviz.analysis.checks.subject import Subject
from lrviz.backends import home_of
from lrviz.engine.job import Request
from lrviz.engine.tracing import Progress, trace_all
from lrviz.model.curve import Curve
from lrviz.model.workspace import Workspace

__all__ = ["CHECKS", "Finding", "check", "findings_of"]

_Check = Callable[[Subject], Finding | None]

# By code: the check of a native schedule, and that of a designed one if it can happen there.
CHECKS: dict[str, tuple[_Check, _Check | None]] = {
    "raises": (lengths.raises, lengths.raises),
    "rises-after-end": (lengths.rises_after_end, None),
    "unfinished": (lengths.unfinished, designed.unfinished),
    "ends-early": (dying.ends_early, dying.ends_early),
    "warmup-never-ends": (warmups.warmup_never_ends, designed.warmup_never_ends),
    "warmup-ignored": (warmups.warmup_ignored, designed.warmup_ignored),
    "no-restart": (lengths.no_restart, designed.no_restart),
    "rate-as-factor": (rates.rate_as_factor, None),
    "chain-conflict": (combining.chain_conflict, None),
    "floor-is-a-fraction": (rates.floor_is_a_fraction, None),
    "floor-above-peak": (rates.floor_above_peak, designed.floor_above_peak),
    "jump": (jumps.jump, designed.jump),
    "decay-forgotten": (combining.decay_forgotten, None),
    "plateau-direction": (plateau.plateau_direction, None),
    "plateau-floor": (plateau.plateau_floor, None),
}


def findings_of(
    workspace: Workspace, name: str, curves: Mapping[str | None, Curve]
) -> list[Finding]:
    """From the schedule's curves on its own backend, by parameter group. It traces nothing.

    Warnings come first. A code is given once, for the first group that shows it.
    """
    timeline = workspace.timeline(name)
    subjects = Subject(workspace, timeline, curves, None).in_each_group()
    if timeline.log or not subjects:
        return []
    if timeline.is_designed:
        subjects = subjects[:1]  # its groups are one curve, scaled
    findings = []
    for for_native, for_design in CHECKS.values():
        look = for_native if timeline.native else for_design
        if look and (found := next(filter(None, map(look, subjects)), None)):
            findings.append(found)
    return findings + notes_on(subjects[0])


def check(
    workspace: Workspace, name: str | None = None, progress: Progress | None = None
) -> list[Finding]:
    """Traces the named schedule, or the first, and gives its findings."""
    timeline = workspace.timeline(name)
    if timeline.log:
        return []
    groups = timeline.group_names if timeline.native else [None]
    requests = [Request.of(timeline, home_of(timeline), group) for group in groups]
    curves = dict(zip(groups, trace_all(requests, progress), strict=True))
    return findings_of(workspace, timeline.name, curves)
