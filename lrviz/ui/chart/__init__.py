"""The chart component and its handles."""
