"""What the figures share: where steps lie across them, their layout and their colours."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from lrviz.model.quantities import Unit
from lrviz.model.timeline import Timeline
from lrviz.ui.state.session import Session

Json = dict[str, Any]

# Okabe and Ito's colours, then Paul Tol's, at a lightness that shows on both themes.
COLOURS = (
    *("#1f83c8", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#b5a800", "#8a8f98"),
    *("#7b6fd0", "#44aa99", "#cc6677", "#999933", "#aa4499", "#6699cc", "#b3824f", "#5aae61"),
)
MISTAKE = "#e5484d"
WARNING = "#b85c00"
NEUTRAL = "#8a8f98"


@dataclass(frozen=True)
class Axis:
    """Where one schedule's steps lie across the chart."""

    timeline: Timeline
    unit: Unit

    @property
    def is_known(self) -> bool:
        trunk = self.timeline.trunk
        is_sized = self.timeline.run.per_step(self.unit) is not None
        return is_sized and (trunk is None or Axis(trunk, self.unit).is_known)

    @property
    def length(self) -> int:
        """In steps. A log may go on past the end of its run."""
        log = self.timeline.log
        return max(self.timeline.total, int(log.curve.steps[-1]) + 1 if log else 0)

    def position(self, steps: Any) -> Any:
        size = float(self.timeline.run.per_step(self.unit) or 1)
        if (trunk := self.timeline.trunk) is None:
            return steps * size
        # The steps before the branch were taken at the trunk's batch size.
        shared = np.minimum(steps, self.timeline.branch_step)
        return Axis(trunk, self.unit).position(shared) + (steps - shared) * size

    def step_at(self, position: float) -> int:
        """The nearest step, from 0 to the run's length."""
        chain, corners = self.timeline, {0, self.length}
        while chain.trunk:
            corners.add(min(chain.branch_step, self.timeline.total))
            chain = chain.trunk
        steps = np.array(sorted(corners))
        return round(float(np.interp(position, self.position(steps), steps)))


def unit_across(session: Session) -> Unit:
    """The chosen unit if every visible schedule's run knows it, else steps."""
    unit = cast(Unit, session.view.axis)
    shown = [s.name for s in session.workspace.schedules if not s.hidden] + [session.timeline.name]
    return (
        unit if all(Axis(session.workspace.timeline(n), unit).is_known for n in shown) else "steps"
    )


def right_end(session: Session) -> float:
    """The position of the furthest step that is shown."""
    axes = [Axis(timeline, unit_across(session)) for timeline in session.shown.values()]
    return max((float(axis.position(axis.length)) for axis in axes), default=0.0)


def layout_of(session: Session, unit: Unit, rate_title: str) -> Json:
    is_large = unit in ("samples", "tokens")
    return {
        "margin": {"l": 70, "r": 16, "t": 34, "b": 44},
        "hovermode": "x unified",
        "hoverlabel": {"namelength": -1},
        "showlegend": False,  # the buttons above the chart show the colours and the dashes
        "shapes": [],
        "annotations": [],
        "uirevision": "kept",
        "xaxis": {
            "title": {"text": unit.capitalize(), "standoff": 6},
            "uirevision": f"{unit} {session.zoom_revision}",
            "exponentformat": "B",
            "hoverformat": ",.6~f" if not is_large else ",.0f",
            "zeroline": False,
        },
        "yaxis": {
            "title": {"text": rate_title, "standoff": 8},
            "rangemode": "tozero",
            "tickformat": ".6~e",
            "labelalias": {"0e+0": "0"},
            "automargin": True,
        },
    }


def difference_layout(session: Session, allowed: float) -> Json:
    """To the tolerance's scale: on its own, float32 rounding would fill the chart."""
    layout = layout_of(session, unit_across(session), "Difference")
    for limit in (-allowed, allowed):
        rule = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": limit, "y1": limit}
        layout["shapes"].append(rule | {"line": {"color": NEUTRAL, "width": 1, "dash": "dot"}})
    layout["yaxis"]["autorangeoptions"] = {"include": [-1.2 * allowed, 1.2 * allowed]}
    layout["margin"]["t"] = 8
    return layout


def rule_at(position: float, colour: str) -> Json:
    """A dotted line down the chart."""
    place = {"x0": position, "x1": position, "y0": 0, "y1": 1, "yref": "paper"}
    return place | {"type": "line", "line": {"color": colour, "width": 1.5, "dash": "dot"}}
