"""The worker process: imports one framework and traces jobs for the process that started it.

Messages are pickled tuples of (kind, job id, payload) on its standard streams.
In:  "trace" with (plan, steps, a preview's steps or None), "drop", and "rest" with the most
     steps that a job may have left and still go on.
Out: "ready" with its fingerprint, "working" when it turns to a job, "rates" with an array,
     and "done" with an error or None.
"""

import gc
import importlib
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np

from lrviz.engine.fingerprint import fingerprint
from lrviz.libraries.previewable import answers_out_of_order
from lrviz.model.curve import Rates, Steps
from lrviz.runtimes.common import picked, positions_of, through_loop

Message = tuple[str, int, Any]

LONG_STEPS = 20_000  # a job with more steps left than this gives way to the page
_REST_SECONDS = 0.2  # about as long as the page takes to draw an edit
_WORK_BETWEEN_RESTS_SECONDS = 0.1  # so that endless edits cannot starve a long trace
# Each message takes the server's interpreter lock from a page, so they are few, and small.
_REPORT_SECONDS = 0.05
_REPORT_STEPS = 50_000


@dataclass
class _Tracing:
    chunks: Iterator[Rates]
    steps_left: int


class _Worker:
    def __init__(
        self,
        backend: str,
        runner: ModuleType,
        orders: "queue.SimpleQueue[Message]",
        replies: BinaryIO,
    ) -> None:
        self._backend, self._runner, self._orders, self._replies = backend, runner, orders, replies
        self._jobs: dict[int, _Tracing] = {}
        self._rests_until, self._rests_above = 0.0, LONG_STEPS

    def serve(self) -> None:
        current = 0
        while True:
            if (job_id := self._next_job()) != current:
                self.send("working", current := job_id, None)
            self._advance(job_id)

    def send(self, kind: str, job_id: int, payload: object) -> None:
        pickle.dump((kind, job_id, payload), self._replies, protocol=pickle.HIGHEST_PROTOCOL)
        self._replies.flush()

    def _next_job(self) -> int:
        """Obeys the orders that have come, and waits until there is a job to go on with."""
        while True:
            # The shortest goes first, so that an edit is served in the middle of a long trace.
            job_id = min(self._jobs, key=lambda each: self._jobs[each].steps_left, default=0)
            pause = None
            if job_id:
                is_long = self._jobs[job_id].steps_left > self._rests_above
                pause = max(0.0, self._rests_until - time.monotonic()) if is_long else 0.0
            try:
                self._obey(*self._orders.get(timeout=pause))
            except queue.Empty:
                return job_id

    def _obey(self, kind: str, job_id: int, payload: Any) -> None:
        if kind == "trace":
            self._jobs[job_id] = self._begin(*payload)
        elif kind == "drop":
            self._jobs.pop(job_id, None)
        elif time.monotonic() > self._rests_until + _WORK_BETWEEN_RESTS_SECONDS:
            self._rests_until, self._rests_above = time.monotonic() + _REST_SECONDS, payload

    def _begin(self, plan: dict[str, Any], steps: int, chosen: Steps | None) -> _Tracing:
        if chosen is not None and answers_out_of_order(self._backend, plan, steps):
            return _Tracing(self._runner.preview(plan, positions_of(plan, chosen)), 0)
        chunks = through_loop(self._runner.trace, plan, steps)
        return _Tracing(chunks if chosen is None else picked(chunks, chosen), steps)

    def _advance(self, job_id: int) -> None:
        """Traces until an order comes, or until there is enough to report."""
        job, report_at = self._jobs[job_id], time.monotonic() + _REPORT_SECONDS
        chunks, count, error, is_done = [np.empty(0)], 0, None, False
        try:
            while count < _REPORT_STEPS and time.monotonic() < report_at:
                chunks.append(next(job.chunks))
                count += len(chunks[-1])
                if job.steps_left > count and not self._orders.empty():
                    break
        except StopIteration:
            is_done = True
        except Exception as raised:
            error, is_done = f"{type(raised).__name__}: {raised}", True
        job.steps_left -= count
        self.send("rates", job_id, np.concatenate(chunks))
        if is_done:
            del self._jobs[job_id]
            self.send("done", job_id, error)


def main(backend: str) -> None:
    # Frameworks print to standard output, so the messages get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    orders: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), orders), daemon=True).start()
    sys.setswitchinterval(0.0005)  # or an order waits 5 ms for each turn of the listening thread

    loaded = fingerprint(backend)
    gc.disable()  # importing makes little garbage, and collecting it takes a quarter of the time
    runner = importlib.import_module(f"lrviz.libraries.{backend}.runner")
    runner.prepare()
    gc.freeze()  # the framework stays, so no later collection need go through its objects
    gc.enable()
    worker = _Worker(backend, runner, orders, replies)
    worker.send("ready", 0, loaded)
    worker.serve()


def _listen(stream: BinaryIO, orders: "queue.SimpleQueue[Message]") -> None:
    """Ends the process when the parent's end of the pipe closes, even if it was killed."""
    try:
        while True:
            orders.put(pickle.load(stream))
    finally:
        sys.stderr.flush()
        os._exit(0)
