"""Labelled steps on the main chart: findings, a resume, and where a log leaves its plan."""

import html
from dataclasses import dataclass

from lrviz.model.timeline import Timeline
from lrviz.ui.axis import Axis, Json, rule_at, unit_across
from lrviz.ui.session import Session

WIDTH_OF_A_LETTER = 0.0062  # as a share of the chart, to tell whether a label fits
_ROW_PIXELS = 21
_MOST_ROWS = 5


@dataclass(frozen=True)
class Mark:
    timeline: Timeline
    step: int
    label: str
    colour: str
    is_loud: bool = False
    has_rule: bool = True
    is_before: bool = False  # the label goes left of its step, where there is room


def add_marks(layout: Json, session: Session, marks: list[Mark], end: float) -> None:
    """A line for each. Labels that would collide take lower rows, the first mark the highest."""
    left, right = session.zoom or (0, end)
    taken: list[tuple[int, float, float]] = []
    for mark in marks:
        x = float(Axis(mark.timeline, unit_across(session)).position(mark.step))
        if mark.has_rule:
            layout["shapes"].append(rule_at(x, mark.colour))
        share, width = (x - left) / (right - left or 1), WIDTH_OF_A_LETTER * (len(mark.label) + 4)
        is_before = share > width if mark.is_before else share + width > 0.95
        side, start = ("right", share - width) if is_before else ("left", share)
        used = {row for row, a, b in taken if a < start + width and start < b}
        if (row := min({*range(_MOST_ROWS)} - used, default=None)) is None:
            continue
        taken.append((row, start, start + width))
        place = {"x": x, "y": 1, "yref": "paper", "xanchor": side, "yanchor": "top"}
        label: Json = {"text": f" {html.escape(mark.label, quote=False)} ", "showarrow": False}
        label["font"] = {"color": "#ffffff" if mark.is_loud else mark.colour}
        label |= {"bgcolor": mark.colour} if mark.is_loud else {}
        layout["annotations"].append(place | label | {"yshift": -row * _ROW_PIXELS})
