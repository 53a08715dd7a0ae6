"""The weight decay that AdamW applies, which follows the rate."""

import numpy as np

from lrviz.model.curve import Rates


def decay_per_update(lr: Rates, weight_decay: float) -> Rates:
    """The share of a weight that each update removes."""
    return lr * weight_decay


def accumulated_decay(lr: Rates, weight_decay: float) -> Rates:
    """The share of a weight that is gone after each update, if its gradients are 0."""
    return 1 - np.cumprod(1 - decay_per_update(lr, weight_decay))
