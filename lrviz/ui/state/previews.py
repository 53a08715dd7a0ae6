"""What stands in for a curve while its full trace runs, and how long the chart waits for it."""

import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from lrviz.engine.job import Job, Request
from lrviz.engine.pool import shared_pool
from lrviz.engine.preview import preview_steps
from lrviz.model.curve import Curve
from lrviz.model.timeline import Timeline
from lrviz.ui.state.session import Session

_PREVIEWED_STEPS = 400  # one for every two or three pixels, besides the turns
_SHORT_STEPS = 100_000  # torch traces so many in a third of a second
_FIRST_CURVE_SECONDS = 0.25
_OTHER_CURVES_SECONDS = 0.08
_GLANCE_SECONDS = 0.002


def on_screen(session: Session, timeline: Timeline, request: Request) -> Request:
    """The request for just the steps that the screen needs."""
    timeline = replace(timeline, total=request.steps)  # a resumed run may outlast its schedule
    steps = preview_steps(timeline, count=_PREVIEWED_STEPS)
    if session.zoom:
        left, right = map(session.chart.axis(timeline).step_at, session.zoom)
        steps = np.union1d(steps, preview_steps(timeline, left - 1, right + 1, _PREVIEWED_STEPS))
    return request.at(steps)


def is_soon_done(job: Job) -> bool:
    """Whether a job is short enough, and its worker ready, for the page to wait for it."""
    is_short = job.request.rate_count - job.steps_done <= _SHORT_STEPS
    return is_short and not job.is_queued and not shared_pool().is_loading(job.request.backend)


def wait_for_first_curves(jobs: Iterable[Job]) -> None:
    """Waits for the first curve, then briefly for the rest: a slow library must not hold it up."""
    awaited = [job for job in jobs if not job.finished.is_set() and is_soon_done(job)]
    deadline = max((job.asked_at for job in awaited), default=0) + _FIRST_CURVE_SECONDS
    while time.monotonic() < deadline and not any(job.finished.is_set() for job in awaited):
        awaited[0].finished.wait(_GLANCE_SECONDS)
    deadline = min(deadline, time.monotonic() + _OTHER_CURVES_SECONDS)
    for job in awaited:
        job.finished.wait(max(0.0, deadline - time.monotonic()))


def sketch_of(job: Job, preview: Job | None) -> Curve | None:
    """The preview of an unfinished trace or, where there can be none, the steps traced so far."""
    sketch = preview.curve if preview and not preview.failure else job.so_far()
    return sketch if sketch and len(sketch.lr) else None
