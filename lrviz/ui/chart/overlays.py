"""Extra curves on the main chart: each is a label, a request that was traced, and a style."""

from dataclasses import dataclass

from lrviz.ui.chart.axis import COLOURS, Axis, Json, right_end, unit_across
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line

_GREEN = COLOURS[2]
_STROKES = (("dash", 2.5), ("3px,4px", 5.0), ("dashdot", 2.0), ("12px,3px", 2.0), ("2px,5px", 3.0))


@dataclass(frozen=True)
class Style:
    colour: str
    dash: str = "solid"
    width: float = 2.0

    @property
    def line(self) -> Json:
        return {"color": self.colour, "dash": self.dash, "width": self.width}


@dataclass(frozen=True)
class Overlay:
    label: str  # in the legend
    line: Line
    style: Style
    first_step: int = 0
    may_leave_chart: bool = False  # if it is far above the schedules, on a linear axis


def right_end_with(session: Session, overlays: list[Overlay]) -> float:
    """The position of the furthest step that is drawn: an overlay may outlast every schedule."""
    lines, unit = [each.line for each in overlays], unit_across(session)
    ends = [float(Axis(x.timeline, unit).position(x.job.request.steps)) for x in lines]
    return max([right_end(session), *ends])


def spare_style(taken: int, number: int) -> Style:
    """The style of an overlay, in none of the first `taken` colours, which schedules have.

    Overlays often coincide, so the dashes and widths differ too.
    """
    # Green goes to the first, which is the fix or the right way.
    spare = sorted(COLOURS[taken:] or COLOURS, key=lambda colour: colour != _GREEN)
    return Style(spare[number % len(spare)], *_STROKES[number % len(_STROKES)])
