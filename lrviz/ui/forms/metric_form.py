"""The form for the metric that a scheduler watches: a preset, or pasted values."""

import streamlit as st

from lrviz.model.errors import Path
from lrviz.model.metric import PRESETS
from lrviz.model.native import scheduler_steps
from lrviz.model.quantities import plural
from lrviz.ui.forms.inputs import bind, key_of, select, show_problems
from lrviz.ui.forms.metric_table import Pasted, read_metric
from lrviz.ui.input_text import as_text
from lrviz.ui.labels import FIELDS, plain
from lrviz.ui.state.session import Session

_OWN = "own"
_LAST_PASTE = "last-metric"
_SET_ASIDE = "own-metrics"  # by schedule, while a preset is tried


def show_metric(session: Session, schedule: Path) -> None:
    """Draws the choice of a metric, and the box for pasted values."""
    path = (*schedule, "metric")
    typed = session.typed(path) or "plateau"
    is_preset = isinstance(typed, str) and typed in PRESETS

    def choose(choice: str) -> None:
        aside = st.session_state.setdefault(_SET_ASIDE, {})
        if not is_preset:
            aside[session.timeline.name] = typed
        own = aside.get(session.timeline.name, [1.0, 0.8, 0.7, 0.7])
        session.set(path, own if choice == _OWN else choice)

    def paste(text: str) -> None:
        pasted = read_metric(text, session.typed((*schedule, "args", "monitor")))
        st.session_state[_LAST_PASTE] = pasted
        session.set(path, pasted.values)

    choices, shown = PRESETS | {_OWN: "My own values"}, typed if is_preset else _OWN
    select(session, (*schedule, "preset"), choices, shown, choose, FIELDS["metric"])
    if warning := _endless_patience(session):
        st.warning(warning)
    if is_preset:
        return
    st.text_area(
        "Metric values",
        help="One for each step of the scheduler: a list, a table or the lines of a log.",
        **bind(key_of(path), as_text(typed), paste),
    )
    show_problems(session, path)
    if isinstance(typed, list) and (native := session.timeline.native):
        last: Pasted | None = st.session_state.get(_LAST_PASTE)
        column = last.column if last and last.values == typed else ""
        needed = scheduler_steps(session.timeline.run, native.step_every)
        st.caption(plain(_usage(len(typed), needed, native.step_every, column)))


def _endless_patience(session: Session) -> str | None:
    """A picked patience suits the run as it was then, or as it was assumed to be."""
    native, args = session.timeline.native, session.workspace.schedules[session.selected].args or {}
    patience = (args.get("scheduler_specific_kwargs") or args).get("patience")
    if not native or not isinstance(patience, int | float):
        return None
    if patience < (count := scheduler_steps(session.timeline.run, native.step_every)):
        return None
    return (
        f"The run steps the scheduler {plural(count, 'time')}, so with a patience of "
        f"{as_text(patience)} the rate never changes."
    )


def _usage(count: int, needed: int, step_every: str, column: str) -> str:
    read = f"Read {plural(count, 'value')}{f' from {column}' if column else ''}."
    if count < needed:
        return (
            f"{read} The run uses {needed:,}, one each {step_every}, "
            f"so the last stands in for the other {needed - count:,}."
        )
    which = "all" if count == needed else "the first"
    return f"{read} The run uses {which} {needed:,}, one each {step_every}."
