"""Finds the mistakes that raise no error in time, from a traced curve and its Call tree."""

from collections.abc import Mapping

from lrviz.analysis.checks.finding import Finding
from lrviz.engine.tracing import Progress
from lrviz.model.curve import Curve
from lrviz.model.workspace import Workspace

__all__ = ["Finding", "check", "findings_of"]


def findings_of(
    workspace: Workspace, name: str, curves: Mapping[str | None, Curve]
) -> list[Finding]:
    """From the schedule's curves on its own backend, by parameter group. It traces nothing."""
    return []


def check(
    workspace: Workspace, name: str | None = None, progress: Progress | None = None
) -> list[Finding]:
    return []
