"""Inputs that are bound to a place in the session's draft, each with its message beside it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from lrviz.model.errors import InputError, Path, quote
from lrviz.model.quantities import Length, format_amount, format_number
from lrviz.model.run import Run
from lrviz.ui.session import Session
from lrviz.ui.wording import Field, describe, explain, field_at, plain


def key_of(path: Path) -> str:
    return "-".join(map(str, path))


def bind(name: str, value: object, change: Callable[[Any], object]) -> dict[str, Any]:
    """Arguments that make a widget show `value` and report to `change`.

    A quick second click carries the values that the browser still shows. So that they do not count
    as edits, a widget whose value was changed for it is replaced by a new one.
    """
    generations = st.session_state.setdefault("generations", {})
    key = f"{name}-v{generations.setdefault(name, 0)}"
    if key in st.session_state and st.session_state[key] != value:
        generations[name] += 1
        key = f"{name}-v{generations[name]}"
    st.session_state.setdefault(key, value)

    def report() -> None:
        if (entered := st.session_state.get(key, value)) != value:
            change(entered)

    return {"key": key, "on_change": report}


def as_text(value: object) -> str:
    """A value of the draft, the way people type it."""
    if isinstance(value, list):
        return ", ".join(str(item) if isinstance(item, int) else as_text(item) for item in value)
    if isinstance(value, int):
        return format_amount(value) if value >= 10**9 else f"{value:,}"
    if isinstance(value, float):
        return format_number(value)
    return "" if value is None else str(value)


def split_list(text: str) -> list[str] | None:
    """Splits at commas, but not at thousands separators, as in "2,500, 5,000" or "30,000"."""
    is_one_number = re.fullmatch(r"\d{1,2}(,\d{3})+|\d{3},0\d\d", text.strip())
    has_spacing = re.search(r",\s|;", text)
    separator = r";|,(?!\d{3}\b)" if is_one_number or has_spacing else ","
    return [item.strip() for item in re.split(separator, text) if item.strip()] or None


def steps_in(label: str, text: str, run: Run) -> int:
    """A typed length in steps. A refusal names the input by its label."""
    try:
        return run.to_steps(Length.parse(text))
    except ValueError as reason:
        raise InputError(f"{label} is {quote(text)}, but {reason}") from None


def _field(path: Path, given: Field | None) -> Field:
    field = given or field_at(path)
    assert field, f"no wording for {path}"
    return field


def text_input(
    session: Session,
    path: Path,
    *,
    field: Field | None = None,
    label: str | None = None,
    placeholder: str | None = None,
    shown: str | None = None,
    change: Callable[[str], object] | None = None,
    parse: Callable[[str], object] = lambda text: text.strip() or None,
) -> None:
    field = _field(path, field)
    text = as_text(session.typed(path)) if shown is None else shown
    st.text_input(
        label or field.label,
        help=field.help or None,
        placeholder=field.placeholder if placeholder is None else placeholder,
        autocomplete="off",
        **bind(key_of(path), text, change or (lambda typed: session.set(path, parse(typed)))),
    )


def select(
    session: Session,
    path: Path,
    choices: dict[str, str],
    default: str = "",
    change: Callable[[str], object] | None = None,
    field: Field | None = None,
) -> None:
    field = _field(path, field)
    value = session.typed(path) or default
    st.selectbox(
        field.label,
        list(dict.fromkeys([*choices, value])),
        format_func=lambda choice: choices.get(choice, choice),
        help=field.help or None,
        **bind(key_of(path), value, change or (lambda chosen: session.set(path, chosen))),
    )


def checkbox(session: Session, path: Path, default: bool, field: Field | None = None) -> None:
    field, typed = _field(path, field), session.typed(path)

    def change(is_on: bool) -> None:
        session.set(path, None if is_on == default else is_on)

    value = default if typed is None else typed
    st.checkbox(field.label, help=field.help or None, **bind(key_of(path), value, change))


def show_problems(session: Session, *paths: Path, exact: bool = False) -> None:
    """The messages for these fields and, unless `exact`, for what is inside them."""
    for problem in session.problems:
        if any(problem.path[: None if exact else len(path)] == path for path in paths):
            st.error(plain(describe(problem)))


def text_row(session: Session, base: Path, *keys: str, **placeholders: str) -> None:
    """Inputs side by side, with their messages below."""
    for key, column in zip(keys, st.columns(len(keys), gap="xsmall"), strict=True):
        with column:
            text_input(session, (*base, key), placeholder=placeholders.get(key))
    show_problems(session, *((*base, key) for key in keys))


@contextmanager
def showing_refusal(in_form_words: bool = True) -> Iterator[None]:
    """Shows bad input's message in place. Everything that was typed stays."""
    try:
        yield
    except InputError as error:
        st.error(explain(error, of_file=not in_form_words))
