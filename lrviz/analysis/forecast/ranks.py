"""Which forecasts can be compared, and how they rank."""

from collections.abc import Sequence
from dataclasses import dataclass

from lrviz.analysis.forecast import Forecast, doubts_on, is_tested
from lrviz.model.law import AUTHORS, Law
from lrviz.model.timeline import Timeline

# A run that is this much longer gains about 0.001, which is well within a law's error.
_SAME_LENGTH = 0.01


@dataclass(frozen=True)
class Standing:
    """One forecast's place in the ranking."""

    index: int  # among the forecasts that were given
    steps: int
    loss: float  # after those steps
    rank: int | None = None  # among the runs of its length, if it is finished and there are others
    is_tied: bool = False
    behind: float = 0.0  # the best of those


def _steps_of(forecast: Forecast) -> int:
    return int(forecast.steps[-1]) + 1


def _is_as_long(steps: int, other: int) -> bool:
    return abs(steps - other) <= _SAME_LENGTH * max(steps, other)


def _is_finished(timeline: Timeline, forecast: Forecast) -> bool:
    return _steps_of(forecast) >= timeline.total or _is_as_long(_steps_of(forecast), timeline.total)


def why_not_final(timeline: Timeline, forecast: Forecast) -> str | None:
    """A sentence on a log whose last loss is not, or may not be, that of its whole run."""
    last = int(forecast.steps[-1])
    if not _is_finished(timeline, forecast):
        return f"The log stops at step {last:,} of {timeline.total:,}, so its loss is not final."
    if timeline.log and timeline.log.is_open_ended:
        return f"The log stops at step {last:,}, and does not say whether its run ends there."
    return None


def standings(runs: Sequence[tuple[Timeline, Forecast]], error: float) -> list[list[Standing]]:
    """Ranks the forecasts: a list for each length, longest first, then one per unfinished log.

    A longer run ends lower whatever its schedule, so ranks count within one list.
    """
    groups: list[list[Standing]] = []
    unfinished = []
    for index in sorted(range(len(runs)), key=lambda index: -_steps_of(runs[index][1])):
        timeline, forecast = runs[index]
        standing = Standing(index, _steps_of(forecast), float(forecast.loss[-1]))
        if not _is_finished(timeline, forecast):
            unfinished.append([standing])
        elif groups and _is_as_long(groups[-1][0].steps, standing.steps):
            groups[-1].append(standing)
        else:
            groups.append([standing])
    return [_ranked(each, error) if len(each) > 1 else each for each in groups] + unfinished


def _ranked(group: list[Standing], error: float) -> list[Standing]:
    group = sorted(group, key=lambda each: each.loss)
    places = ranks([each.loss for each in group], error)
    return [
        Standing(x.index, x.steps, x.loss, place, places.count(place) > 1, x.loss - group[0].loss)
        for x, place in zip(group, places, strict=True)
    ]


def remarks_on(timeline: Timeline, forecast: Forecast, law: Law) -> list[str]:
    """What to know before trusting a forecast, or comparing it with another."""
    error = f"good to about {law.error:.2g} where it was tested"
    remarks = [
        f"An estimate by the law of {AUTHORS}, {error if is_tested(law) else 'of unknown error'}.",
        *doubts_on(law),
        why_not_final(timeline, forecast),
        f"The last row is the loss after {_steps_of(forecast):,} steps. "
        "Compare it only with finished runs of that length.",
        *(f"Extrapolated from step {x.step:,}: {x.reason}." for x in forecast.extrapolations),
    ]
    return [each for each in remarks if each]


def ranks(losses: list[float], error: float) -> list[int]:
    """From 1. Those within the law's error of the best of their group share its rank."""
    result, leader, rank = [0] * len(losses), float("-inf"), 0
    for place, index in enumerate(sorted(range(len(losses)), key=losses.__getitem__), 1):
        if losses[index] - leader >= error:
            leader, rank = losses[index], place
        result[index] = rank
    return result
