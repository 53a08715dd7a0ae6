"""The tabs under the chart."""

import numpy as np
import streamlit as st

from lrviz.backends import BACKENDS
from lrviz.formats.python_code import with_values
from lrviz.model.curve import Curve
from lrviz.model.errors import quote
from lrviz.model.quantities import Length, format_number
from lrviz.model.timeline import Timeline
from lrviz.ui.chart import show_chart
from lrviz.ui.figure import difference_figure
from lrviz.ui.session import Session
from lrviz.ui.tracing import Line, derived, pairs_in
from lrviz.ui.wording import plain

_STATISTICS = ("First", "Peak", "Last", "Mean", "Sum")


def show_tabs(session: Session, lines: list[Line]) -> None:
    compare, values = st.tabs(["Compare", "Values"], key="tab", on_change="rerun")
    if values.open:
        with values:
            _show_values(session, lines)
    else:
        with compare:
            _show_comparison(session, lines)


def _show_comparison(session: Session, lines: list[Line]) -> None:
    timeline = session.timeline
    backends = [backend for backend in BACKENDS.values() if backend.name in session.view.backends]
    for backend, column in zip(backends, st.columns(len(backends) or 1), strict=False):
        with column.container(gap="xxsmall"):
            st.caption(plain(f"{timeline.name} in {backend.label_with_version}"))
            st.code(with_values(backend.plan(timeline, 1.0)), wrap_lines=True)
    for note in timeline.optimizer.differences:
        st.info(f"The same rates move the weights differently here: {plain(note)}")
    if pairs := [pair for pair in pairs_in(lines) if pair.other.index == session.selected]:
        with st.container(gap="xxsmall"):
            st.caption(
                "The difference at each step. The curves agree while it stays between the dotted "
                "lines, at 1e-5 of the peak."
            )
            show_chart(difference_figure(session, pairs), "difference", "The backends' difference")


def _show_values(session: Session, lines: list[Line]) -> None:
    marked = "" if session.marked_step is None else str(session.marked_step)
    typed = st.text_input(
        "Rate at step",
        key="rate-at-step",
        help="A step, counted from 0. A length such as 50% or 2 epochs works too.",
        placeholder=marked or "such as 500",
        width=220,
        autocomplete="off",
        persist_state="session",
    ).strip()
    try:
        at = Length.parse(typed or marked) if typed or marked else None
    except ValueError as reason:
        st.error(plain(f"The step is {quote(typed)}, but {reason}"))
        at = None
    has_branches = any(line.timeline.trunk for line in lines)
    rows = []
    for line in lines:
        row = {"Schedule": plain(line.subject), "Backend": line.backend.label}
        row["Steps"] = f"{line.timeline.total:,}"
        if has_branches:
            extra = line.timeline.total - line.timeline.branch_step
            row["Extra steps"] = f"{extra:,}" if line.timeline.trunk else ""
        figures = _statistics(line.curve) if line.curve else ["…"] * len(_STATISTICS)
        row |= dict(zip(_STATISTICS, figures, strict=True))
        if at:
            row[f"At {plain(typed or marked)}"] = _rate_at(at, line.timeline, line.curve)
        rows.append(row)
    if rows:
        st.table(rows, border="horizontal", hide_index=True, alt="Each curve's key rates")
    if any(x.curve and x.curve.lr[:1].any() and not x.timeline.rate(0) for x in lines):
        st.caption("torch's LinearLR refuses to start at 0, so it starts at 1e-8 of the peak.")


def _statistics(curve: Curve) -> list[str]:
    def compute() -> list[str]:
        lr = curve.lr if len(curve.lr) else np.array([np.nan])
        return [format_number(float(x), 5) for x in (lr[0], lr.max(), lr[-1], lr.mean(), lr.sum())]

    return derived(curve, "statistics", compute)


def _rate_at(at: Length, timeline: Timeline, curve: Curve | None) -> str:
    try:
        step = timeline.run.to_steps(at)
    except ValueError:
        return "past the end" if at.unit in ("steps", "%") else f"its run counts no {at.unit}"
    if curve is None:
        return "…"
    if step >= len(curve.lr):
        return f"its last step is {len(curve.lr) - 1:,}"
    rate = float(curve.lr[step])
    # A float32 is exact in fewer digits than its float64 copy prints with.
    shortest = float(str(np.float32(rate))) if float(np.float32(rate)) == rate else rate
    return format_number(shortest, 12) + ("" if at.unit == "steps" else f" (step {step:,})")
