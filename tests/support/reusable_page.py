"""app.py's page, and an address that ends a visit, so that the next one needs no page load."""

import streamlit as st

from lrviz.engine.pool import shared_pool
from lrviz.ui.page import show_page
from lrviz.ui.server.app import ROUTES, lifespan


def show_page_or_forget_the_visitor():
    if "leave" not in st.query_params:
        show_page()
        return
    if "session" in st.session_state:
        shared_pool().release(st.session_state.session)
    st.session_state.clear()
    st.text("The visitor has left.")


app = st.App(show_page_or_forget_the_visitor, routes=ROUTES, lifespan=lifespan)
