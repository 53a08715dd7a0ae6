"""Plotly figures as plain data, drawn from a `Chart` and its `Series`. No Streamlit."""
