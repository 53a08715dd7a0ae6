"""What the points leave open: a refusal where they cannot decide, else a sentence for the user."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lrviz.analysis.fit.design import DECAYS, Design
from lrviz.analysis.fit.least_squares import Trial, solved
from lrviz.analysis.fit.points import Points
from lrviz.analysis.fit.search import Candidate
from lrviz.analysis.fit.summary import described, percent
from lrviz.model.errors import InputError
from lrviz.model.quantities import format_number, plural

_VISIBLE = 0.02  # of the peak; two designs that differ by less are the same answer
_TIED = 0.5  # in fitted numbers
_USUAL_FLOOR = 0.1


def refuse_a_warmup_alone(points: Points, subject: str) -> None:
    """Raises an InputError if the rate is still rising at the last point."""
    rates, top = points.rates, points.top
    if rates[0] > 0.9 * rates[top] or rates[top:].min() < rates[top]:
        return
    # Rounded to few digits, the last points of a ramp look level.
    line = np.polyval(np.polyfit(points.steps, rates, 1), points.steps)
    if top == len(rates) - 1 or (np.abs(line - rates) <= 2 * points.allowed).all():
        raise InputError(
            f"{subject} is still in its warmup: its rate rises up to its last point, "
            f"{format_number(rates[-1], 4)} at step {points.last:,}. That shows neither the peak "
            "nor the decay. Fit a log that goes further."
        )


def doubts_about(ranked: list[Candidate], total: int, subject: str) -> Iterator[str]:
    """A sentence for each thing that the points leave open about the best fit."""
    best = ranked[0]
    design, points = best.design, best.trial.points
    yield from _about_rivals(ranked, total, subject)
    yield from _about_the_warmup(best)
    yield from _about_the_end(design, points, total)
    if (gap := max((b - a for a, b, _ in points.drops), default=1)) > 1 and design.milestones:
        yield f"The points place each drop only to within {plural(gap, 'step')}."


def _about_the_end(design: Design, points: Points, total: int) -> Iterator[str]:
    decays = design.shape in DECAYS
    if points.setting.is_open_ended:
        where = "where the decay ends" if decays and total == design.end else "all that is known"
        yield f"The log does not give the run's length: {total:,} steps is {where}."
    if _is_unfinished(points, total):
        yield f"The points end at step {points.last:,} of {total:,}: the rest is extrapolated."
    if not decays and (points.setting.is_open_ended or _is_unfinished(points, total)):
        yield "A later decay or drop would not show."


def _is_unfinished(points: Points, total: int) -> bool:
    usual_gap = points.steps[-1] - points.steps[-2]
    return bool(total - points.last > max(2 * usual_gap, total / 100))


def _about_rivals(ranked: list[Candidate], total: int, subject: str) -> Iterator[str]:
    best, points = ranked[0], ranked[0].trial.points
    steps = np.unique(np.linspace(points.steps[0], total - 1, 2000).round())
    rates = best.design.changed(lag=0).rates(steps)
    for rival in (*_with_a_cosine(best, total), *ranked[1:], *_with_a_floor(best)):
        if best.trial.is_tight and not rival.trial.is_tight:
            continue
        gaps = np.abs(rival.design.changed(lag=0).rates(steps) - rates) / points.highest
        # Both pass through the points, so a lone step apart is only a jump that moved by the lag.
        if np.count_nonzero(gaps > _VISIBLE) <= 2 + len(steps) // 200:
            continue
        where = int(steps[np.argmax(gaps)])
        other, apart = described(rival.design, total), f"{percent(gaps.max())} of the peak"
        is_tied = rival.complexity - best.complexity < _TIED
        if is_tied and where > points.last and _is_unfinished(points, total):
            raise InputError(
                f"{subject} ends too early, at step {points.last:,}, to decide. Its points match "
                f"{described(best.design, total)}. They also match {other}, which differs by "
                f"{apart} at step {where:,}. Fit a log that goes further."
            )
        yield f"The points also match {other}, which differs by {apart} at step {where:,}."
        return


def _with_a_cosine(best: Candidate, total: int) -> Iterator[Candidate]:
    """A cosine starts so flat that points just after the warmup pass for a constant."""
    if best.design.shape == "constant" and best.trial.is_exact:
        cosine = best.design.changed(shape="cosine", end=total)
        if (trial := Trial.of(cosine, best.trial.points)).is_exact:
            yield replace(best, trial=trial)


def _with_a_floor(best: Candidate) -> Iterator[Candidate]:
    """Early points hardly feel the floor, so the search never needed one."""
    design = best.design
    if design.shape in DECAYS and "floor" not in best.free and best.trial.is_exact:
        trial = solved(
            design.changed(floor=_USUAL_FLOOR * design.peak), best.free, best.trial.points
        )
        if trial.is_exact:
            yield Candidate(trial, ("floor",), best.complexity + 1)


def _about_the_warmup(best: Candidate) -> Iterator[str]:
    design, points = best.design, best.trial.points
    steps = points.steps - design.lag
    if ((steps > 0) & (steps < design.warmup)).any():
        return
    first = int(points.steps[np.argmax(steps > 0)])
    if not design.warmup:
        if steps[0] > max(1, design.end / 1000):
            yield f"A warmup that ended before the first point, at step {first:,}, may not show."
    elif design.warmup > 1 and _fits_too(best, design.changed(warmup=design.warmup / 2)):
        yield (
            f"No point lies inside the warmup, which ends by step {first:,}: "
            f"other lengths fit too{', with other peaks' * (design.shape != 'constant')}."
        )
    elif design.warmup > 1:
        yield "No point lies inside the warmup, so its length is inferred from the decay."


def _fits_too(best: Candidate, design: Design) -> bool:
    others = [name for name in best.free if name != "warmup"]
    trial = solved(design, others, best.trial.points)
    return trial.is_exact or trial.squares <= 1.2 * best.trial.squares
