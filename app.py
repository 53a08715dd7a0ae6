"""What `streamlit run app.py` starts."""

import streamlit as st

from lrviz.ui.page import show_page
from lrviz.ui.server import ROUTES, lifespan

app = st.App(show_page, routes=ROUTES, lifespan=lifespan)
