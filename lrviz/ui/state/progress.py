"""Watches the traces that the page waits for: says how far they are, and redraws it for news."""

import re
import time
from typing import NoReturn

import streamlit as st

from lrviz.engine.pool import shared_pool
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.errors import listed
from lrviz.ui.labels import plain
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line, is_soon_done

# Waiting this long for a short trace spares the verdict and the tabs a blink.
_PATIENCE_SECONDS = 0.7
# The browser draws the chart sooner if the rest of the page does not arrive on its heels.
_HEAD_START_SECONDS = 0.2
_POLL_SECONDS = 0.3
# Each poll has the browser go through the whole page, so one stays open for a while.
_HOLD_SECONDS = 3.0
_GLANCE_SECONDS = 0.05
_STREAMED_PARTS = 8
_BOUND_INPUT = re.compile(r".+-v\d+")  # the keys that inputs.bind makes


def wait_for_short_traces(lines: list[Line]) -> None:
    """Waits a moment for short traces just after an edit. Call it once the chart is sent."""
    pending = [line.job for line in lines if line.is_pending]
    is_fresh = any(time.monotonic() < job.asked_at + _PATIENCE_SECONDS for job in pending)
    if is_fresh and any(line.sketch for line in lines):
        time.sleep(_HEAD_START_SECONDS)
    for job in filter(is_soon_done, pending):
        job.finished.wait(max(0.0, job.asked_at + _PATIENCE_SECONDS - time.monotonic()))


def has_news(lines: list[Line]) -> bool:
    """Whether the page is worth drawing again, since these lines were taken."""
    pending = [line for line in lines if line.is_pending]
    # Previewed curves of one length give way together, since each redraw sends them all.
    unfinished = {
        line.request.steps
        for line in pending
        if not (line.job.finished.is_set() or shared_pool().is_loading(line.library.name))
    }
    return any(_has_news(line, line.request.steps in unfinished) for line in pending)


def _has_news(line: Line, may_wait: bool) -> bool:
    job = line.job
    if job.finished.is_set():
        return bool(job.failure) or not may_wait or (line.is_drawn and not line.is_previewed)
    if line.preview and not line.preview.failure:
        return line.sketch is None and line.now().sketch is not None
    drawn = len(line.sketch.lr) if line.sketch else 0
    is_due = not drawn or job.steps_done - drawn > job.request.rate_count / _STREAMED_PARTS
    return line.is_drawn and job.steps_done > drawn and is_due


def show_progress(session: Session, lines: list[Line]) -> None:
    """Shows how far the traces are, and redraws the page when one has news."""
    # The fragment outlives this run, and must not keep curves that the pool has evicted.
    lines, is_polled = [line for line in lines if line.is_pending], False

    @st.fragment(run_every=_POLL_SECONDS)
    def poll() -> None:
        nonlocal is_polled
        # A dialog's own reruns would queue behind an open poll.
        until = time.monotonic() + _HOLD_SECONDS * (is_polled and not session.dialog)
        said, said_at = _progress_of(lines), time.monotonic()
        place = st.markdown(said)
        while is_polled and not has_news(lines) and time.monotonic() < until:
            time.sleep(_GLANCE_SECONDS)
            if time.monotonic() > said_at + _POLL_SECONDS and said != _progress_of(lines):
                place.markdown(said := _progress_of(lines))
                said_at = time.monotonic()
        if is_polled and has_news(lines):
            redraw()
        is_polled = True

    poll()


def _progress_of(pending: list[Line]) -> str:
    """Which frameworks are still loading, and how far the others have traced."""
    loading, parts = [], []
    for backend in dict.fromkeys(line.library.name for line in pending):
        jobs = {line.job for line in pending if line.library.name == backend}
        share = sum(job.steps_done for job in jobs) / sum(job.request.rate_count for job in jobs)
        if shared_pool().is_loading(backend):
            loading.append(LIBRARIES[backend].label)
        else:
            parts.append(f"{LIBRARIES[backend].label} has traced {int(100 * share)}%")
    text = "; ".join([f"Loading {listed(loading, 'and')}", *parts] if loading else parts)
    if any(line.job.is_queued for line in pending):
        text = "Waiting for the memory that another page's long traces hold"
    for label in dict.fromkeys(line.library.label for line in pending if line.job.restarts):
        text = f"The {label} worker ended and was replaced. {text}"
    if any(line.is_previewed for line in pending):
        text = f"This is a preview. The verdict waits for every step. {text}"
    return f":gray[:material/hourglass_top:] {plain(text)}…"


def redraw() -> NoReturn:
    """Runs the page again, though the visitor has done nothing."""
    st.session_state.is_redrawn = True
    st.rerun()


def resend_new_inputs() -> None:
    """Sends the inputs' values again after a redraw. Call it before any input is made.

    Streamlit sends an input's value only in the run that sets it. A redraw may reach the browser
    before that input is on screen, which would then come up empty and report that as an edit.
    """
    state = st.session_state
    keys = {key for key in state if _BOUND_INPUT.fullmatch(str(key))}
    if state.pop("is_redrawn", False):
        for key in keys - state.inputs_on_screen:
            state[key] = state[key]
    else:
        state.inputs_on_screen = keys
