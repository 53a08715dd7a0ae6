"""Where the selected schedule came from: what was read from its file, or how it was fitted."""

import re
import zlib

import streamlit as st

from lrviz.model.read_report import ReadReport
from lrviz.model.timeline import Timeline
from lrviz.ui.labels import in_form_words, plain
from lrviz.ui.state.session import Session

_MOST_ITEMS = 40
_MOST_LETTERS = 1500


def show_report(session: Session) -> None:
    """Shows what was read from the schedule's file, open if anything was assumed or ignored."""
    if not (report := session.timeline.read_report).origin:
        return
    notes, key = _notes_in(report), _key_of(report)
    session.reports_seen.add(key)
    badges = "".join(f" :orange-badge[{len(items)} {kind}]" for kind, items in notes.items())
    with (
        st.expander(f"{'Read' if notes else 'What was read'}{badges}", bool(notes), key=key),
        st.container(gap="xsmall"),
    ):
        st.caption(f"From {_text(report.origin)}")
        for kind, items in notes.items():
            st.markdown("\n".join(f"- **{kind.capitalize()}:** {item}" for item in items))
        if found := [_text(f"{k} = {v}") for k, v in list(report.found.items())[:_MOST_ITEMS]]:
            label = f"Values found ({len(found)})"
            with st.expander(label, type="compact") if notes else st.container():
                st.markdown("\n".join(f"- {item}" for item in found))


def show_fit_summary(session: Session) -> None:
    """Shows how well a fitted schedule fitted."""
    fit = session.timeline.meta.get("fit")
    if isinstance(fit, dict) and "summary" in fit:
        with st.expander("The fit, before any edits", expanded=True, key="fit-summary"):
            st.markdown(_text(fit["summary"]))


def unseen_notes(session: Session, timeline: Timeline) -> int:
    """How much was assumed or ignored for a schedule that has not been selected yet."""
    report = timeline.read_report
    if timeline is session.timeline or _key_of(report) in session.reports_seen:
        return 0
    return sum(map(len, _notes_in(report).values()))


def _key_of(report: ReadReport) -> str:
    return f"report-{zlib.crc32(ascii(report).encode())}"


def _notes_in(report: ReadReport) -> dict[str, list[str]]:
    """As Markdown."""
    return {
        kind: [_text(in_form_words(note, of_file=True)) for note in notes[:_MOST_ITEMS]]
        for kind, notes in (("assumed", report.assumed), ("ignored", report.ignored))
        if notes
    }


def _text(item: object) -> str:
    # A word joiner keeps 5e-4 on one line.
    text = re.sub(r"\de-(?=\d)", "\\g<0>\u2060", str(item))
    return plain(text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]}…")
