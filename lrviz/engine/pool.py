"""Shares one worker per backend, and its finished curves, among all who ask."""

import atexit
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterable

from lrviz.backends import BACKENDS
from lrviz.engine.job import Job, Request
from lrviz.engine.process import WorkerProcess

_CACHE_BYTES = 512 * 2**20
_BYTES_PER_JOB = 4096


class Pool:
    def __init__(self, cache_bytes: int = _CACHE_BYTES) -> None:
        self._cache_bytes = cache_bytes
        self._lock = threading.RLock()
        self._workers: dict[str, WorkerProcess] = {}
        self._jobs: OrderedDict[Request, Job] = OrderedDict()  # least recently wanted first
        self._wanted: weakref.WeakKeyDictionary[object, dict[Request, Job]] = (
            weakref.WeakKeyDictionary()
        )

    def start(self, backend: str) -> WorkerProcess:
        """The backend's worker, started now if there is none or the last one died."""
        with self._lock:
            if backend not in self._workers or self._workers[backend].failure:
                self._workers[backend] = WorkerProcess(BACKENDS[backend])
            return self._workers[backend]

    def is_loading(self, backend: str) -> bool:
        worker = self._workers.get(backend)
        return worker is not None and not worker.is_ready and not worker.failure

    def want(self, owner: object, requests: Iterable[Request]) -> dict[Request, Job]:
        """Replaces what `owner` wants traced. Work that nobody wants any more is dropped.

        An owner keeps a failed job for as long as it wants it, so a framework that cannot load is
        not started over and over. To try again, `release` it first.
        """
        with self._lock:
            held = self._wanted.get(owner, {})
            jobs = {request: held.get(request) or self._job(request) for request in requests}
            self._wanted[owner] = jobs
            self._tidy()
            return jobs

    def release(self, owner: object) -> None:
        self.want(owner, [])

    def stop(self) -> None:
        with self._lock:
            while self._workers:
                self._workers.popitem()[1].stop()

    def _job(self, request: Request) -> Job:
        if request not in self._jobs or self._jobs[request].failure:
            self._jobs[request] = Job(request)
            self.start(request.backend).submit(self._jobs[request])
        self._jobs.move_to_end(request)
        return self._jobs[request]

    def _tidy(self) -> None:
        wanted = {request for jobs in self._wanted.values() for request in jobs}
        size = sum(map(_size_of, self._jobs))
        for request, job in list(self._jobs.items()):
            if request not in wanted and (job.curve is None or size > self._cache_bytes):
                if worker := self._workers.get(request.backend):
                    worker.cancel(job)
                del self._jobs[request]
                size -= _size_of(request)


def _size_of(request: Request) -> int:
    return (
        (16 if request.is_preview else 8) * request.rate_count + len(request.plan) + _BYTES_PER_JOB
    )


# By process id: a forked child cannot use its parent's pipes and threads.
_pools: dict[int, Pool] = {}


def shared_pool() -> Pool:
    return _pools.setdefault(os.getpid(), Pool())


@atexit.register
def _stop_shared_pool() -> None:
    shared_pool().stop()
