"""The points of a curve that are sent to the browser."""

import math
from functools import partial

import numpy as np

from lrviz.analysis.thin import thin
from lrviz.engine.job import Preview
from lrviz.model.curve import Curve, Rates, Steps
from lrviz.ui.chart.axis import Axis
from lrviz.ui.state.traces import derived


def points_of(
    curve: Curve, twins: list[Curve], axis: Axis, zoom: tuple[float, float] | None, first: int
) -> tuple[Steps, Rates]:
    """From step `first` on. Twins get the same steps, so that hovering compares like with like."""
    if isinstance(curve, Preview):
        is_shown = curve.steps >= first
        return curve.steps[is_shown], curve.lr[is_shown]
    parts = [twin.steps for twin in twins if isinstance(twin, Preview)]
    for twin in twins:
        if not isinstance(twin, Preview):
            parts.append(derived(twin, ("thin", first), partial(thin, twin.lr, first)))
            if zoom:
                start, stop = max(first, axis.step_at(zoom[0]) - 1), axis.step_at(zoom[1]) + 2
                parts.append(thin(twin.lr, start, stop))
    steps = np.unique(np.concatenate(parts))
    steps = steps[(steps >= first) & (steps < len(curve.lr))]
    return steps, curve.lr[steps]


def compact(values: Rates) -> list[float | None]:
    """Nine digits, which halves the data and is two more than hovering shows.

    Between near neighbours, as in a deep zoom on a long run, they would draw a false staircase.
    """
    finite = values[np.isfinite(values)]
    moves = np.abs(np.diff(finite))
    is_fine = np.count_nonzero((moves > 0) & (moves < 1e-7 * np.abs(finite[1:]))) > 5
    digits = 17 if is_fine else 9
    return [float(f"{x:.{digits}g}") if math.isfinite(x) else None for x in values.tolist()]
