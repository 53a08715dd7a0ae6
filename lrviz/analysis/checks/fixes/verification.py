"""A fix is offered only once the traced, fixed schedule is free of its warning."""

from collections.abc import Callable
from dataclasses import replace

from lrviz.analysis.checks.finding import NOT_CHECKED, Finding
from lrviz.model.limits import MAX_GROUPS
from lrviz.model.workspace import Workspace

_MOST_ROUNDS = MAX_GROUPS + 1  # each group may have the mistake in a function of its own
_MOST_ROUNDS_IN_PLACE = 3


def verified(
    finding: Finding, findings: list[Finding], findings_in: Callable[[Workspace], list[Finding]]
) -> Finding:
    """`finding` is one of a schedule's `findings`. `findings_in` checks another version of it.

    A warning is shown once, though several members or groups may have the mistake. So where it is
    left, its next fix is applied as well. The same goes for an error that the fix brought about.
    """
    has_raised = any(each.code == "raises" for each in findings)
    barred = [finding.code, NOT_CHECKED, *([] if has_raised else ["raises"])]
    tried: list[Finding] = []
    left: Finding | None = finding
    while left and left.fix and not _is_stuck(left, tried):
        tried.append(left)
        found = {each.code: each for each in findings_in(left.fix)}
        left = next((found[code] for code in barred if code in found), None)
    if left:
        return replace(finding, fix=None, fix_label="")
    label = ". ".join(dict.fromkeys(each.fix_label for each in tried))
    return replace(finding, fix=tried[-1].fix, fix_label=label)


def _is_stuck(left: Finding, tried: list[Finding]) -> bool:
    """Each round costs a trace, so fixes that get nowhere are given up early."""
    in_place = [each for each in tried if (each.group, each.step) == (left.group, left.step)]
    is_repeated = any(each.fix == left.fix for each in tried)
    return is_repeated or len(tried) >= _MOST_ROUNDS or len(in_place) >= _MOST_ROUNDS_IN_PLACE
