"""The rates that a real scheduler gave."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Rates = NDArray[np.float64]
Steps = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Curve:
    """`lr[t]` is the rate that optimizer update `t` uses.

    If the scheduler raised, the curve stops there and `error` holds its message.
    """

    lr: Rates
    error: str | None = None

    @property
    def steps(self) -> Steps:
        return np.arange(len(self.lr), dtype=np.int64)
