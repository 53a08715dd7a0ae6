"""The worker process: traces jobs on the libraries of one runtime, for the process that started it.

Messages are pickled tuples of (kind, job id, payload) on its standard streams.
In:  "load" with a library's name, "trace" with (that name, plan, steps, a preview's steps or None),
     "drop", and "rest" with the most steps that a job may have left and still go on.
Out: "loaded" with the library's fingerprint, or "unloadable" with the error, for each library in
     turn; "working" when it turns to a job, "rates" with an array, "observed" with what a loop
     did, "done" with an error or None.
"""

import gc
import importlib
import os
import pickle
import queue
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from lrviz.engine.fingerprint import fingerprint
from lrviz.libraries.previewable import answers_out_of_order
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.call import PlanData
from lrviz.model.curve import Rates, Steps
from lrviz.runtimes import program
from lrviz.runtimes.common import Runner, picked, positions_of, through_loop

Message = tuple[str, int, Any]

LONG_STEPS = 20_000  # a job with more steps left than this gives way to the page
_REST_SECONDS = 0.2  # about as long as the page takes to draw an edit
_WORK_BETWEEN_RESTS_SECONDS = 0.1  # so that endless edits cannot starve a long trace
# Each message takes the server's interpreter lock from a page, so they are few, and small.
_REPORT_SECONDS = 0.05
_REPORT_STEPS = 50_000
# A loop can be short and yet take minutes. After some reports of few steps, it goes last.
_FEW_STEPS, _MOST_SLOW_REPORTS = 100, 10


@dataclass
class _Tracing:
    chunks: Iterator[Rates]
    steps_left: int
    slow_reports: int = 0

    @property
    def rank(self) -> tuple[bool, int]:
        """The shortest goes first, so that an edit is served in the middle of a long trace."""
        return self.slow_reports > _MOST_SLOW_REPORTS, self.steps_left


class _Worker:
    def __init__(self, orders: "queue.SimpleQueue[Message]", replies: BinaryIO) -> None:
        self._orders, self._replies = orders, replies
        self._runners: dict[str, Runner] = {}
        self._loader, self._loads_left = ThreadPoolExecutor(max_workers=1), 0
        self._jobs: dict[int, _Tracing] = {}
        self._rests_until, self._rests_above = 0.0, LONG_STEPS

    def serve(self, first: str) -> None:
        # If the first library fails, the process ends: the runtime itself may be half imported.
        self.send("loaded", 0, self._load(first))
        current = 0
        while True:
            if (job_id := self._next_job()) != current:
                self.send("working", current := job_id, None)
            self._advance(job_id)

    def send(self, kind: str, job_id: int, payload: object) -> None:
        pickle.dump((kind, job_id, payload), self._replies, protocol=pickle.HIGHEST_PROTOCOL)
        self._replies.flush()

    def _load(self, backend: str) -> str:
        software = fingerprint(backend)
        os.environ.update(LIBRARIES[backend].environment)
        gc.disable()  # importing makes little garbage, and collecting takes a quarter of the time
        try:
            importlib.invalidate_caches()  # it may have been installed since the worker began
            runner = importlib.import_module(f"lrviz.libraries.{backend}.runner")
            self._runners[backend] = runner.RUNNER
            gc.freeze()  # the library stays, so no later collection need go through its objects
        finally:
            gc.enable()
        return software

    def _load_later(self, backend: str) -> None:
        """Runs on a thread of its own, so that edits on the loaded libraries are still served."""
        try:
            self._orders.put(("loaded", 0, self._load(backend)))
        except BaseException as raised:  # an import may also call sys.exit
            self._orders.put(("unloadable", 0, _described(raised)))

    def _next_job(self) -> int:
        """Obeys the orders that have come, and waits until there is a job to go on with."""
        while True:
            job_id = min(self._jobs, key=lambda each: self._jobs[each].rank, default=0)
            pause = None
            # A long trace would take the interpreter's lock from an import at each of its reads.
            if job_id and not (self._loads_left and self._jobs[job_id].steps_left > LONG_STEPS):
                is_long = self._jobs[job_id].steps_left > self._rests_above
                pause = max(0.0, self._rests_until - time.monotonic()) if is_long else 0.0
            try:
                self._obey(*self._orders.get(timeout=pause))
            except queue.Empty:
                return job_id

    def _obey(self, kind: str, job_id: int, payload: Any) -> None:
        if kind == "trace":
            self._jobs[job_id] = self._begin(job_id, *payload)
        elif kind == "drop":
            self._jobs.pop(job_id, None)
        elif kind == "load":
            self._loads_left += 1
            self._loader.submit(self._load_later, payload)
        elif kind in ("loaded", "unloadable"):
            self._loads_left -= 1
            self.send(kind, 0, payload)
        elif time.monotonic() > self._rests_until + _WORK_BETWEEN_RESTS_SECONDS:
            self._rests_until, self._rests_above = time.monotonic() + _REST_SECONDS, payload

    def _begin(
        self, job_id: int, backend: str, plan: PlanData, steps: int, chosen: Steps | None
    ) -> _Tracing:
        runner = self._runners[backend]
        if chosen is not None and answers_out_of_order(plan, steps):
            return _Tracing(runner.preview(plan, positions_of(plan, chosen)), 0)
        if "program" in plan:
            gc.collect()  # or what earlier loops left behind adds up to the worker's limit
            chunks = program.trace(plan, steps, partial(self.send, "observed", job_id))
        else:
            chunks = through_loop(runner, plan, steps)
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
            error, is_done = _described(raised), True
        job.steps_left -= count
        job.slow_reports += count < _FEW_STEPS and time.monotonic() > report_at
        self.send("rates", job_id, np.concatenate(chunks))
        if is_done:
            del self._jobs[job_id]
            self.send("done", job_id, error)


def _described(raised: BaseException) -> str:
    """A bare `assert` has no message, so its line stands in."""
    text = str(raised) or traceback.extract_tb(raised.__traceback__)[-1].line
    return f"{type(raised).__name__}: {text}".encode(errors="replace").decode()


def main(backend: str) -> None:
    """Loads that library, and serves until the parent's pipe closes."""
    # Frameworks print to standard output, so the messages get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    orders: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(os.fdopen(os.dup(0), "rb"), orders), daemon=True).start()
    sys.setswitchinterval(0.0005)  # or an order waits 5 ms for each turn of the listening thread
    _Worker(orders, replies).serve(backend)


def _listen(stream: BinaryIO, orders: "queue.SimpleQueue[Message]") -> None:
    """Ends the process when the parent's end of the pipe closes, even if it was killed."""
    try:
        while True:
            orders.put(pickle.load(stream))
    finally:
        sys.stderr.flush()
        os._exit(0)
