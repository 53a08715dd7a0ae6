"""Finds a schedule under a lag that grows, as when fp16 skips an update now and then.

Each point then holds the exact rate of some earlier step. That pins down the design far better
than least squares can, which takes the lag for a different slope.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from lrviz.analysis.fit import round_numbers
from lrviz.analysis.fit.design import Design
from lrviz.analysis.fit.points import Points
from lrviz.analysis.fit.round_numbers import likely_ends, round_lengths, rounded
from lrviz.model.curve import Steps
from lrviz.model.quantities import tidy

_STEPS_PER_SKIP = 500  # loss scalers overflow about every 1,000 or 2,000 steps
_MOST_SKIPS = 1000
_PROBES = 6


def under_growing_lag(
    near: Design, free: Sequence[str], points: Points
) -> tuple[Design, Steps] | None:
    """The roundest design by `near` that has every point at a lag that never shrinks."""
    lags = np.arange(-1, _most_lag(points) + 1)  # −1: the logger's own offset may be out by one
    spread = np.linspace(points.top, len(points.steps) - 1, _PROBES - 2).astype(np.int64)
    probes = np.union1d(spread, [points.top // 2, max(points.top - 1, 0)])
    found: list[tuple[Design, Steps]] = []
    for design in _round_designs(near.changed(lag=0), free, points):
        if _lags_of(design, points, probes, lags) is None:
            continue
        own = _lags_of(design, points, np.arange(len(points.steps)), lags)
        if own is not None:
            found.append((design, own))
    digits = partial(round_numbers.digits_in, free=free, points=points)
    return min(found, key=lambda each: (digits(each[0]), each[1][-1]), default=None)


def _round_designs(near: Design, free: Sequence[str], points: Points) -> Iterator[Design]:
    peaks = {points.highest, *(rounded(near.peak, digits) for digits in (1, 2, 3))}
    warmups, ends = {0}, {near.end}
    if "warmup" in free and points.top:
        middle, reach = round(near.warmup), points.lags[1]
        warmups = set(range(max(1, middle - reach), middle + reach // 2))
    elif "warmup" in free:
        warmups = set(round_numbers.unseen_warmups(points))
    if "end" in free:
        ends = {*likely_ends(points), *(round(rounded(near.end, n)) for n in (1, 2, 3))}
    holds = {0}
    if near.hold:
        starts, decays = (
            {each for n in (1, 2, 3) for each in round_lengths(length, n, points.setting)}
            for length in (near.hold, near.end - near.hold)
        )
        holds = starts | {round(near.end) - each for each in decays}
        holds = {each for each in holds if abs(each - near.hold) <= _most_lag(points)}
    near = near.changed(power=rounded(near.power, 2))
    for peak in (each for each in peaks if abs(each / near.peak - 1) < 0.05):
        floors = {rounded(near.floor, 1), tidy(rounded(near.floor / peak, 1) * peak)}
        for warmup, end, floor, hold in product(warmups, ends, floors, holds):
            is_ordered = warmup < (hold or end) and hold < end
            if floor >= 0 and is_ordered and abs(end / near.end - 1) < 0.1:
                yield near.changed(peak=peak, warmup=warmup, end=end, floor=floor, hold=hold)


def _most_lag(points: Points) -> int:
    return min(points.lags[1] + points.last // _STEPS_PER_SKIP, _MOST_SKIPS)


def _lags_of(design: Design, points: Points, rows: Steps, lags: Steps) -> Steps | None:
    """The least lag of each point, if all have one."""
    earlier = points.steps[rows, None] - lags
    rates = design.rates(earlier.ravel()).reshape(earlier.shape)
    matches = np.abs(rates - points.rates[rows, None]) <= points.tight[rows, None]
    for place in (1, 0):  # from a lag of 0 if that works
        places: list[int] = []
        for row in matches:
            place += int(np.argmax(row[place:]))
            if not row[place]:
                break
            places.append(place)
        else:
            return lags[places]
    return None
