"""The Export dialog: preview, copy and download."""

import re

import streamlit as st

from lrviz.backends import home_of
from lrviz.formats import csv_file
from lrviz.formats.targets import TARGETS, Export
from lrviz.model.curve import Curve
from lrviz.model.errors import listed
from lrviz.model.quantities import plural
from lrviz.ui.checking import Checks
from lrviz.ui.inputs import showing_refusal
from lrviz.ui.session import Session
from lrviz.ui.tracing import Line, while_waiting
from lrviz.ui.verdict import verdict_on
from lrviz.ui.wording import LAST_VALID, plain

_MOST_PREVIEWED_ROWS = 10_000
_MOST_PREVIEWED_LETTERS = 100_000
_LANGUAGES = {"py": "python", "yaml": "yaml", "json": "json"}
_WORKSPACE_TARGETS = ("yaml", "json")
_LOG_TARGETS = ("csv", *_WORKSPACE_TARGETS)


def show(session: Session, lines: list[Line], checks: Checks) -> None:
    workspace, timeline = session.saved(), session.timeline
    own_lines = [line for line in lines if line.index == session.selected]
    home = home_of(timeline).name
    key = st.pills(
        "Format",
        _LOG_TARGETS if timeline.log else list(TARGETS),
        default="csv" if timeline.log else home,
        required=True,
        format_func=lambda name: TARGETS[name].label,
        label_visibility="collapsed",
        size="small",
        wrap=True,
    )
    target = TARGETS[key]
    name = None if key in _WORKSPACE_TARGETS else timeline.name
    if session.problems:
        st.warning(LAST_VALID)
    if timeline.log:
        st.info("A log has points but no scheduler. For code or a config, fit a schedule to it.")
    judged = [line for line in own_lines if line.backend.name in (key, home)]
    if name and any(line.is_pending for line in judged):
        # Until then, nobody knows whether the scheduler raises late in the run.
        st.info("The export waits for the full trace.", icon=":material/hourglass_top:")
        return
    colour, _, verdict = verdict_on(judged)
    if colour == "red":
        st.error(plain(verdict))
    _repeat_warnings(checks, name)

    with showing_refusal():
        caption = f"The schedule {plain(name)}." if name else "The whole workspace."
        if key == "csv":
            caption, preview = (
                _points_preview(timeline.name, timeline.log.curve)
                if timeline.log
                else _csv_preview(session, own_lines)
            )
            export = Export(preview)
        else:
            with while_waiting() as progress:
                export = target.write(workspace, name, progress)
        if export.shortfall:
            st.warning(f"This is only the nearest. {plain(export.shortfall)}")
        # An underscore and the target keep the file from shadowing a module such as torch.
        stem = re.sub(r"\W+", "_", f"lr_{name}_{key}", flags=re.ASCII) if name else "workspace"
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            st.caption(f"{caption} {plain(export.proof or '')} {target.note}")
            st.download_button(
                "Download the nearest" if export.shortfall else "Download",
                (lambda: target.write(workspace, name, None).text) if key == "csv" else export.text,
                file_name=f"{stem.removesuffix('_csv')}.{target.extension}",
                mime="text/plain",
                icon=":material/download:",
                type="primary",
                on_click="ignore",
            )
        if key in _WORKSPACE_TARGETS and len(export.text) > _MOST_PREVIEWED_LETTERS:
            st.caption(f"At {len(export.text) / 1e6:.1f} MB, it is too long to show here.")
        else:
            st.code(export.text, language=_LANGUAGES.get(target.extension), height=400)


def _repeat_warnings(checks: Checks, name: str | None) -> None:
    """Those of the named schedule, or of the whole workspace."""
    findings = [each.finding for each in checks.warnings if name in (None, each.finding.name)]
    if findings:
        heading = f"**{plural(len(findings), 'open warning')}.** See the Checks tab."
        messages = [plain(f"{each.name}: " * (name is None) + each.message) for each in findings]
        st.warning("  \n".join([heading, *messages]), icon=":material/warning:")
    if unchecked := [each for each in checks.unchecked if name in (None, each)]:
        st.caption(plain(f"Not checked yet: {listed(unchecked, 'and')}."))


def _points_preview(name: str, curve: Curve) -> tuple[str, str]:
    caption = f"Every point of {plain(name)}, at its update."
    if len(curve.lr) > _MOST_PREVIEWED_ROWS:
        caption += f" Only the first {_MOST_PREVIEWED_ROWS:,} are shown and copied."
    first = Curve(curve.lr[:_MOST_PREVIEWED_ROWS], None, curve.steps[:_MOST_PREVIEWED_ROWS])
    return caption, "".join(csv_file.chunks({"lr": first}))


def _csv_preview(session: Session, lines: list[Line]) -> tuple[str, str]:
    """From the curves on the page: a preview must not wait for a trace."""
    timeline = session.timeline
    caption = f"Every step of {plain(timeline.name)}, from {home_of(timeline).label}."
    traced = {line.job.request: line.curve for line in lines}
    columns = {}
    for column, request in csv_file.columns_of(timeline).items():
        if (curve := traced.get(request)) is None:
            return f"{caption} It is not traced yet, so the download may take a while.", ""
        columns[column] = Curve(curve.lr[:_MOST_PREVIEWED_ROWS])
    if timeline.total > _MOST_PREVIEWED_ROWS:
        caption += f" Only the first {_MOST_PREVIEWED_ROWS:,} are shown and copied."
    return caption, "".join(csv_file.chunks(columns))
