"""Where the selected schedule came from: what was read from its file, or how it was fitted."""

import re
import zlib

import streamlit as st

from lrviz.model.fields import Data
from lrviz.model.timeline import Timeline
from lrviz.ui.labels import in_form_words, plain
from lrviz.ui.state.session import Session

_MOST_ITEMS = 40
_MOST_LETTERS = 1500


def show_report(session: Session) -> None:
    """Shows what was read from the schedule's file, open if anything was assumed or ignored."""
    if not (report := _report_of(session.timeline)):
        return
    notes, key = _notes_in(report), _key_of(report)
    session.reports_seen.add(key)
    badges = "".join(f" :orange-badge[{len(items)} {kind}]" for kind, items in notes.items())
    with (
        st.expander(f"{'Read' if notes else 'What was read'}{badges}", bool(notes), key=key),
        st.container(gap="xsmall"),
    ):
        if "from" in report:
            st.caption(f"From {_text(report['from'])}")
        for kind, items in notes.items():
            st.markdown("\n".join(f"- **{kind.capitalize()}:** {item}" for item in items))
        if found := _items(report.get("found")):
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
    report = _report_of(timeline)
    if timeline is session.timeline or _key_of(report) in session.reports_seen:
        return 0
    return sum(map(len, _notes_in(report).values()))


def _report_of(timeline: Timeline) -> Data:
    report = timeline.meta.get("read")
    return report if isinstance(report, dict) else {}


def _key_of(report: Data) -> str:
    return f"report-{zlib.crc32(ascii(report).encode())}"


def _notes_in(report: Data) -> dict[str, list[str]]:
    return {kind: items for kind in ("assumed", "ignored") if (items := _items(report.get(kind)))}


def _items(part: object) -> list[str]:
    """As Markdown. A workspace file's `meta` is free, so a part may be of any type."""
    if isinstance(part, dict):
        return [_text(f"{name} = {value}") for name, value in list(part.items())[:_MOST_ITEMS]]
    items = part if isinstance(part, list) else [part] if part else []
    return [_text(in_form_words(str(item), of_file=True)) for item in items[:_MOST_ITEMS]]


def _text(item: object) -> str:
    # A word joiner keeps 5e-4 on one line.
    text = re.sub(r"\de-(?=\d)", "\\g<0>\u2060", str(item))
    return plain(text if len(text) <= _MOST_LETTERS else f"{text[:_MOST_LETTERS]}…")
