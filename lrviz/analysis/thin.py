"""Chooses the steps of a long curve that are worth drawing."""

from itertools import pairwise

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


def thin_points(steps: Steps, values: Rates, columns: int = 125, rows: int = 40) -> Steps:
    """Indices of a log's points: one for each cell of a grid, its ends, and its peaks and dips.

    The columns are equal in steps, not in points, so a sparsely logged stretch keeps its few.
    """
    if len(steps) <= 4 * columns:
        return np.arange(len(steps), dtype=np.int64)
    values = np.nan_to_num(values, posinf=0.0, neginf=0.0)
    edges = np.searchsorted(steps, np.linspace(steps[0], steps[-1] + 1, columns + 1))
    height = float(np.ptp(values)) / rows or 1.0
    kept = {len(steps) - 1}
    for first, stop in pairwise(np.unique(edges).tolist()):
        column = values[first : stop + 1]  # one more, so that a slope has no peak or dip
        cells = ((column[: stop - first] - column[0]) / height).astype(np.int16)
        kept.update((first + np.unique(cells, return_index=True)[1]).tolist())
        kept.update((first + int(np.argmin(column)), first + int(np.argmax(column))))
    return np.array(sorted(kept), dtype=np.int64)
