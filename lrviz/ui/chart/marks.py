"""Labelled steps on the main chart: findings, a resume, and where a log leaves its plan."""

from dataclasses import dataclass

from lrviz.model.timeline import Timeline
from lrviz.ui.chart.axis import Axis, Json, rule_at, unit_across
from lrviz.ui.chart.chart_text import chart_text
from lrviz.ui.state.session import Session


@dataclass(frozen=True)
class Mark:
    timeline: Timeline
    step: int
    label: str
    colour: str
    is_loud: bool = False
    has_rule: bool = True
    is_before: bool = False  # the label goes left of its step, where there is room


def add_marks(layout: Json, session: Session, marks: list[Mark]) -> None:
    """A line and a label for each. static/labels.js keeps the labels off one another."""
    for mark in marks:
        x = float(Axis(mark.timeline, unit_across(session)).position(mark.step))
        if mark.has_rule:
            layout["shapes"].append(rule_at(x, mark.colour))
        place = {"x": x, "y": 1, "yref": "paper", "yanchor": "top", "isBefore": mark.is_before}
        label: Json = {"text": f" {chart_text(mark.label)} ", "showarrow": False}
        label["font"] = {"color": "#ffffff" if mark.is_loud else mark.colour}
        label |= {"bgcolor": mark.colour} if mark.is_loud else {}
        layout["annotations"].append(place | label)
