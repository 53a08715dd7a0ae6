"""Inputs that are bound to a place in the session's draft, each with its message beside it."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import streamlit as st

from lrviz.model.errors import Path
from lrviz.model.quantities import format_amount, format_number
from lrviz.ui.session import Session
from lrviz.ui.wording import Field, describe, field_at, plain


def key_of(path: Path) -> str:
    return "-".join(map(str, path))


def bind(key: str, value: object, change: Callable[[Any], object]) -> dict[str, Any]:
    """Arguments that make a widget show `value` and report to `change`."""
    # Assigning an equal value would wipe what is being typed into it just now.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {"key": key, "on_change": lambda: change(st.session_state[key])}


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
    """Splits at commas, but not at one that can only be a thousands separator, as in 30,000."""
    return [item.strip() for item in re.split(r";|,(?!0\d\d\b)", text) if item.strip()] or None


def _field(path: Path) -> Field:
    field = field_at(path)
    assert field, f"no wording for {path}"
    return field


def text_input(
    session: Session,
    path: Path,
    *,
    label: str | None = None,
    placeholder: str | None = None,
    shown: str | None = None,
    change: Callable[[str], object] | None = None,
    parse: Callable[[str], object] = lambda text: text.strip() or None,
) -> None:
    field = _field(path)
    text = as_text(session.typed(path)) if shown is None else shown
    st.text_input(
        label or field.label,
        help=field.help,
        placeholder=field.placeholder if placeholder is None else placeholder,
        autocomplete="off",
        **bind(key_of(path), text, change or (lambda typed: session.set(path, parse(typed)))),
    )


def select(
    session: Session,
    path: Path,
    choices: Mapping[str, str],
    default: str = "",
    change: Callable[[str], object] | None = None,
) -> None:
    field = _field(path)
    value = session.typed(path) or default
    st.selectbox(
        field.label,
        list(choices),
        format_func=choices.__getitem__,
        help=field.help,
        **bind(key_of(path), value, change or (lambda chosen: session.set(path, chosen))),
    )


def checkbox(session: Session, path: Path, default: bool) -> None:
    field, typed = _field(path), session.typed(path)

    def change(is_on: bool) -> None:
        session.set(path, None if is_on == default else is_on)

    value = default if typed is None else typed
    st.checkbox(field.label, help=field.help, **bind(key_of(path), value, change))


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
