"""The Share dialog: the link, and the workspace file."""

from urllib.parse import urlsplit

import streamlit as st

from lrviz.formats import link
from lrviz.ui.labels import LAST_VALID
from lrviz.ui.state.address import offer_file
from lrviz.ui.state.session import Session


def show(session: Session) -> None:
    """Draws the Share dialog."""
    if session.problems:
        st.warning(LAST_VALID)
    if token := link.fitting_token(session.saved()):
        st.caption("This link holds the whole workspace, as does the address bar.")
        page = urlsplit(st.context.url or "")
        url = page._replace(path=page.path or "/", query=f"{link.PARAMETER}={token}").geturl()
        st.code(url, language=None)
    else:
        st.warning("This workspace is too large for a link. Share the file instead.")
    offer_file(session, "Download the workspace file", "secondary" if token else "primary")
