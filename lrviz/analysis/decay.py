"""The weight decay that AdamW applies, which is proportional to the rate."""

import numpy as np

from lrviz.model.curve import Rates

_BLOCK = 1 << 16


def decay_per_update(lr: Rates, weight_decay: float) -> Rates:
    """The share of a weight that each update removes."""
    return lr * weight_decay


def accumulated_decay(lr: Rates, weight_decay: float) -> Rates:
    """The share of a weight that is gone after each update, if its gradients are 0."""
    left = decay_per_update(lr, -weight_decay)  # one array throughout, as a curve may be huge
    left += 1
    np.cumprod(left, out=left)
    return np.subtract(1, left, out=left)


def total_decay(lr: Rates, weight_decay: float) -> float:
    """The last value of `accumulated_decay`."""
    blocks = (lr[start : start + _BLOCK] for start in range(0, len(lr), _BLOCK))
    return 1 - float(np.prod([np.prod(1 - block * weight_decay) for block in blocks]))
