"""Moves a real torch scheduler straight to a step, through its own methods."""

from bisect import bisect_right
from typing import Any


def seek(scheduler: Any, position: int) -> None:
    """Leaves the optimizer as `position` calls of `step()` would. Positions must not decrease."""
    if hasattr(scheduler, "_milestones"):  # SequentialLR: each member counts from its milestone
        index = bisect_right(scheduler._milestones, position)
        start = scheduler._milestones[index - 1] if index else 0
        seek(scheduler._schedulers[index], position - start)
    elif hasattr(scheduler, "T_cur"):
        scheduler.step(position)
        # It finds the cycle with a logarithm, which can fall just short of a restart.
        if scheduler.T_cur >= scheduler.T_i:
            scheduler.step(position - 1)
            scheduler.step()
    else:
        scheduler._update_lr(position)  # all that `step(epoch)` does, but for its warning
