"""Tries the families, simplest first, and ranks the designs that explain the points."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from lrviz.analysis.fit.design import Design
from lrviz.analysis.fit.families import LAG_COST, Family, families, guesses
from lrviz.analysis.fit.lag import under_growing_lag
from lrviz.analysis.fit.least_squares import Trial, solved
from lrviz.analysis.fit.points import Points
from lrviz.analysis.fit.round_numbers import digits_in, snapped
from lrviz.model.curve import Steps

_COST_OF_A_DIGIT = 0.25  # in fitted numbers; chance fits have long numbers, and real ones short
_COST_OF_SKIPS = 2.0
_COST_OF_LOOSENESS = 1.0  # of a fit that is inside the tolerance, but further than float32 is
_PLAIN = 2.6  # up to this cost, designs are tried before a growing lag is
_RIVALS_WITHIN = 1.3  # of the best cost
# Where nothing is exact, each further number has to cut the error by this factor...
_GAIN_PER_NUMBER = 1.7
_NEGLIGIBLE = 5e-4  # ...and errors under this share of the peak count as the same.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A solved design, with the numbers that were fitted and what they cost in simplicity."""

    trial: Trial
    free: tuple[str, ...]
    cost: float
    lags: Steps | None = None  # of each point, if the lag grows

    @property
    def design(self) -> Design:
        return self.trial.design

    @property
    def complexity(self) -> float:
        digits = digits_in(self.design, self.free, self.trial.points)
        looseness = 0 if self.trial.is_tight else _COST_OF_LOOSENESS
        return self.cost + _COST_OF_A_DIGIT * digits + looseness

    @property
    def penalised_error(self) -> float:
        return math.log(self.trial.rms + _NEGLIGIBLE, _GAIN_PER_NUMBER) + self.cost


def search(points: Points) -> list[Candidate]:
    """The exact fits, simplest first. Failing that the nearest one, if any is sensible."""
    screened = [(family, _fullest(family, points)) for family in families(points)]
    least = min(fullest.rms for _, fullest in screened)
    tasks = [
        _Task(cost, free, family, fullest)
        for family, fullest in screened
        for index, (cost, free) in enumerate(family.variants())
        # With many numbers free the solver can stray, so the plainest forms are always tried.
        if index < 3 or fullest.rms <= 4 * least + _NEGLIGIBLE
        if len(free) < len(points.rates)
    ]
    tasks.sort(key=lambda task: task.cost)
    found = _Found(points)
    found.add(task for task in tasks if task.cost <= _PLAIN)
    found.add_skips()
    found.add(task for task in tasks if task.cost > _PLAIN)
    found.add_skips()
    return sorted(found.exact, key=lambda each: each.complexity) or _nearest(found.near)


class _Task(NamedTuple):
    cost: float
    free: tuple[str, ...]
    family: Family
    fullest: Trial


class _Found:
    def __init__(self, points: Points) -> None:
        self.points = points
        self.exact: list[Candidate] = []
        self.near: list[Candidate] = []
        self._settled: dict[Family, float] = {}  # the cost of its first exact fit
        self._not_whole: Counter[Family] = Counter()  # exact fits that whole lengths spoiled
        self._tried_with_skips: set[Candidate] = set()

    @property
    def _least_cost(self) -> float:
        return min((each.cost for each in self.exact), default=math.inf)

    def add(self, tasks: Iterable[_Task]) -> None:
        for cost, free, family, fullest in tasks:
            if cost > self._least_cost + _RIVALS_WITHIN:
                return
            if cost > self._settled.get(family, math.inf) + 0.5 or self._not_whole[family] > 3:
                continue
            starts = list(guesses(family, free, self.points))
            if fullest.squares < math.inf:
                pared = {name: getattr(fullest.design, name) for name in free}
                starts.insert(0, family.base.changed(**pared))
            trial = _best_from(starts, free, self.points)
            if trial.is_exact and (whole := snapped(trial, free)).is_exact:
                self.exact.append(Candidate(whole, free, cost))
                self._settled.setdefault(family, cost)
            elif trial.squares < math.inf:
                self.near.append(Candidate(trial, free, cost))
                self._not_whole[family] += trial.is_exact

    def add_skips(self) -> None:
        """Looks for a growing lag behind the nearest plain designs."""
        plain = [
            each
            for each in self.near
            if each.design.shape not in ("steps", "restarts", "exponential")
            and not {"start", "timescale"} & set(each.free)
            and ("end" in each.free) <= self.points.setting.is_open_ended
            and each.trial.rms < 0.03
        ]
        for each in sorted(plain, key=lambda each: each.penalised_error)[:5]:
            free = tuple(name for name in each.free if name != "lag")
            cost = each.cost - LAG_COST * ("lag" in each.free) + _COST_OF_SKIPS
            if cost >= self._least_cost or each in self._tried_with_skips:
                continue
            self._tried_with_skips.add(each)
            if found := under_growing_lag(each.design, free, self.points):
                design, lags = found
                misses = design.rates(self.points.steps - lags) - self.points.rates
                self.exact.append(Candidate(Trial(design, self.points, misses), free, cost, lags))


def _best_from(starts: Iterable[Design], free: tuple[str, ...], points: Points) -> Trial:
    trials = []
    for start in starts:
        trials.append(solved(start, free, points))
        if trials[-1].is_exact:
            return trials[-1]
    return min(trials, key=lambda each: each.squares)


def _fullest(family: Family, points: Points) -> Trial:
    """How near the family can come. A lag is left out: the start and the end stand in for it."""
    free = tuple(name for name in (*family.needs, *family.options) if name != "lag")
    return _best_from(guesses(family, free, points), free, points)


def _nearest(near: list[Candidate]) -> list[Candidate]:
    """A fit that is not exact needs points to spare, or any curve would come close."""
    backed = [each for each in near if len(each.trial.misses) >= 2 * len(each.free) + 2]
    backed.sort(key=lambda each: each.penalised_error)
    whole = [replace(each, trial=snapped(each.trial, each.free)) for each in backed[:2]]
    sensible = [each for each in whole if each.trial.squares < math.inf]
    return sorted(sensible, key=lambda each: each.penalised_error)[:1]
