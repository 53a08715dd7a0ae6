"""The form for a schedule's phases."""

from functools import partial

import streamlit as st

from lrviz.figures.style import SHAPES
from lrviz.model.errors import Path
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_PHASES
from lrviz.model.schedule import SHAPE_KEYS
from lrviz.ui.forms.inputs import key_of, quiet_button, select, show_problems, text_row
from lrviz.ui.state.draft import is_zero, switch, value_at
from lrviz.ui.state.session import Session

# What a shape needs before it can be drawn.
_OPENING_VALUES: dict[str, Data] = {
    "steps": {"milestones": ["30%", "60%", "90%"]},
    "restarts": {"period": "20%"},
}
_MOVES = {"Move up": -1, "Move down": 1}


def show_phases(session: Session, schedule: Path) -> None:
    """Draws a form for each phase."""
    path = (*schedule, "phases")
    phases = session.typed(path) or []
    with st.container(horizontal=True, vertical_alignment="center"):
        st.subheader("Phases", anchor=False)
        add = partial(session.append, path, new_phase)
        quiet_button("Add phase", "add", add, disabled=len(phases) >= MAX_PHASES)
    for index in range(len(phases)):
        with st.container(border=True, gap="xsmall", key=f"phase-{index}"):
            _show_phase(session, schedule, index, len(phases))
    if not phases:
        st.caption("With no phases, the rate holds.")


def new_phase(phases: list[Data]) -> Data:
    """The data of a phase to add after these."""
    has_open_phase = any(phase.get("length") is None for phase in phases)
    return {"shape": "linear", "length": "20%"} if has_open_phase else {"shape": "linear"}


def _show_phase(session: Session, schedule: Path, index: int, count: int) -> None:
    path = (*schedule, "phases", index)
    shape = session.typed((*path, "shape"))

    def change_shape(new: str) -> None:
        session.edit(lambda draft: reshape(draft, schedule, index, new))

    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", wrap=False):
        select(session, (*path, "shape"), SHAPES, change=change_shape)
        key = key_of((*path, "menu"))
        st.menu_button(
            f"Phase {index + 1}",
            [*(move for move, by in _MOVES.items() if 0 <= index + by < count), "Remove"],
            key=key,
            on_click=lambda: session.edit(lambda d: arrange(d, path, st.session_state[key])),
        )
    show_problems(session, (*path, "shape"))

    keys = ["length", *SHAPE_KEYS[shape]]
    if shape == "steps":
        text_row(session, path, "milestones")
        keys.remove("milestones")
    placeholders = {"to": "unchanged"} if shape == "constant" else {}
    for start in range(0, len(keys), 2):
        text_row(session, path, *keys[start : start + 2], **placeholders)
    has_room = any(phase.phase_index == index for phase in session.timeline.phases)
    if not has_room and not session.problems:
        st.caption(":orange[The run has no room for this phase, so it is left out.]")


def reshape(draft: Data, schedule: Path, index: int, shape: str) -> None:
    """Changes a phase's shape, and gives it what the new shape needs."""

    def needs(phase: Data) -> Data:
        if shape == "exponential" and is_zero(phase.get("to")):
            return {"to": "1%"}
        opening = _OPENING_VALUES.get(shape, {})
        if shape == "inverse_sqrt" and is_zero(value_at(draft, (*schedule, "warmup", "length"))):
            opening = {"timescale": "5%"}
        return {key: value for key, value in opening.items() if key not in phase}

    if value_at(draft, (*schedule, "phases", index)) is not None:
        switch(draft, (*schedule, "phases", index, "shape"), shape, _meanings, needs)


def _meanings(shape: str) -> dict[str, str]:
    # A constant phase's `to` is a jump, which is not what a decay's end rate meant.
    return {"to": "level"} if shape == "constant" else {key: key for key in SHAPE_KEYS[shape]}


def arrange(draft: Data, path: Path, action: str) -> None:
    """Moves a phase up or down, or removes it."""
    phases, index = value_at(draft, path[:-1]), int(path[-1])
    if index < len(phases):
        phase = phases.pop(index)
        if action in _MOVES:
            phases.insert(index + _MOVES[action], phase)
