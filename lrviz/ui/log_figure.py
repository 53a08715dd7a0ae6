"""A log in the figures: its points, the step where it leaves its plan, and its gaps from it."""

import html
import math
from functools import partial

import numpy as np

from lrviz.analysis.compare import TOLERANCE
from lrviz.analysis.thin import thin_points
from lrviz.model.curve import Curve, Rates, Steps
from lrviz.ui.axis import (
    COLOURS,
    MISTAKE,
    Axis,
    Json,
    difference_layout,
    right_end,
    rule_at,
    unit_across,
)
from lrviz.ui.matching import Match
from lrviz.ui.session import Session
from lrviz.ui.tracing import derived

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
            traces.append(_points(index, axis, curve.steps[kept], curve.lr[kept], session.zoom))
    return traces


def _points_to_draw(curve: Curve, axis: Axis, zoom: tuple[float, float] | None) -> Steps:
    kept = derived(curve, "thin", partial(thin_points, curve.steps, curve.lr))
    if not zoom:
        return kept
    start, stop = np.searchsorted(curve.steps, [axis.step_at(zoom[0]), axis.step_at(zoom[1]) + 1])
    return np.union1d(kept, start + thin_points(curve.steps[start:stop], curve.lr[start:stop]))


def _points(
    index: int, axis: Axis, steps: Steps, values: Rates, zoom: tuple[float, float] | None
) -> Json:
    x = axis.position(steps)
    in_view = np.count_nonzero((x >= zoom[0]) & (x <= zoom[1])) if zoom else len(x)
    return {
        "type": "scatter",
        "uid": f"s{index}log",
        "mode": "markers",
        "name": html.escape(f"{axis.timeline.name} · log", quote=False),
        "x": x.tolist(),
        "y": [value if math.isfinite(value) else None for value in values.tolist()],
        "customdata": steps.tolist(),
        "hovertemplate": "%{y:.6~e} at step %{customdata:,}",
        "marker": {"color": COLOURS[index], "size": 7 if in_view <= _MOST_LARGE_POINTS else 4},
        "cliponaxis": False,
    }


def mark_parting(layout: Json, session: Session, match: Match) -> None:
    if (step := match.following.first_step_apart) is None:
        return
    x = float(Axis(match.log, unit_across(session)).position(step))
    left, right = session.zoom or (0, right_end(session))
    side = "left" if x - left < 0.8 * (right - left) else "right"
    place = {"x": x, "y": 1, "yref": "paper", "xanchor": side, "yanchor": "top", "borderpad": 0}
    label = {
        "text": f" They part at step {step:,} ",
        "font": {"color": MISTAKE},
        "showarrow": False,
    }
    layout["shapes"].append(rule_at(x, MISTAKE))
    layout["annotations"].append(place | label)


def gap_figure(session: Session, match: Match) -> Json:
    following, axis = match.following, Axis(match.log, unit_across(session))
    kept = thin_points(following.steps, following.gaps, rows=4)
    trace = _points(match.index, axis, following.steps[kept], following.gaps[kept], None)
    trace["marker"]["size"] = 4
    layout = difference_layout(session, TOLERANCE * following.peak)
    if following.first_step_apart is not None:
        layout["shapes"].append(rule_at(float(axis.position(following.first_step_apart)), MISTAKE))
    return {"data": [trace], "layout": layout, "pending": []}
