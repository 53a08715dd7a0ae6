"""The line under the chart: the backends agree, or what is wrong, or what is still to come."""

import streamlit as st

from lrviz.model.errors import InputError, listed
from lrviz.model.quantities import plural
from lrviz.ui.matching import Match, logs_in, take_suggestion
from lrviz.ui.progress import show_progress
from lrviz.ui.session import Session
from lrviz.ui.tracing import Line, pairs_in, try_again, versions_of
from lrviz.ui.wording import describe, plain

_NO_PLAN = "No plan is drawn to hold the log against. Open its script or config, or fit one."


def show_verdict(
    session: Session, lines: list[Line], extras: list[Line], match: Match | None
) -> None:
    """`extras` are traced for the tabs. They count towards the progress, not the agreement."""
    if session.problems:
        problem = describe(session.problems[0], session.workspace)
        _say("red", "error", f"The chart shows the last valid settings. {problem}")
    elif match:
        _show_following(session, match)
    if any(line.is_pending for line in lines + extras):
        show_progress(session, lines + extras)
    elif not (session.problems or lines) and logs_in(session):
        _say("gray", "info", _NO_PLAN)
    elif not (session.problems or any(line.job.failure for line in lines)):
        colour, icon, text = verdict_on(lines)
        # Beside a log, that there are no backends to compare is not worth a line.
        if colour != "gray" or not match:
            _say(colour, icon, text)
    for version in versions_of(session.timeline, session).values():
        if isinstance(version, InputError):
            _say("gray", "block", str(version))
    if failures := {line.job.failure: None for line in lines + extras if line.job.failure}:
        _say("red", "error", " ".join(map(str, failures)))
        st.button("Try again", on_click=try_again, args=(session,))


def _show_following(session: Session, match: Match) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        colour, icon = ("green", "check_circle") if match.following.agree else ("red", "error")
        _say(colour, icon, match.verdict)
        if changes := match.following.suggestion:
            st.button(
                f"Set {listed((f'{key} to {value}' for key, value in changes.items()), 'and')}",
                icon=":material/sync_alt:",
                size="small",
                help="Moves the log's points onto the plan. Do it only if the logger counts so.",
                on_click=take_suggestion,
                args=(session, match),
            )


def _say(colour: str, icon: str, text: str) -> None:
    words = f":red[{plain(text)}]" if colour == "red" else plain(text)
    st.markdown(f":{colour}[:material/{icon}:] {words}")


def verdict_on(lines: list[Line]) -> tuple[str, str, str]:
    """The colour, icon and text for lines that have all finished."""
    pairs = pairs_in(lines)
    for line in lines:
        if line.curve and line.curve.error:
            stop = f"{line.backend.label} stopped after {plural(len(line.curve.lr), 'step')}"
            stop = f"{stop} with" if len(line.curve.lr) else f"{line.backend.label} refused it."
            return "red", "error", f"{line.subject}: {stop} {line.curve.error}"
    if not lines:
        return "gray", "info", "Nothing is drawn. Choose a backend, and show a schedule."
    if not pairs:
        return "gray", "info", "It takes two backends to compare."
    worst = max(pairs, key=lambda pair: (not pair.comparison.agree, pair.comparison.largest))
    if not worst.comparison.agree:
        return "red", "error", f"{worst.other.subject}: {worst.verdict}"
    drawn_on: dict[object, list[str]] = {}
    for line in lines:
        drawn_on.setdefault(line.subject_key, []).append(line.backend.label)
    labels, *others = drawn_on.values()
    who = listed(labels, "and")
    scope = f"every step of {'both' if len(others) == 1 else f'all {len(drawn_on)}'} curves"
    if not others:
        scope = f"all {plural(worst.other.timeline.total, 'step')}"
    elif any(set(each) != set(labels) for each in others):
        who, scope = "Wherever several backends draw a curve, they", "every step"
    return "green", "check_circle", f"{who} agree at {scope} ({worst.comparison.margin})"
