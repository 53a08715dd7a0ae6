"""The worker process: imports one framework and traces jobs for the process that started it.

Messages are pickled tuples on its standard streams.
In:  (job id, plan, steps) starts a job, and (job id, None, 0) drops it.
Out: ("ready", 0, None), ("rates", job id, array) and ("done", job id, error or None).
"""

import importlib
import os
import pickle
import queue
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from lrviz.backends.runner import positions_of, through_loop
from lrviz.model.curve import Rates, Steps

Order = tuple[int, dict[str, Any] | None, int | Steps]


@dataclass
class _Tracing:
    chunks: Iterator[Rates]
    steps_left: int


def main(backend: str) -> None:
    # Frameworks print to standard output, so the messages get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), orders), daemon=True).start()

    runner = importlib.import_module(f"lrviz.backends.{backend}.runner")
    runner.prepare()
    _send(replies, "ready", 0, None)

    jobs: dict[int, _Tracing] = {}
    while True:
        while not jobs or not orders.empty():
            job_id, plan, steps = orders.get()
            if plan is None:
                jobs.pop(job_id, None)
            elif not isinstance(steps, int):
                jobs[job_id] = _Tracing(runner.preview(plan, positions_of(plan, steps)), 0)
            else:
                jobs[job_id] = _Tracing(through_loop(runner.trace, plan, steps), steps)
        # The shortest goes first, so that an edit is served in the middle of a long trace.
        job_id = min(jobs, key=lambda each: jobs[each].steps_left)
        try:
            rates = next(jobs[job_id].chunks)
        except Exception as error:
            is_finished = isinstance(error, StopIteration)
            del jobs[job_id]
            _send(
                replies, "done", job_id, None if is_finished else f"{type(error).__name__}: {error}"
            )
        else:
            jobs[job_id].steps_left -= len(rates)
            _send(replies, "rates", job_id, rates)


def _listen(stream: BinaryIO, orders: "queue.SimpleQueue[Order]") -> None:
    """Ends the process when the parent's end of the pipe closes, even if it was killed."""
    try:
        while True:
            orders.put(pickle.load(stream))
    finally:
        sys.stderr.flush()
        os._exit(0)


def _send(stream: BinaryIO, kind: str, job_id: int, payload: object) -> None:
    pickle.dump((kind, job_id, payload), stream, protocol=pickle.HIGHEST_PROTOCOL)
    stream.flush()
