"""The rates that a real scheduler gave."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Rates = NDArray[np.float64]
Steps = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Curve:
    """`lr[t]` is the rate that optimizer update `t` uses.

    If the scheduler raised, the curve stops there and `error` holds its message.
    A log has only some steps: there, `lr[i]` is the rate of update `steps[i]`.
    """

    lr: Rates
    error: str | None = None
    _logged_steps: Steps | None = field(default=None, repr=False)
    _observed: str = field(default="", repr=False)  # of a loop: a program.Observed, as JSON

    @property
    def steps(self) -> Steps:
        if self._logged_steps is not None:
            return self._logged_steps
        return np.arange(len(self.lr), dtype=np.int64)

    @property
    def is_logged(self) -> bool:
        return self._logged_steps is not None

    def copy(self) -> "Curve":
        """With arrays of its own, which may be changed."""
        steps = self._logged_steps
        return Curve(self.lr.copy(), self.error, None if steps is None else steps.copy())
