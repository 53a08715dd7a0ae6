"""The Forecast tab: the loss that each schedule leads to, a ranking, and a suggested decay."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import streamlit as st

from lrviz.analysis.forecast import doubts_on, is_tested, rates_of
from lrviz.analysis.forecast.calibration import Calibration
from lrviz.analysis.forecast.ranks import Standing, standings, why_not_final
from lrviz.analysis.forecast.suggestion import suggest, with_suggestion
from lrviz.figures.details import calibration_figure, forecast_figure
from lrviz.figures.style import COLOURS
from lrviz.model.curve import Curve
from lrviz.model.errors import listed
from lrviz.model.law import AUTHORS, OWN, PAPER, PUBLISHED, Law
from lrviz.model.quantities import format_number
from lrviz.ui.chart.component import show_chart
from lrviz.ui.forms.inputs import bind, button, if_valid, progress_bar, segments, showing_refusal
from lrviz.ui.labels import explain, plain
from lrviz.ui.state.forecasts import Entry, chosen_law, entries_for
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line


def show_forecast(session: Session, lines: list[Line]) -> None:
    """Draws the Forecast tab."""
    name, law = chosen_law(session)
    entries, refusals = entries_for(session, lines, law)
    own = next((each for each in entries if each.index == session.selected), None)
    with st.container(horizontal=True, vertical_alignment="center"):
        laws = {each: f"{each} law" for each in PUBLISHED}
        laws |= {OWN: "Your law"} if session.workspace.law else {}
        about = "The size of the language models that the law was fitted on."
        bound = bind("law", name, lambda law: session.change_view(law=law))
        segments("Law", laws, size="small", label_visibility="collapsed", help=about, **bound)
        calibrate = partial(session.show_dialog, "calibrate")
        about = "Fit the law to the loss in logs of your own runs."
        button("Calibrate…", act=calibrate, **if_valid(session, about))
        about = "Add the decay with the lowest forecast, for the selected run, peak and warmup."
        is_ready = own and own.curve and not session.problems
        is_asked = button("Suggest a decay", help=about, disabled=not is_ready)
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
        if is_asked and own and own.curve:
            with showing_refusal(in_form_words=False):
                _add_suggestion(session, own.curve, law, not goes_lower)
        _show_gain(session, entries, law)
        for refusal in refusals.values():
            st.warning(explain(refusal))
        _show_missing(session, lines, {*refusals, *(each.index for each in entries)})
    if entries:
        chart, ranking = st.columns([5, 3], gap="medium")
        with chart:
            forecasts = {each.index: each.forecast for each in entries}
            show_chart(forecast_figure(session.chart, forecasts), "forecast", "The predicted loss.")
        with ranking, st.container(key="ranking", gap="xsmall"):
            _show_ranking(session, entries, law)
    if name == OWN:
        _show_calibration(session, law)


def _show_missing(session: Session, lines: list[Line], settled: set[int]) -> None:
    missing = {index: each.name for index, each in session.shown.items() if index not in settled}
    if missing:
        whole = {line.index for line in lines if line.group is None and not line.is_sampled}
        advice = "A schedule gets its forecast once it is fully traced."
        if {line.index for line in lines if line.is_sampled} & missing.keys() - whole:
            advice = "These runs are too long to hold at once. Select a schedule to forecast it."
        names = listed(map(session.label, missing.values()), "and")
        st.caption(plain(f"Not forecast yet: {names}. {advice}"))


def _add_suggestion(session: Session, curve: Curve, law: Law, stays_in_range: bool) -> None:
    name = session.timeline.name
    with progress_bar("Searching shapes, lengths and floors…") as progress:
        rates = rates_of(curve, name)
        found = suggest(session.workspace, name, rates, law, stays_in_range, progress)
    workspace, new = with_suggestion(session.workspace, found.schedule)
    is_new, place = new not in session.workspace.timelines, list(workspace.timelines).index(new)
    if workspace is session.workspace:
        session.select(place)
    else:
        session.replace(workspace, place)
    st.session_state.suggested = new, name, None if is_new else workspace
    st.rerun()


def _show_gain(session: Session, entries: list[Entry], law: Law) -> None:
    """From the traced curves, so that it follows edits to either."""
    new, old, found_in = st.session_state.get("suggested", ("", "", None))
    if new != session.timeline.name:
        return
    if found_in is session.workspace:
        st.markdown(
            f":material/lightbulb: **{plain(new)}** is already the best decay that the search "
            "finds, so nothing was added."
        )
    pair = [each for name in (new, old) for each in entries if each.timeline.name == name]
    if new == old or len(pair) < 2 or len(_standings(pair, law)) > 1:
        return
    gain = float(pair[1].forecast.loss[-1] - pair[0].forecast.loss[-1])
    if abs(gain) < law.error:
        outcome = f"ties with {plain(old)}: the difference, {abs(gain):.4f}, is within the error"
    else:
        outcome = f"ends {abs(gain):.4f} {'below' if gain > 0 else 'above'} {plain(old)}"
    st.markdown(f":material/lightbulb: By this law, **{plain(new)}** {outcome}.")


def _standings(entries: list[Entry], law: Law) -> list[list[Standing]]:
    return standings([(each.timeline, each.forecast) for each in entries], law.error)


def _show_ranking(session: Session, entries: list[Entry], law: Law) -> None:
    groups = _standings(entries, law)
    notes = [f"Differences under the law's error, {law.error:.2g}, are ties."]
    if not is_tested(law):
        notes = [f"The law's error is unknown. Differences under {law.error:.2g} count as ties."]
    if len(groups) > 1:
        notes.append(
            "A rank counts among finished runs of one length, since a longer run ends lower."
        )
    is_even = len(groups) == 1 and not any(why_not_final(x.timeline, x.forecast) for x in entries)
    columns = ["Rank", "Schedule", *(["Final loss"] if is_even else ["Steps", "Last loss"])]
    rows = [columns, ["---"] * len(columns)]
    for standing in chain.from_iterable(groups):
        entry = entries[standing.index]
        name = plain(session.label(entry.timeline.name))
        rank = f"{standing.rank}{', tie' * standing.is_tied}" if standing.rank else ":gray[none]"
        dot = f':color[●]{{foreground="{COLOURS[entry.index]}"}}'
        steps = [] if is_even else [f"{standing.steps:,}"]
        behind = f" :gray[+{standing.behind:.4f}]" * ((standing.rank or 1) > 1)
        rows.append([rank, f"{dot} {name}", *steps, f"{standing.loss:.4f}{behind}"])
        notes += _notes_on(entry, name)
    if all(len(group) == 1 for group in groups):
        rows = [row[1:] for row in rows]  # none has a rank
    st.markdown("\n".join(f"| {' | '.join(row)} |" for row in rows))
    if len({each.timeline.run.samples_per_step for each in entries}) > 1:
        notes.append("Their batch sizes differ, which the law does not see.")
    st.caption("  \n".join(notes))


def _notes_on(entry: Entry, name: str) -> Iterator[str]:
    beyond = entry.forecast.extrapolations
    if why := why_not_final(entry.timeline, entry.forecast):
        yield f"{name}: {why}"
    if beyond:
        reasons = listed((each.reason for each in beyond), "and")
        yield f"{name} is extrapolated, and dotted, from step {beyond[0].step:,}: {reasons}."


def _show_calibration(session: Session, law: Law) -> None:
    """A file's `meta` is free, so only what has the expected form is shown."""
    runs = (law.meta or {}).get("runs")
    for doubt in doubts_on(law):
        st.warning(plain(doubt))
    fresh: tuple[Calibration, list[str]] | None = st.session_state.get("calibration")
    fresh = fresh if fresh and fresh[0].law == law else None
    with st.expander("How your law fits its runs", expanded=fresh is not None):
        if fresh:
            figure = calibration_figure(session.chart, fresh[0])
            show_chart(figure, "fit", "The measured and the fitted loss.")
        rows = [
            f"| {plain(str(run.get('name'))[:100])} | {_error(run.get('error'))} "
            f"| {_error(run.get('left_out_error'))} |"
            for run in (runs[:50] if isinstance(runs, list) else ())
            if isinstance(run, dict)
        ]
        st.markdown("\n".join(["| Run | Mean error | When left out |", "|---|---|---|", *rows]))
        if fresh:
            st.caption("  \n".join(map(plain, fresh[1])))


def _error(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else "unknown"
