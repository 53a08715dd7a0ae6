"""Starts one worker process and talks to it."""

import contextlib
import itertools
import json
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from lrviz.backends import Backend
from lrviz.engine.job import Job
from lrviz.engine.worker import Order

# A fresh interpreter, unlike multiprocessing, needs no __main__ guard in the caller's script.
# It finds this very lrviz, and -P keeps a torch.py in the working folder from being imported.
_BOOTSTRAP = (
    "import sys; sys.path.insert(0, sys.argv[1]); import lrviz; del sys.path[0]; "
    "from lrviz.engine.worker import main; main(sys.argv[2])"
)
_CPU_ONLY = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1", "OMP_NUM_THREADS": "1"}


class WorkerProcess:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.is_ready = False
        self.failure: str | None = None
        self._jobs: dict[int, Job] = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._orders: queue.SimpleQueue[Order | None] = queue.SimpleQueue()
        self._chatter = tempfile.TemporaryFile()  # noqa: SIM115 (closed when the worker ends)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP, str(Path(__file__).parents[2]), backend.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._chatter,
            env={**os.environ, **_CPU_ONLY, **backend.environment},
            start_new_session=True,  # interrupting a notebook cell must not end the worker
        )
        # Writing has its own thread: a full pipe must not hold up a page.
        for loop in (self._read, self._write):
            threading.Thread(target=loop, name=f"lrviz-{backend.name}", daemon=True).start()

    def submit(self, job: Job) -> None:
        with self._lock:
            if self.failure:
                job.fail(self.failure)
                return
            self._jobs[job_id := next(self._ids)] = job
            request = job.request
            steps = request.steps if request.chosen_steps is None else request.chosen_steps
            self._orders.put((job_id, json.loads(request.plan), steps))

    def cancel(self, job: Job) -> None:
        with self._lock:
            for job_id in [job_id for job_id, each in self._jobs.items() if each is job]:
                del self._jobs[job_id]
                self._orders.put((job_id, None, 0))
                job.fail("The trace was cancelled.")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _write(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as stream:
            while order := self._orders.get():
                pickle.dump(order, stream)
                stream.flush()

    def _read(self) -> None:
        assert self._process.stdout
        with contextlib.suppress(EOFError, pickle.UnpicklingError), self._process.stdout as stream:
            while True:
                kind, job_id, payload = pickle.load(stream)
                with self._lock:
                    if kind == "ready":
                        self.is_ready = True
                    elif job_id in self._jobs and kind == "rates":
                        self._jobs[job_id].extend(payload)
                    elif job_id in self._jobs:
                        self._jobs.pop(job_id).finish(payload)
        failure = self._cause_of_death()
        self._orders.put(None)
        with self._lock:
            self.failure = failure
            while self._jobs:
                self._jobs.popitem()[1].fail(failure)

    def _cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=10)
        self.stop()
        with self._chatter as chatter:
            chatter.seek(0)
            last_words = chatter.read().decode(errors="replace").strip().splitlines()[-1:]
        label, code = self.backend.label, self._process.returncode
        if not self.is_ready and code == 1:
            return f"{label} could not be loaded: {''.join(last_words)}"
        return f"The {label} worker ended unexpectedly (exit code {code})."
