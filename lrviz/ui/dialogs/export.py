"""The Export dialog: preview, copy and download."""

import re

import streamlit as st

from lrviz.formats import TARGETS, csv_file
from lrviz.model.curve import Curve
from lrviz.ui.dialogs.common import showing_refusal
from lrviz.ui.session import Session
from lrviz.ui.tracing import Line
from lrviz.ui.verdict import verdict_on
from lrviz.ui.wording import LAST_VALID, plain

_MOST_PREVIEWED_ROWS = 10_000
_WORKSPACE_TARGETS = ("yaml", "json")


def show(session: Session, lines: list[Line]) -> None:
    workspace, timeline = session.saved(), session.timeline
    own_lines = [line for line in lines if line.index == session.selected]
    row = st.container(horizontal=True, horizontal_alignment="distribute")
    key = row.segmented_control(
        "Format",
        list(TARGETS),
        default="torch",
        required=True,
        format_func=lambda name: TARGETS[name].label,
        label_visibility="collapsed",
        key="export-target",
        persist_state="session",
    )
    target = TARGETS[key]
    name = None if key in _WORKSPACE_TARGETS else timeline.name
    if session.problems:
        st.warning(LAST_VALID)
    colour, _, verdict = verdict_on(own_lines)
    if colour == "red":
        st.error(plain(verdict))

    with showing_refusal():
        if key == "csv":
            caption, preview = _csv_preview(session, own_lines)
        else:
            caption = f"The schedule {plain(name)}." if name else "The whole workspace."
            preview = target.write(workspace, name, None)
        # An underscore and the target keep the file from shadowing a module such as torch.
        stem = re.sub(r"\W+", "_", f"lr_{name}_{key}", flags=re.ASCII) if name else "workspace"
        row.download_button(
            "Download",
            lambda: target.write(workspace, name, None),
            file_name=f"{stem.removesuffix('_csv')}.{target.extension}",
            mime="text/plain",
            icon=":material/download:",
            type="primary",
            on_click="ignore",
        )
        st.caption(caption)
        st.code(preview, language=target.language, height=440)


def _csv_preview(session: Session, lines: list[Line]) -> tuple[str, str]:
    """From the curves on the page: a preview must not wait for a trace."""
    timeline, caption = (
        session.timeline,
        f"Every step of {plain(session.timeline.name)}, from torch.",
    )
    traced = {line.job.request: line.curve for line in lines}
    columns = {}
    for column, request in csv_file.columns_of(timeline).items():
        if (curve := traced.get(request)) is None:
            return f"{caption} It is not traced yet, so the download may take a while.", ""
        columns[column] = Curve(curve.lr[:_MOST_PREVIEWED_ROWS])
    if timeline.total > _MOST_PREVIEWED_ROWS:
        caption += f" Only the first {_MOST_PREVIEWED_ROWS:,} are shown and copied."
    return caption, "".join(csv_file.chunks(columns))
