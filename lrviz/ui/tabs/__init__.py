"""The tabs under the chart. Only the open one is worked out."""

import streamlit as st

from lrviz.ui.matching import Match
from lrviz.ui.session import Session
from lrviz.ui.tabs.compare import show_comparison
from lrviz.ui.tabs.optimizer import show_optimizer_effects
from lrviz.ui.tabs.values import show_values
from lrviz.ui.tracing import Line


def show_tabs(session: Session, lines: list[Line], copies: list[Line], match: Match | None) -> None:
    compare, values, optimizer = st.tabs(
        ["Compare", "Values", "Optimizer"], key="tab", on_change="rerun"
    )
    if values.open:
        with values:
            show_values(session, lines)
    elif optimizer.open:
        with optimizer:
            show_optimizer_effects(session, lines)
    else:
        with compare:
            show_comparison(session, lines, copies, match)
