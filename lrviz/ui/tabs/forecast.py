"""The Forecast tab: the loss that each schedule leads to, a ranking, and a suggested decay."""

import streamlit as st

from lrviz.analysis import edits
from lrviz.analysis.forecast import ranks, rates_of
from lrviz.analysis.forecast.calibrating import Calibration
from lrviz.analysis.forecast.suggesting import suggest
from lrviz.model.errors import listed
from lrviz.model.law import AUTHORS, OWN, PAPER, PUBLISHED, Law
from lrviz.model.quantities import format_number
from lrviz.ui.axis import COLOURS
from lrviz.ui.chart import show_chart
from lrviz.ui.forecasting import Entry, chosen_law, entries_for, fit_figure, forecast_figure
from lrviz.ui.inputs import showing_refusal
from lrviz.ui.session import Session
from lrviz.ui.tracing import Line
from lrviz.ui.wording import plain


def show_forecast(session: Session, lines: list[Line]) -> None:
    name, law = chosen_law(session)
    entries, refusals = entries_for(session, lines, law)
    own = next((each for each in entries if each.index == session.selected), None)
    with st.container(horizontal=True, vertical_alignment="center"):
        _choose_law(session, name)
        st.button(
            "Calibrate…",
            size="small",
            help="Fit the law to the loss in logs of your own runs.",
            disabled=bool(session.problems),
            on_click=session.show_dialog,
            args=("calibrate",),
        )
        is_asked = st.button(
            "Suggest a decay",
            size="small",
            help="Add the decay with the lowest forecast, for the selected run, peak and warmup.",
            disabled=own is None or bool(session.problems),
        )
        goes_lower = law.seen.lowest_rate > 0 and st.checkbox(
            f"Let it end under {format_number(law.seen.lowest_rate, 3)}",
            key="suggests_lower",
            help="The law was not fitted on lower rates, so its forecast there is extrapolation.",
        )
    st.caption(
        "An estimate from a model of language-model pretraining, the multi-power law of "
        f"[{AUTHORS}]({PAPER}). It knows nothing of divergence, so it cannot choose a peak."
    )
    with st.container(gap="xsmall"):
        if is_asked and own:
            with showing_refusal(in_form_words=False):
                _add_suggestion(session, own, law, not goes_lower)
        _show_gain(session, entries, law)
        for refusal in refusals:
            st.warning(plain(refusal))
    if entries:
        chart, ranking = st.columns([5, 3], gap="medium")
        with chart:
            show_chart(forecast_figure(session, entries), "forecast", "The predicted loss.")
        with ranking, st.container(key="ranking", gap="xsmall"):
            _show_ranking(entries, law)
    if len(entries) + len(refusals) < len(session.shown):
        st.caption("A schedule gets its forecast once it is fully traced.")
    if name == OWN:
        _show_calibration(session, law)


def _choose_law(session: Session, name: str) -> None:
    st.session_state.law = name
    st.segmented_control(
        "Law",
        [*PUBLISHED, *[OWN] * (session.workspace.law is not None)],
        format_func=lambda each: "Your law" if each == OWN else f"{each} law",
        key="law",
        required=True,
        size="small",
        label_visibility="collapsed",
        help="The size of the language models that the law was fitted on.",
        on_change=lambda: session.change_view(law=st.session_state.law),
    )


def _add_suggestion(session: Session, entry: Entry, law: Law, stays_in_range: bool) -> None:
    name, bar = entry.timeline.name, st.progress(0.0)
    try:
        found = suggest(
            session.workspace,
            name,
            rates_of(entry.curve, name),
            law,
            stays_in_range,
            lambda share: bar.progress(share, "Searching shapes, lengths and floors…"),
        )
    finally:
        bar.empty()
    session.replace(edits.added(session.workspace, found.schedule), selected=-1)
    st.session_state.suggested = session.timeline.name, name
    st.rerun()


def _show_gain(session: Session, entries: list[Entry], law: Law) -> None:
    """From the traced curves, so that it follows edits to either."""
    finals = {each.timeline.name: float(each.forecast.loss[-1]) for each in entries}
    new, old = st.session_state.get("suggested", ("", ""))
    if new != session.timeline.name or not {new, old} <= finals.keys():
        return
    gain = finals[old] - finals[new]
    if abs(gain) < law.error:
        outcome = f"ties with {plain(old)}: the difference, {abs(gain):.4f}, is within the error"
    else:
        outcome = f"ends {abs(gain):.4f} {'below' if gain > 0 else 'above'} {plain(old)}"
    st.markdown(f":material/lightbulb: By this law, **{plain(new)}** {outcome}.")


def _show_ranking(entries: list[Entry], law: Law) -> None:
    finals = [float(each.forecast.loss[-1]) for each in entries]
    places, rows, notes = ranks(finals, law.error), [], []
    for final, place, entry in sorted(
        zip(finals, places, entries, strict=True), key=lambda r: r[0]
    ):
        name, beyond = plain(entry.timeline.name), entry.forecast.extrapolations
        rank = f"{place}, tie" if places.count(place) > 1 else place
        behind = f" :gray[+{final - min(finals):.4f}]" * (place > 1)
        dot = f':color[●]{{foreground="{COLOURS[entry.index]}"}}'
        rows.append(f"| {rank} | {dot} {name} | {final:.4f}{behind} |")
        if beyond:
            reasons = listed((each.reason for each in beyond), "and")
            notes.append(
                f"{name} is extrapolated, and dotted, from step {beyond[0].step:,}: {reasons}."
            )
    st.markdown("\n".join(["| Rank | Schedule | Final loss |", "|---|---|---|", *rows]))
    if len({each.timeline.run.samples_per_step for each in entries}) > 1:
        notes.append("Their batch sizes differ, which the law does not see.")
    error = f"Differences under the law's error, {law.error:.2g}, are ties."
    st.caption("  \n".join([error, *notes]))


def _show_calibration(session: Session, law: Law) -> None:
    """A file's `meta` is free, so only what has the expected form is shown."""
    meta = law.meta or {}
    doubts, runs = (x if isinstance(x := meta.get(k), list) else [] for k in ("doubts", "runs"))
    for doubt in doubts[:3]:
        st.warning(plain(str(doubt)[:300]))
    fresh: tuple[Calibration, list[str]] | None = st.session_state.get("calibration")
    fresh = fresh if fresh and fresh[0].law == law else None
    with st.expander("How your law fits its runs", expanded=fresh is not None):
        if fresh:
            show_chart(fit_figure(session, fresh[0]), "fit", "The measured and the fitted loss.")
        rows = [
            f"| {plain(str(run.get('name'))[:100])} | {_error(run.get('error'))} "
            f"| {_error(run.get('left_out_error'))} |"
            for run in runs[:50]
            if isinstance(run, dict)
        ]
        st.markdown("\n".join(["| Run | Mean error | When left out |", "|---|---|---|", *rows]))
        if fresh:
            st.caption("  \n".join(map(plain, fresh[1])))


def _error(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else "unknown"
