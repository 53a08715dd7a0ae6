"""The dialog that starts a cooldown or a continuation from a step of the selected schedule."""

import streamlit as st

from lrviz.analysis import edits
from lrviz.model.errors import InputError, quote
from lrviz.model.fields import Data
from lrviz.model.timeline import Timeline
from lrviz.ui.forms.inputs import radio, showing_refusal
from lrviz.ui.input_text import steps_in
from lrviz.ui.labels import plain
from lrviz.ui.state.session import Session

_KINDS = {
    "cooldown": "Cooldown: from the parent's rate down to 0",
    "continuation": "Continuation: hold that rate, and cool down over the last fifth",
}


def show(session: Session) -> None:
    """Draws the Branch here dialog."""
    parent = session.timeline
    marked = round(0.6 * parent.total) if session.marked_step is None else session.marked_step
    name = plain(session.label(parent.name))
    st.caption(f"A new schedule that equals {name} up to a step, then has its own phases.")
    kind = radio("Kind", _KINDS, help="You can change its phases later.")
    left, right = st.columns(2)
    at = left.text_input(
        "Branch at",
        f"{marked:,}",
        placeholder=f"{marked:,}",
        help="A step of the parent. 80% or 2 epochs is turned into one.",
    )
    usual = f"{max(1, parent.total // 10 if kind == 'cooldown' else parent.total):,}"
    typed = right.text_input(
        "Extra steps",
        key="extra-steps",
        placeholder=usual,
        help="How long it trains after leaving the parent: 1000, 10% or 1B tokens.",
    )
    if st.button("Add branch", type="primary"):
        with showing_refusal():
            branch = new_branch(parent, kind, at.strip() or str(marked), typed.strip() or usual)
            session.replace(edits.added(session.workspace, branch), selected=-1)


def new_branch(parent: Timeline, kind: str, at: str, extra: str) -> Data:
    """The data of a cooldown or a continuation, from its step and its length as typed."""
    step, steps = steps_in("Branch at", at, parent.run), steps_in("Extra steps", extra, parent.run)
    if steps < 1:
        raise InputError(f"Extra steps is {quote(extra)}, but it must be one step or more.")
    phases: list[Data] = [{"shape": "one_minus_sqrt"}]
    if kind == "continuation":
        phases = [{"shape": "constant"}, {"shape": "one_minus_sqrt", "length": steps // 5}]
    return {
        "name": f"{kind} at {step}",
        "from": {"schedule": parent.name, "at": step},
        "run": {"steps": step + steps},
        "phases": phases,
    }
