"""What the dialogs share."""

from typing import NoReturn

import streamlit as st

from lrviz.model.workspace import Workspace
from lrviz.ui.state.session import Session


def close(session: Session) -> NoReturn:
    """Closes the dialog."""
    session.show_dialog(None)
    st.rerun()


def finish(session: Session, workspace: Workspace, selected: int | None = None) -> NoReturn:
    """Takes a changed workspace, and closes the dialog."""
    session.replace(workspace, selected)
    close(session)
