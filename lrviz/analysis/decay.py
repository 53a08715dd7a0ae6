"""The weight decay that AdamW applies, which is proportional to the rate."""

import numpy as np

from lrviz.model.curve import Rates


def decay_per_update(lr: Rates, weight_decay: float) -> Rates:
    """The share of a weight that each update removes."""
    return lr * weight_decay


def accumulated_decay(lr: Rates, weight_decay: float) -> Rates:
    """The share of a weight that is gone after each update, if its gradients are 0."""
    left = decay_per_update(lr, -weight_decay)  # one array throughout, as a curve may be huge
    left += 1
    np.cumprod(left, out=left)
    return np.subtract(1, left, out=left)
