"""What `streamlit run app.py` starts."""

import gc

import streamlit as st

gc.disable()  # imports leave no garbage, and looking for it slows the start
from lrviz.ui.page import show_page  # noqa: E402
from lrviz.ui.server.app import ROUTES, lifespan  # noqa: E402

gc.enable()

app = st.App(show_page, routes=ROUTES, lifespan=lifespan)
