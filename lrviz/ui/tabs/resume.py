"""The Resume tab: what follows a checkpoint, for each way of loading it or with a longer total."""

from functools import partial
from typing import Any

import streamlit as st

from lrviz.analysis.curve_cache import derived
from lrviz.analysis.resume.continuation import Continuation
from lrviz.analysis.resume.extension import has_function
from lrviz.analysis.resume.scenarios import correct_code, outcome
from lrviz.model.curve import Curve
from lrviz.model.workspace import Workspace
from lrviz.ui.forms.inputs import bind, button, if_valid, segments, showing_refusal
from lrviz.ui.labels import explain, plain
from lrviz.ui.state.resume_overlay import ResumeCurves, usual_step, usual_total
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line

_MODES = {False: "The same run", True: "A longer run"}
_HELP = {
    "is_longer": "Finish the run as planned, or resume it with a longer total.",
    "at": "The checkpoint's step: 5000, 50% or 2 epochs. Or click a step in the chart.",
    "total": "The longer run's length from step 0: 20000, 150% or 6 epochs.",
    "backend": "Whose optimizer and scheduler are saved and rebuilt.",
}
_UNSEEN = (
    "lrviz sees the numbers in a function, not how your script works them out. "
    "If others depend on the total, the rate may jump where these curves do not."
)


def show_resume(session: Session, resuming: ResumeCurves) -> None:
    """Draws the Resume tab."""
    if session.timeline.log:
        st.caption("A log has no scheduler to save. Select a plan to simulate its resume.")
        return
    if session.timeline.loop:
        st.caption(
            "How a script's own loop resumes depends on its checkpoint code, which lrviz does not "
            "run. Fit a schedule to it, and simulate the resume of that."
        )
        return
    if (original := resuming.original) is None:
        st.caption("A resume is simulated on a drawn curve. Show this schedule on a backend.")
        return
    _show_choices(session, resuming, original)
    with st.container(gap="xsmall", key="outcomes"), showing_refusal():
        if resuming.refusal:
            st.error(explain(resuming.refusal))
            return
        lines = [original, *(each.line for each in resuming.overlays)]
        asked = {each.request for each in resuming.ways} | {x.request for x in resuming.extensions}
        asked |= {resuming.continuation.request} if resuming.continuation else set()
        # The page samples for the screen what it has no room for, and that cannot be judged.
        if original.is_sampled or not asked <= {line.request for line in lines}:
            st.caption("These curves are too long to judge together. Show fewer of them.")
        elif original.curve is None or not all(line.traced for line in lines):
            st.caption("The outcomes follow once every curve is traced.")
        else:
            show = _show_longer if session.resume.is_longer else _show_ways
            show(session, resuming, original, original.curve)
            if count := max(x.request.rate_count * x.is_sampled for x in lines):
                st.caption(
                    f"So long a run is judged at {count:,} of its steps, "
                    "among them all that are near the checkpoint."
                )


def _show_choices(session: Session, resuming: ResumeCurves, original: Line) -> None:
    def bound(key: str, value: object) -> dict[str, Any]:
        change = partial(setattr, session.resume, key)
        return bind(f"resume-{key}", value, change) | {"help": _HELP[key]}

    typed, box = session.resume, partial(st.text_input, width=150, autocomplete="off")
    with st.container(horizontal=True, key="resume-choices"):
        segments("Continue with", _MODES, **bound("is_longer", typed.is_longer))
        box("Resume at", placeholder=f"{usual_step(session):,}", **bound("at", typed.at))
        if typed.is_longer:
            box("New total", placeholder=f"{usual_total(session):,}", **bound("total", typed.total))
        if len(resuming.choices) > 1:
            labels = {name: line.library.label for name, line in resuming.choices.items()}
            segments("Framework", labels, **bound("backend", original.library.name))


def _show_ways(session: Session, resuming: ResumeCurves, original: Line, whole: Curve) -> None:
    rows, key = [], ("outcome", original.request, resuming.step)
    for way, overlay in zip(resuming.ways, resuming.overlays, strict=True):
        if curve := overlay.line.traced:
            # The colour is ours; it ties the row to its line in the chart.
            swatch = f':color[●]{{foreground="{overlay.style.colour}"}}'
            label = f"**{plain(way.label)}**" if way.is_right else plain(way.label)
            result = derived(curve, key, partial(outcome, whole, curve, resuming.step))
            rows.append({"Way to resume": f"{swatch} {label}", "What follows": plain(result)})
    st.table(rows, border="horizontal", hide_index=True, alt="Each way to resume, and its outcome")
    st.caption(f"To resume correctly in {original.library.label_with_version}:")
    st.code(correct_code(original.timeline, original.library), wrap_lines=True)


def _show_longer(session: Session, resuming: ResumeCurves, original: Line, whole: Curve) -> None:
    rows = []
    for extension, overlay in zip(resuming.extensions, resuming.overlays, strict=False):
        if curve := overlay.line.traced:
            key = ("summary", original.request)
            summary = derived(curve, key, partial(extension.summary, whole, curve))
            changes = f"  \n:gray[{plain(extension.changes)}]" * bool(extension.changes)
            script = plain(extension.label) + changes
            rows.append({"Your script": script, "What follows": plain(summary)})
    if rows:
        st.table(rows, border="horizontal", hide_index=True, alt="What the longer total does")
    else:
        st.caption(f"{original.library.label} cannot express this schedule with that total.")
    if has_function(session.timeline):
        st.caption(_UNSEEN)
    if resuming.continuation:
        _show_continuation(session, resuming.continuation, original)
    else:
        st.warning(explain(resuming.reason))


def _show_continuation(session: Session, offer: Continuation, original: Line) -> None:
    timeline, library = offer.timeline, original.library
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"**To go on without a jump:** {plain(offer.about)}", width="stretch")
        label = "Add the branch" if timeline.parent else "Add the continuation"
        add = partial(_add, session, session.workspace, offer)
        about = "Adds the dotted curve as a schedule."
        button(label, "fork_right", add, **if_valid(session, about))
    if (code := library.checkpoint.trainer_code) and library.name != offer.request.backend:
        advice = "Export it for torch, and give it to Trainer:"
        st.caption(f"{library.label} has no such scheduler. {advice}")
        st.code(code(timeline.total), wrap_lines=True)
    else:
        st.caption(library.checkpoint.how_to_continue)


def _add(session: Session, made_from: Workspace, offer: Continuation) -> None:
    # After a second click, or an edit that arrived with this one, the offer is stale.
    if session.workspace is made_from and not session.problems:
        backends = list(dict.fromkeys([*session.view.backends, offer.request.backend]))
        view = {"backends": backends} if offer.timeline.is_designed else {}
        session.replace(offer.workspace, -1, **view)
        session.tab = "Compare"  # here, the continuation would be lengthened in its turn
