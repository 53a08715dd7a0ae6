"""The main chart, and what the visitor does on it."""

from functools import partial

from lrviz.figures.rates import rate_figure, right_end_with
from lrviz.ui.chart.component import show_chart
from lrviz.ui.chart.drag import selection_of, take_move
from lrviz.ui.state.extras import Extras
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line


def show_rates(session: Session, lines: list[Line], extras: Extras) -> None:
    """Draws the main chart, and takes its zooms, clicks and drags."""
    overlays = extras.overlays

    def mark(position: float) -> None:
        session.marked_step = session.chart.axis(session.timeline).step_at(position)

    if session.zoom and session.shown and session.zoom[0] > right_end_with(session.chart, overlays):
        session.reset_zoom()  # the run no longer reaches it
    show_chart(
        rate_figure(session.chart, lines, overlays, extras.marks),
        "rates",
        "The learning rate of every step. The Values tab has the numbers.",
        on_zoom=partial(setattr, session, "zoom"),
        on_click=mark,
        reveals=str(session.previewed) if extras.preview else None,
        selection=selection_of(session, lines),
        on_move=partial(take_move, session),
    )
