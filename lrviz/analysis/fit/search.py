"""Tries the families, simplest first, and ranks the designs that explain the points."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from lrviz.analysis.fit.design import Design
from lrviz.analysis.fit.families import Family, families, guesses
from lrviz.analysis.fit.points import Points
from lrviz.analysis.fit.skipping import under_growing_lag
from lrviz.analysis.fit.snapping import digits_in, snapped
from lrviz.analysis.fit.solving import Trial, solved
from lrviz.model.curve import Steps

_COST_OF_A_DIGIT = 0.25  # in fitted numbers; chance fits have long numbers, and real ones short
_COST_OF_SKIPS = 2.0
_RIVALS_WITHIN = 1.3  # of the best cost
# Where nothing is exact, each further number has to cut the error by this factor...
_GAIN_PER_NUMBER = 1.7
_NEGLIGIBLE = 5e-4  # ...and errors under this share of the peak count as the same.
_SKIPPING_SHAPES = ("constant", "linear", "cosine", "inverse_sqrt")


@dataclass(frozen=True, eq=False)
class Candidate:
    trial: Trial
    free: tuple[str, ...]
    cost: float
    lags: Steps | None = None  # of each point, if the lag grows

    @property
    def design(self) -> Design:
        return self.trial.design

    @property
    def complexity(self) -> float:
        return self.cost + _COST_OF_A_DIGIT * digits_in(self.design, self.free, self.trial.points)

    @property
    def penalised_error(self) -> float:
        return math.log(self.trial.rms + _NEGLIGIBLE, _GAIN_PER_NUMBER) + self.cost


def search(points: Points) -> list[Candidate]:
    """The exact fits, simplest first. Failing that the nearest one, if any is sensible."""
    screened = [(family, _fullest(family, points)) for family in families(points)]
    least = min(fullest.rms for _, fullest in screened)
    tasks = [
        (cost, free, family, fullest)
        for family, fullest in screened
        for index, (cost, free) in enumerate(family.variants())
        # With many numbers free the solver can stray, so the plainest forms are always tried.
        if index < 3 or fullest.rms <= 10 * least + _NEGLIGIBLE or fullest.squares == math.inf
        if len(free) < len(points.rates)
    ]
    exact: list[Candidate] = []
    near: list[Candidate] = []
    settled: dict[int, float] = {}  # by family, the cost of its first exact fit
    for cost, free, family, fullest in sorted(tasks, key=lambda task: task[0]):
        if exact and cost > exact[0].cost + _RIVALS_WITHIN:
            break
        if cost > settled.get(id(family), math.inf) + 0.5:
            continue
        starts = [*_pared(fullest, family, free), *guesses(family, free, points)]
        trial = _best_from(starts, free, points)
        if trial.is_exact and (whole := snapped(trial, free)).is_exact:
            exact.append(Candidate(whole, free, cost))
            settled.setdefault(id(family), cost)
        elif trial.squares < math.inf:
            near.append(Candidate(trial, free, cost))
    near.sort(key=lambda each: each.penalised_error)
    exact += _with_skips(near, min((each.cost for each in exact), default=math.inf), points)
    return sorted(exact, key=lambda each: each.complexity) or _nearest(near)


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


def _pared(fullest: Trial, family: Family, free: tuple[str, ...]) -> Iterator[Design]:
    if fullest.squares < math.inf:
        yield family.base.changed(**{name: getattr(fullest.design, name) for name in free})


def _with_skips(near: list[Candidate], to_beat: float, points: Points) -> Iterator[Candidate]:
    plain = [
        each
        for each in near
        if each.design.shape in _SKIPPING_SHAPES
        and not {"start", "hold", "timescale"} & set(each.free)
        and ("end" in each.free) <= points.setting.is_open_ended
        and each.trial.rms < 0.03
    ]
    for each in plain[:6]:
        free = tuple(name for name in each.free if name != "lag")
        cost = each.cost - 0.9 * ("lag" in each.free) + _COST_OF_SKIPS
        if cost < to_beat and (found := under_growing_lag(each.design, free, points)):
            design, lags = found
            misses = design.rates(points.steps - lags.astype(np.float64)) - points.rates
            to_beat = cost
            yield Candidate(Trial(design, points, misses), free, cost, lags)


def _nearest(near: list[Candidate]) -> list[Candidate]:
    """A fit that is not exact needs points to spare, or any curve would come close."""
    backed = [each for each in near if len(each.trial.misses) >= 2 * len(each.free) + 2]
    whole = [replace(each, trial=snapped(each.trial, each.free)) for each in backed[:2]]
    sensible = [each for each in whole if each.trial.squares < math.inf]
    return sorted(sensible, key=lambda each: each.penalised_error)[:1]
