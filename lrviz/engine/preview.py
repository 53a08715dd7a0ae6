"""Previews: whether a scheduler can give one, and which steps the screen needs of it."""

import json
import math
from itertools import islice

import numpy as np

from lrviz.engine.job import Request
from lrviz.libraries.previewable import answers_out_of_order
from lrviz.libraries.turns import turns_of
from lrviz.model.curve import Steps
from lrviz.model.timeline import Timeline


def can_preview(request: Request) -> bool:
    """Whether `request.at(...)` gives the rates of the full trace. No worker is asked."""
    return answers_out_of_order(json.loads(request.plan), request.steps)


def preview_steps(
    timeline: Timeline, left: float = 0, right: float = math.inf, count: int = 1000
) -> Steps:
    """Sorted steps of the run from `left` to `right`, both included: at most twice `count`.

    That is every step if there are few. Otherwise it is `count` even ones, and both sides of each
    boundary, milestone and restart, unless those are too dense to be told apart.
    """
    last = math.ceil(min(max(right, 0), timeline.total - 1))
    first = math.floor(min(max(left, 0), last))
    if last - first < count:
        return np.arange(first, last + 1, dtype=np.int64)
    steps = set(np.linspace(first, last, max(count, 2)).round().astype(np.int64).tolist())
    room = count // 3
    for series in turns_of(timeline, first, last):
        turns = list(islice(series, room + 1))
        if len(turns) <= room:
            room -= len(turns)
            # The step after too: some schedulers keep the old rate at the boundary itself.
            around = (turn + offset for turn in turns for offset in (-1, 0, 1))
            steps.update(step for step in around if first <= step <= last)
    return np.array(sorted(steps), dtype=np.int64)
