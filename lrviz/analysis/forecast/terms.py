"""The law's sum over every change of rate, grouped into about a hundred terms for each step."""

from dataclasses import dataclass

import numpy as np

from lrviz.model.curve import Rates, Steps
from lrviz.model.law import Law

_BY_CHANGE = 48  # groups that each hold an equal share of all the change
_GROWTH = 1.35  # of the groups that reach back from a step, where recent changes count most
_CHUNK = 32_768  # small enough to stay in the processor's cache
_SAMPLES = 20_000
LEAST_RATE = 1e-30  # stands for 0, which has no negative power


@dataclass(frozen=True, eq=False)
class Terms:
    """Each term stands for the rises, or the falls, in one stretch before one step."""

    area: Rates  # for each step, the sum of the rates up to it
    owner: Steps  # for each term, the index of its step
    drop: Rates  # negative for a rise
    rate: Rates  # the rate that the changes led to
    since: Rates  # the sum of the rates from the changes to the step

    def total(self, shares: Rates) -> Rates:
        """For each step, the sum of its drops, each times its share."""
        return np.asarray(np.bincount(self.owner, self.drop * shares, len(self.area)), float)

    def loss(self, law: Law) -> Rates:
        progress = law.C * np.maximum(self.rate, LEAST_RATE) ** -law.gamma * self.since
        gained = self.total(1 - (1 + progress) ** -law.beta)
        return np.asarray(law.L0 + law.A * self.area**-law.alpha - law.B * gained)


def shares_of_change(lr: Rates, count: int) -> Steps:
    """The steps that cut the curve's rises and falls into equal shares."""
    stride = max(1, len(lr) // _SAMPLES)
    change = np.cumsum(np.abs(np.diff(lr[::stride], prepend=0.0)))
    return np.searchsorted(change, np.linspace(0, change[-1], count + 1)[:-1]) * stride


def terms_of(lr: Rates, steps: Steps, power: float) -> Terms:
    """The terms for `steps`. Rates are averaged to the `power`, as an old change counts by it."""
    edges = _edges(lr, steps)
    marks, places = np.unique(edges, return_inverse=True)
    places = places.reshape(edges.shape)
    before, sums = _running_sums(lr, marks, power)
    owner, column = np.nonzero(np.diff(places))
    first, stop = places[owner, column], places[owner, column + 1]
    area, parts = before[places[:, -1]], []
    for sign, running in zip((1.0, -1.0), sums, strict=True):
        size, by_area, by_rate = running[:, stop] - running[:, first]
        kept = size > 1e-12 * max(running[0, -1], LEAST_RATE)  # the rest is rounding
        size, a, b = size[kept], first[kept], stop[kept]
        start = np.clip(by_area[kept] / size, before[a], before[b] - lr[marks[b] - 1])
        rate = np.maximum(by_rate[kept] / size, 0.0) ** (1 / power)
        parts.append((owner[kept], sign * size, rate, np.maximum(area[owner[kept]] - start, 0.0)))
    return Terms(area, *map(np.concatenate, zip(*parts, strict=True)))


def _edges(lr: Rates, steps: Steps) -> Steps:
    """A row for each step, from 0 to just after it."""
    count = int(np.log(len(lr)) / np.log(_GROWTH)) + 2
    back = np.unique(np.floor(_GROWTH ** np.arange(count)).astype(np.int64))
    stops, shares = steps[:, None] + 1, shares_of_change(lr, _BY_CHANGE)
    shared = np.broadcast_to(shares, (len(steps), len(shares)))
    return np.sort(np.clip(np.hstack([shared, stops - back, stops]), 0, stops), axis=1)


def _running_sums(lr: Rates, marks: Steps, power: float) -> tuple[Rates, Rates]:
    """Before each mark: the sum of the rates, and three weighted sums of falls and of rises."""
    before, sums = np.zeros(len(marks)), np.zeros((2, 3, len(marks)))
    area = 0.0
    for start in range(0, int(marks[-1]), _CHUNK):
        rates = lr[start : min(start + _CHUNK, marks[-1])]
        # The rate before the run is 0, so a start without a warmup is one sudden rise.
        drops = -np.diff(rates, prepend=lr[start - 1] if start else 0.0)
        areas = area + np.cumsum(rates)
        low, high = np.searchsorted(marks, [start, start + len(rates)], side="right")
        before[low:high], area = areas[marks[low:high] - start - 1], areas[-1]
        cuts = np.append(0, marks[low:high] - start)
        cuts = cuts[cuts < len(rates)]
        for side, changes in enumerate((np.maximum(drops, 0.0), np.maximum(-drops, 0.0))):
            if changes.any():
                weights = 1.0, areas - rates, rates.astype(np.float32) ** np.float32(power)
                for row, weight in enumerate(weights):
                    sums[side, row, low : low + len(cuts)] += np.add.reduceat(
                        changes * weight, cuts
                    )
    return before, np.cumsum(sums, axis=2)
