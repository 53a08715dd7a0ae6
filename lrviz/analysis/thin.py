"""Chooses the steps of a long curve that are worth drawing."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrviz.model.curve import Rates, Steps

_BLOCK = 65_536  # steps: what is worked out from so few stays in the processor's cache


def thin(lr: Rates, start: int = 0, stop: int | None = None, buckets: int = 500) -> Steps:
    """Steps of lr[start:stop] that keep its ends, and each bucket's peak, dip and largest jump."""
    window = lr[start:stop]
    if len(window) <= 4 * buckets:
        return np.arange(start, start + len(window), dtype=np.int64)
    size = -(-len(window) // buckets)
    whole = (len(window) - 1) // size * size
    # Each bucket has one step more, for a jump between two buckets.
    rows = sliding_window_view(window, size + 1)[::size]
    together = max(1, _BLOCK // size)
    kept = [np.array([0, len(window) - 1])]
    for row in range(0, len(rows), together):
        kept.append(row * size + _notable(rows[row : row + together]))
    if whole < len(window) - 1:
        kept.append(whole + _notable(window[None, whole:]))
    return start + np.unique(np.concatenate(kept)).astype(np.int64)


def _notable(buckets: Rates) -> Steps:
    """The peaks, dips and jumps of buckets that follow one another, a row each."""
    count, size = len(buckets), buckets.shape[1] - 1
    firsts, moves = size * np.arange(count), buckets[:, 1:] - buckets[:, :-1]
    jumps = np.abs(moves, out=moves).argmax(axis=1)
    leaps = (firsts + jumps)[moves[np.arange(count), jumps] > 2 * moves.sum(axis=1) / size]
    extremes = (firsts + buckets.argmin(axis=1), firsts + buckets.argmax(axis=1))
    return np.concatenate([*extremes, leaps, leaps + 1])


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
