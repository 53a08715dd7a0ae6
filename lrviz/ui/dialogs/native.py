"""The dialog that picks a real scheduler."""

import streamlit as st

from lrviz.analysis import edits
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.errors import listed
from lrviz.model.quantities import plural
from lrviz.model.run import Run
from lrviz.recipes.picker import ENTRIES
from lrviz.ui.dialogs.common import finish
from lrviz.ui.forms.inputs import showing_refusal
from lrviz.ui.labels import plain
from lrviz.ui.state.session import Session


def show_picker(session: Session) -> None:
    """Draws the scheduler picker."""
    libraries = listed((each.label for each in LIBRARIES.values()), "and")
    label = st.selectbox(
        "Scheduler",
        list(ENTRIES),
        index=None,
        placeholder=f"Search {len(ENTRIES)} schedulers",
        filter_mode="contains",
        help=f"Those of {libraries}, and of five trainers.",
    )
    with showing_refusal():
        if label:
            LIBRARIES[ENTRIES[label].backend].require()
            st.caption(plain(ENTRIES[label].summary))
            schedule = ENTRIES[label].schedule(session.workspace.run, session.usual_peak)
            if steps := Run.from_data(schedule.get("run", {})).assumed_epoch:
                st.info(
                    "It counts epochs, and the run does not say how long one is. "
                    f"Until it does, an epoch is assumed to be {plural(steps, 'step')}."
                )
        if st.button("Add scheduler", type="primary", disabled=not label) and label:
            finish(session, edits.added(session.workspace, schedule), selected=-1)
