"""What the dialogs share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import streamlit as st

from lrviz.model.errors import FieldError, InputError
from lrviz.model.workspace import Workspace
from lrviz.ui.session import Session
from lrviz.ui.wording import describe, plain


def close(session: Session) -> NoReturn:
    session.show_dialog(None)
    st.rerun()


def finish(session: Session, workspace: Workspace, selected: int | None = None) -> NoReturn:
    session.replace(workspace, selected)
    close(session)


@contextmanager
def showing_refusal(in_form_words: bool = True) -> Iterator[None]:
    """Shows bad input's message in place. The dialog stays open, with everything typed."""
    try:
        yield
    except InputError as error:
        if in_form_words and isinstance(error, FieldError):
            st.error(plain(describe(error.problems[0])))
        else:
            st.error("  \n".join(map(plain, str(error).splitlines())))
