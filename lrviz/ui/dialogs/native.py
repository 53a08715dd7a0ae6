"""The dialogs that pick a real scheduler, and port one."""

import streamlit as st

from lrviz.analysis import edits
from lrviz.analysis.porting import ported, prove
from lrviz.analysis.porting.design import design_of
from lrviz.analysis.porting.storing import stored
from lrviz.backends import BACKENDS, home_of
from lrviz.model.errors import Inexpressible
from lrviz.model.fields import Data
from lrviz.model.quantities import plural
from lrviz.model.run import Run
from lrviz.recipes.picker import ENTRIES
from lrviz.ui.dialogs.common import finish
from lrviz.ui.inputs import showing_refusal
from lrviz.ui.session import Session
from lrviz.ui.tabs.compare import show_calls
from lrviz.ui.tracing import while_waiting
from lrviz.ui.wording import plain

_DESIGN = "design"


def show_picker(session: Session) -> None:
    label = st.selectbox(
        "Scheduler",
        list(ENTRIES),
        index=None,
        placeholder=f"Search {len(ENTRIES)} schedulers",
        filter_mode="contains",
        help="Those of torch, Keras, transformers, optax and DeepSpeed, and of five trainers.",
    )
    with showing_refusal():
        if label:
            BACKENDS[ENTRIES[label].backend].require()
            st.caption(plain(ENTRIES[label].summary))
            schedule = ENTRIES[label].schedule(session.workspace.run, session.usual_peak)
            if steps := Run.from_data(schedule.get("run", {})).assumed_epoch:
                st.info(
                    "It counts epochs, and the run does not say how long one is. "
                    f"Until it does, an epoch is assumed to be {plural(steps, 'step')}."
                )
        if st.button("Add scheduler", type="primary", disabled=not label) and label:
            finish(session, edits.added(session.workspace, schedule), selected=-1)


def show_port(session: Session) -> None:
    timeline = session.timeline
    home = home_of(timeline)
    labels = {name: each.label for name, each in BACKENDS.items() if each is not home}
    labels[_DESIGN] = "A designed schedule"
    target = st.segmented_control(
        "Port to",
        list(labels),
        default=next(iter(labels)),
        required=True,
        format_func=labels.__getitem__,
        label_visibility="collapsed",
    )
    backend = BACKENDS.get(target, BACKENDS["torch"])
    with showing_refusal():
        backend.require()
        if target == _DESIGN and timeline.native and timeline.native.step_every != "update":
            raise Inexpressible(
                "A designed schedule changes on every update, and this one does not."
            )
        port = design_of(timeline)[1] if target == _DESIGN else ported(timeline, backend)
        with while_waiting() as progress:
            proof = prove(timeline, port, backend, progress)
        verdict = plain(
            proof.verdict(home.label, "the design" if target == _DESIGN else backend.label)
        )
        (st.success if proof.comparison.agree else st.error)(verdict)
        show_calls([(timeline, home), (port, backend)])
        if timeline.native and timeline.native.moves_momentum:
            st.caption("This scheduler also moves the momentum. A port carries only the rate.")
        keys = design_of(timeline)[0] if target == _DESIGN else stored(timeline, port)
        if "call" not in keys and target != _DESIGN:
            st.caption(
                f"{backend.label} has no class for it, so it is added as a designed schedule."
            )
        if st.button("Add the port" if proof.comparison.agree else "Add it anyway", type="primary"):
            _add(
                session,
                keys,
                "designed" if target == _DESIGN else f"in {backend.label}",
                backend.name,
            )


def _add(session: Session, keys: Data, suffix: str, backend: str) -> None:
    name = session.timeline.name
    original = edits.schedule_data(session.workspace, name)
    kept = {key: original[key] for key in ("run", "optimizer") if key in original}
    workspace = edits.added(session.workspace, {"name": f"{name} {suffix}"} | keys | kept)
    session.change_view(
        backends=[each for each in BACKENDS if each in (*session.view.backends, backend)]
    )
    finish(session, workspace, selected=-1)
