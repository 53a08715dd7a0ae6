"""Reruns that the page starts itself, when a trace has news."""

import re
from typing import NoReturn

import streamlit as st

_BOUND_INPUT = re.compile(r".+-v\d+")  # the keys that inputs.bind makes


def redraw() -> NoReturn:
    """Runs the page again, though the visitor has done nothing."""
    st.session_state.is_redrawn = True
    st.rerun()


def resend_new_inputs() -> None:
    """Sends the inputs' values again after a redraw. Call it before any input is made.

    Streamlit sends an input's value only in the run that sets it. A redraw may reach the browser
    before that input is on screen, which would then come up empty and report that as an edit.
    """
    state = st.session_state
    keys = {key for key in state if _BOUND_INPUT.fullmatch(str(key))}
    if state.pop("is_redrawn", False):
        for key in keys - state.inputs_on_screen:
            state[key] = state[key]
    else:
        state.inputs_on_screen = keys
