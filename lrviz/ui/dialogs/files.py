"""The dialogs that take a workspace in and give it out."""

from urllib.parse import urlsplit

import streamlit as st

from lrviz import formats
from lrviz.analysis.edits import merged
from lrviz.formats import link, workspace_file
from lrviz.model.errors import InputError
from lrviz.ui.address import token_for
from lrviz.ui.dialogs.common import close, finish, showing_refusal
from lrviz.ui.session import Session
from lrviz.ui.wording import LAST_VALID


def show_share(session: Session) -> None:
    if session.problems:
        st.warning(LAST_VALID)
    if token := token_for(session):
        st.caption("This link holds the whole workspace, as does the address bar.")
        page = urlsplit(st.context.url or "")
        url = page._replace(path=page.path or "/", query=f"{link.PARAMETER}={token}").geturl()
        st.code(url, language=None)
    else:
        st.warning("This workspace is too large for a link. Share the file instead.")
    st.download_button(
        "Download the workspace file",
        workspace_file.to_yaml(session.saved()),
        file_name="workspace.yaml",
        mime="text/plain",
        icon=":material/download:",
        on_click="ignore",
    )


def show_open(session: Session) -> None:
    files = st.file_uploader(
        "Workspace files", accept_multiple_files=True, help="YAML or JSON, as Share saves it."
    )
    text = st.text_area(
        "Or paste one", height=140, help="A workspace as YAML or JSON, or a share link."
    )
    with st.container(horizontal=True):
        replaces = st.button("Open", type="primary", help="Undo brings this workspace back.")
        adds = st.button("Add to this workspace", disabled=bool(session.problems))
    if not (replaces or adds):
        return
    with showing_refusal(in_form_words=False):
        workspaces = [formats.read_named(file.name, file.getvalue) for file in files]
        workspaces += [formats.read(text)] if text.strip() else []
        if not workspaces:
            raise InputError("Choose a file, or paste a workspace.")
        if adds:
            finish(session, merged([session.workspace, *workspaces]), selected=-1)
        session.open(merged(workspaces))
        close(session)
