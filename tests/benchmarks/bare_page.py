"""The baseline: one input, and st.plotly_chart of two NumPy curves of 2,000 points."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st

peak = float(st.text_input("Peak learning rate", "3e-4"))
steps = np.arange(2000)
curves = (peak * (1 + np.cos(np.pi * steps / 2000)) / 2, peak * (1 - steps / 2000))
st.plotly_chart(go.Figure([go.Scatter(x=steps, y=rates) for rates in curves]))
