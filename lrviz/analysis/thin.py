"""Chooses the steps of a long curve that are worth drawing."""

import numpy as np

from lrviz.model.curve import Rates, Steps


def thin(lr: Rates, start: int = 0, stop: int | None = None, buckets: int = 500) -> Steps:
    """Steps of lr[start:stop] that keep its ends, and each bucket's peak, dip and largest jump."""
    window = lr[start:stop]
    if len(window) <= 4 * buckets:
        return np.arange(start, start + len(window), dtype=np.int64)
    size = -(-len(window) // buckets)
    kept = {0, len(window) - 1}
    for first in range(0, len(window) - 1, size):
        bucket = window[first : first + size + 1]  # one more, for a jump between two buckets
        moves = np.abs(np.diff(bucket))
        jump = int(np.argmax(moves))
        kept.update((first + int(np.argmin(bucket)), first + int(np.argmax(bucket))))
        if moves[jump] > 2 * moves.mean():
            kept.update((first + jump, first + jump + 1))
    return start + np.array(sorted(kept), dtype=np.int64)
