"""The Resume tab: what follows a checkpoint, for each way of loading it or with a longer total."""

from functools import partial

import streamlit as st

from lrviz.analysis.resume import correct_code, outcome
from lrviz.backends import BACKENDS
from lrviz.model.curve import Curve
from lrviz.model.workspace import Workspace
from lrviz.ui.inputs import bind, showing_refusal
from lrviz.ui.rehearsing import Resuming, usual_step, usual_total
from lrviz.ui.session import Session
from lrviz.ui.tracing import Line, derived
from lrviz.ui.wording import FIX_FIRST, plain

_MODES = {False: "The same run", True: "A longer run"}


def show_resume(session: Session, resuming: Resuming) -> None:
    if session.timeline.log:
        st.caption("A log has no scheduler to save. Select a plan to rehearse its resume.")
        return
    if (unbroken := resuming.unbroken) is None:
        st.caption("A resume is rehearsed on a drawn curve. Show this schedule on a backend.")
        return
    _show_choices(session, resuming, unbroken)
    with st.container(gap="xsmall", key="outcomes"), showing_refusal():
        if resuming.refusal:
            st.error(plain(resuming.refusal))
        elif unbroken.curve is None or any(x.line.curve is None for x in resuming.overlays):
            st.caption("The outcomes follow once every curve is traced.")
        elif session.resume.is_longer:
            _show_longer(session, resuming, unbroken.curve)
        else:
            _show_ways(resuming, unbroken, unbroken.curve)


def _show_choices(session: Session, resuming: Resuming, unbroken: Line) -> None:
    typed = session.resume
    with st.container(horizontal=True, key="resume-choices"):
        st.segmented_control(
            "Go on with",
            list(_MODES),
            required=True,
            format_func=_MODES.__getitem__,
            help="Finish the run as planned, or resume it with a longer total.",
            **bind("resume-mode", typed.is_longer, partial(setattr, typed, "is_longer")),
        )
        st.text_input(
            "Resume at",
            help="The checkpoint's step: 5000, 50% or 2 epochs. Or click a step in the chart.",
            placeholder=f"{usual_step(session):,}",
            width=150,
            autocomplete="off",
            **bind("resume-at", typed.at, partial(setattr, typed, "at")),
        )
        if typed.is_longer:
            st.text_input(
                "New total",
                help="The longer run's length from step 0: 20000, 150% or 6 epochs.",
                placeholder=f"{usual_total(session):,}",
                width=150,
                autocomplete="off",
                **bind("resume-total", typed.total, partial(setattr, typed, "total")),
            )
        if len(resuming.choices) > 1:
            st.segmented_control(
                "Framework",
                list(resuming.choices),
                required=True,
                format_func=lambda name: BACKENDS[name].label,
                help="Whose optimizer and scheduler are saved and rebuilt.",
                **bind("resume-on", unbroken.backend.name, partial(setattr, typed, "backend")),
            )


def _show_ways(resuming: Resuming, unbroken: Line, whole: Curve) -> None:
    rows, key = [], ("outcome", unbroken.job.request, resuming.step)
    for way, overlay in zip(resuming.ways, resuming.overlays, strict=True):
        if curve := overlay.line.curve:
            # The colour is ours; it ties the row to its line in the chart.
            swatch = f':color[●]{{foreground="{overlay.style.colour}"}}'
            label = f"**{plain(way.label)}**" if way.is_right else plain(way.label)
            result = derived(curve, key, partial(outcome, whole, curve, resuming.step))
            rows.append({"Way to resume": f"{swatch} {label}", "What follows": plain(result)})
    st.table(rows, border="horizontal", hide_index=True, alt="Each way to resume, and its outcome")
    st.caption(f"To resume correctly in {unbroken.backend.label_with_version}:")
    st.code(correct_code(unbroken.timeline, unbroken.backend), wrap_lines=True)


def _show_longer(session: Session, resuming: Resuming, whole: Curve) -> None:
    longer, curve = resuming.extension, resuming.overlays[0].line.curve
    if not (longer and curve):
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(plain(longer.summary(whole, curve)), width="stretch")
        if longer.branch:
            st.button(
                "Add the branch",
                icon=":material/fork_right:",
                size="small",
                disabled=bool(session.problems),
                help=FIX_FIRST if session.problems else "Adds the dotted curve as a schedule.",
                on_click=_add_branch,
                args=(session, session.workspace, longer.branch),
            )
    if longer.reason:
        st.caption(plain(longer.reason))


def _add_branch(session: Session, made_from: Workspace, branched: Workspace) -> None:
    # After a second click, or an edit that arrived with this one, the offer is stale.
    if session.workspace is made_from and not session.problems:
        session.replace(branched, selected=-1)
        session.tab = "Compare"  # here, the branch would be lengthened in its turn
