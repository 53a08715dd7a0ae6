"""A log in the figures: its points, the step where it leaves its plan, and its gaps from it."""

import math
from functools import partial

import numpy as np

from lrviz.analysis.compare import TOLERANCE
from lrviz.analysis.thin import thin_points
from lrviz.model.curve import Curve, Rates, Steps
from lrviz.ui.chart.axis import (
    COLOURS,
    MISTAKE,
    Axis,
    Json,
    difference_layout,
    rule_at,
    unit_across,
)
from lrviz.ui.chart.chart_text import named
from lrviz.ui.chart.marks import Mark
from lrviz.ui.state.log_pairs import Match
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import derived

_MOST_LARGE_POINTS = 120


def log_traces(session: Session, match: Match | None) -> list[Json]:
    traces = []
    for index, timeline in session.shown.items():
        if timeline.log:
            curve, axis = timeline.log.curve, Axis(timeline, unit_across(session))
            kept = _points_to_draw(curve, axis, session.zoom)
            if match and match.index == index and match.following.first_step_apart is not None:
                kept = np.union1d(
                    kept, [curve.steps.searchsorted(match.following.first_step_apart)]
                )
            traces.append(
                _points(session, index, axis, curve.steps[kept], curve.lr[kept], session.zoom)
            )
    return traces


def _points_to_draw(curve: Curve, axis: Axis, zoom: tuple[float, float] | None) -> Steps:
    kept = derived(curve, "thin", partial(thin_points, curve.steps, curve.lr))
    if not zoom:
        return kept
    start, stop = np.searchsorted(curve.steps, [axis.step_at(zoom[0]), axis.step_at(zoom[1]) + 1])
    return np.union1d(kept, start + thin_points(curve.steps[start:stop], curve.lr[start:stop]))


def _points(
    session: Session,
    index: int,
    axis: Axis,
    steps: Steps,
    values: Rates,
    zoom: tuple[float, float] | None,
) -> Json:
    x = axis.position(steps)
    in_view = np.count_nonzero((x >= zoom[0]) & (x <= zoom[1])) if zoom else len(x)
    return {
        "type": "scatter",
        "uid": f"s{index}log",
        "mode": "markers",
        **named(f"{axis.timeline.name} · log", f"{session.label(axis.timeline.name)} · log"),
        "x": x.tolist(),
        "y": [value if math.isfinite(value) else None for value in values.tolist()],
        "customdata": steps.tolist(),
        "marker": {"color": COLOURS[index], "size": 7 if in_view <= _MOST_LARGE_POINTS else 4},
        "cliponaxis": False,
    }


def parting_marks(match: Match | None) -> list[Mark]:
    if match is None or (step := match.following.first_step_apart) is None:
        return []
    return [Mark(match.log, step, f"They part at step {step:,}", MISTAKE)]


def gap_figure(session: Session, match: Match) -> Json:
    following, axis = match.following, Axis(match.log, unit_across(session))
    kept = thin_points(following.steps, following.gaps, rows=4)
    trace = _points(session, match.index, axis, following.steps[kept], following.gaps[kept], None)
    trace["marker"]["size"] = 4
    layout = difference_layout(session, TOLERANCE * following.peak)
    if following.first_step_apart is not None:
        layout["shapes"].append(rule_at(float(axis.position(following.first_step_apart)), MISTAKE))
    return {"data": [trace], "layout": layout, "pending": []}
