"""The Compare tab for a log: did the run do what was planned?"""

from functools import partial

import numpy as np
import streamlit as st

from lrviz.model.names import short_names
from lrviz.model.quantities import format_number, plural
from lrviz.ui.chart.component import show_chart
from lrviz.ui.chart.log_figure import gap_figure
from lrviz.ui.forms.inputs import bind
from lrviz.ui.labels import plain
from lrviz.ui.state.log_diagnosis import Replay
from lrviz.ui.state.log_pairs import Match
from lrviz.ui.state.session import Session


def show_log_comparison(session: Session, plans: list[str], match: Match | None) -> None:
    name = session.timeline.name
    if not plans or session.selected not in session.shown:
        st.caption("Once a log and a plan are both drawn, their difference is shown here.")
        return
    chosen = match.plan.subject if match else session.compared.get(name)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        st.markdown("Held against", width="content", help="The plan that the verdict is about.")
        st.selectbox(
            "Plan",
            plans,
            format_func=short_names(plans, 48).__getitem__,
            label_visibility="collapsed",
            width=300,
            **bind(
                "plan", chosen if chosen in plans else plans[0], partial(session.compare_with, name)
            ),
        )
    if match:
        show_gaps(session, match)


def show_replay(replay: Replay | None) -> None:
    """Which slip reproduces a log that parts from its plan."""
    if replay is None:
        return
    slips = plural(len(replay.lines), "slip")
    with st.container(key="slip"):
        if replay.slip:
            label, explanation = plain(replay.slip.label), plain(replay.slip.explanation)
            st.markdown(
                f":orange[:material/troubleshoot:] **This slip reproduces the log: {label}.**  \n"
                f"{explanation}"
            )
        elif any(line.is_pending for line in replay.lines):
            st.caption(f"Replaying {slips} on the plan…")
        elif any(line.job.failure for line in replay.lines):
            st.caption("The slips could not all be replayed, since a worker failed.")
        else:
            tried = "; ".join(dict.fromkeys(each.label for each in replay.tried))
            st.markdown(
                ":gray[:material/troubleshoot:] None of the usual slips reproduces this log.",
                help=plain(f"Replayed on the plan: {tried}.") if tried else None,
            )


def show_gaps(session: Session, match: Match) -> None:
    following = match.following
    if not len(following.steps):
        return
    worst = int(np.argmax(np.abs(following.gaps)))
    share = format_number(100 * abs(float(following.gaps[worst])) / following.peak, 2)
    largest = (
        f"They are furthest apart at step {following.steps[worst]:,}, by {share}% of the peak."
    )
    with st.container(gap="xxsmall"):
        st.caption(
            f"{plain(match.log.name)} minus {plain(match.plan.subject)} in "
            f"{match.plan.library.label}. {largest * (following.first_step_apart is not None)} "
            "The dotted lines are at 1e-5 of the peak."
        )
        show_chart(gap_figure(session, match), "gaps", "The log's difference from its plan")
