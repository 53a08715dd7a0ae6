"""The dialogs that take a workspace in and give it out."""

from urllib.parse import urlsplit

import streamlit as st

from lrviz import formats
from lrviz.analysis.edits import merged
from lrviz.formats import link, workspace_file
from lrviz.model.errors import InputError
from lrviz.model.run import Run
from lrviz.ui.dialogs.common import close, finish
from lrviz.ui.inputs import showing_refusal
from lrviz.ui.run_form import parse_run_length
from lrviz.ui.session import Session
from lrviz.ui.wording import LAST_VALID


def show_share(session: Session) -> None:
    if session.problems:
        st.warning(LAST_VALID)
    if token := link.fitting_token(session.saved()):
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
        "Workspaces or trainer configs",
        accept_multiple_files=True,
        help="As Share saves it, or of SageMakerCV, ModelScope, AWS, pyannote or Graphcore.",
    )
    text = st.text_area(
        "Or paste one", height=140, help="The text of such a file, or a share link."
    )
    with st.expander("Set the run", type="compact"):
        left, right = st.columns(2)
        length = left.text_input(
            "Length of the run", help="For a config that does not say: 10000, or 3 epochs."
        )
        epoch = right.text_input("Steps in an epoch", help="For a config that counts in epochs.")
    with st.container(horizontal=True):
        replaces = st.button("Open", type="primary", help="Undo brings this workspace back.")
        adds = st.button("Add to this workspace", disabled=bool(session.problems))
    if not (replaces or adds):
        return
    with showing_refusal(in_form_words=False):
        run = Run.from_data(
            parse_run_length(length) | ({"steps_per_epoch": epoch} if epoch else {})
        )
        workspaces = [formats.read(file.getvalue(), run) for file in files]
        workspaces += [formats.read(text, run)] if text.strip() else []
        if not workspaces:
            raise InputError("Choose a file, or paste a workspace.")
        if adds:
            finish(session, merged([session.workspace, *workspaces]), selected=-1)
        session.open(merged(workspaces))
        close(session)
