"""What the dialogs share."""

from typing import NoReturn

import streamlit as st

from lrviz.model.workspace import Workspace
from lrviz.ui.state.session import Session


def close(session: Session) -> NoReturn:
    session.show_dialog(None)
    st.rerun()


def finish(session: Session, workspace: Workspace, selected: int | None = None) -> NoReturn:
    session.replace(workspace, selected)
    close(session)
