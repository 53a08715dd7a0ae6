"""The dialog that shows the program which a script was reduced to."""

import streamlit as st

from lrviz.ui.state.session import Session


def show(session: Session) -> None:
    """Draws the What lrviz ran dialog."""
    outcome = "The curve is the rate at each optimizer.step()."
    if not session.timeline.loop:
        outcome = "It gave the same curve as this schedule did when it was opened."
    st.caption(
        "All of the script that the rate depends on, with the script's own line numbers. "
        f"lrviz wrote the lines that have none. {outcome}"
    )
    st.code(session.timeline.ran, language="python")
