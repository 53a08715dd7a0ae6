"""The Calibrate dialog. The workspace's law changes only once a fit has succeeded."""

import streamlit as st

from lrviz.analysis.forecast.calibration import calibrate
from lrviz.formats.context import Missing
from lrviz.formats.loader import Source
from lrviz.formats.losses import Pairing, read_runs
from lrviz.model.errors import InputError
from lrviz.model.law import OWN
from lrviz.model.workspace import Workspace
from lrviz.ui.forms.inputs import progress_bar, showing_refusal
from lrviz.ui.labels import plain
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import while_waiting


def show(session: Session) -> None:
    """Draws the Calibrate dialog."""
    st.caption(
        "Use runs of one model, data and batch size that differ in their schedules. "
        "Three different ones or more, with a decay among them, also tell how good the fit is."
    )
    files = st.file_uploader(
        "Logs with a loss", accept_multiple_files=True, help="Any kind of log that lrviz opens."
    )
    names = ["", *session.workspace.timelines]
    chosen = [
        st.selectbox(
            f"Rates of {plain(file.name)}",
            names,
            format_func=lambda name: session.label(name) or "Those in the log",
            key=f"rates-{file.file_id}",
            help="The schedule that this run was trained on, or the rates that it logged.",
        )
        for file in files
    ]
    if st.button("Calibrate", type="primary", disabled=not files):
        sources = [Source(file.name, file.getvalue()) for file in files]
        with showing_refusal(in_form_words=False):
            _calibrate(session, list(zip(sources, chosen, strict=True)))


def _calibrate(session: Session, logs: list[tuple[Source, str]]) -> None:
    workspace = session.workspace
    pairings = [Pairing(log, workspace.timeline(name) if name else None) for log, name in logs]
    try:
        with st.spinner("Reading the logs…"), while_waiting() as progress:
            runs, notes = read_runs(pairings, workspace.run, progress)
    except Missing as missing:
        raise InputError(f"{missing.reason} Give it in the sidebar, under the run.") from None
    with progress_bar("Fitting without each run…") as fitting:
        result = calibrate(runs, fitting)
    st.session_state.calibration = result, notes
    calibrated = Workspace.from_data(workspace.to_data() | {"law": result.law.to_data()})
    session.replace(calibrated, law=OWN)
