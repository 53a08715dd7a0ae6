"""The dialog that ports a native schedule, and adds the port."""

import streamlit as st

from lrviz.analysis import edits
from lrviz.analysis.ports import ported, prove, with_advice
from lrviz.analysis.ports.design import design_of
from lrviz.analysis.ports.groups import changed_scales, with_scales_in_effect
from lrviz.analysis.ports.workspace_keys import port_schedule, stored
from lrviz.libraries.registry import BACKENDS, Backend, home_of
from lrviz.model.errors import Inexpressible
from lrviz.model.fields import Data
from lrviz.model.timeline import Timeline
from lrviz.ui.dialogs.common import close
from lrviz.ui.forms.inputs import showing_refusal
from lrviz.ui.labels import plain
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import while_waiting
from lrviz.ui.tabs.compare import show_calls

_DESIGN = "design"


def show(session: Session) -> None:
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
    backend, is_design = BACKENDS.get(target, BACKENDS["torch"]), target == _DESIGN
    with showing_refusal():
        backend.require()
        port = _design(timeline) if is_design else _port(timeline, backend)
        with while_waiting() as progress:
            proof = prove(timeline, port, backend, progress)
        verdict = plain(proof.verdict(home.label, "the design" if is_design else backend.label))
        (st.success if proof.comparison.agree else st.error)(verdict)
        show_calls([(timeline, home), (port, backend)])
        if timeline.native and timeline.native.moves_momentum:
            st.caption("This scheduler also moves the momentum. A port carries only the rate.")
        if changed := changed_scales(timeline, port):
            st.caption(plain(changed))
        keys = design_of(timeline)[0] if is_design else stored(timeline, port)
        if "call" not in keys and not is_design:
            st.caption(
                f"{backend.label} has no class for it, so it is added as a designed schedule."
            )
        if st.button("Add the port" if proof.comparison.agree else "Add it anyway", type="primary"):
            original = edits.schedule_data(session.workspace, timeline.name)
            suffix = "designed" if is_design else f"in {backend.label}"
            _add(session, port_schedule(original, keys, port, suffix), backend)


def _design(timeline: Timeline) -> Timeline:
    if timeline.native and timeline.native.step_every != "update":
        raise Inexpressible("A designed schedule changes on every update, and this one does not.")
    return design_of(with_scales_in_effect(timeline))[1]


def _port(timeline: Timeline, backend: Backend) -> Timeline:
    try:
        return ported(timeline, backend)
    except Inexpressible as reason:
        raise with_advice(reason, timeline, backend) from None


def _add(session: Session, schedule: Data, backend: Backend) -> None:
    backends = [each for each in BACKENDS if each in (*session.view.backends, backend.name)]
    session.replace(edits.added(session.workspace, schedule), selected=-1, backends=backends)
    close(session)
