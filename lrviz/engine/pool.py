"""Shares one worker per backend, and its finished curves, among all who ask."""

import atexit
import os
import threading
import weakref
from collections.abc import Iterable

from lrviz.backends import BACKENDS
from lrviz.engine.disk import DiskCache, cache_folder
from lrviz.engine.fingerprint import fingerprint
from lrviz.engine.job import Job, Request
from lrviz.engine.process import WorkerProcess
from lrviz.engine.recent import RecentJobs
from lrviz.engine.watch import Limits
from lrviz.engine.worker import LONG_STEPS

_CACHE_BYTES = 256 * 2**20
_LIMITS = Limits()


class Pool:
    def __init__(
        self,
        cache_bytes: int = _CACHE_BYTES,
        disk: DiskCache | None = None,
        limits: Limits = _LIMITS,
    ) -> None:
        self._disk, self._limits = disk, limits
        self._lock = threading.RLock()
        self._workers: dict[str, WorkerProcess] = {}
        self._wanted: weakref.WeakKeyDictionary[object, dict[Request, Job]] = (
            weakref.WeakKeyDictionary()
        )
        self._held: dict[Request, Job] = {}  # what anyone wants
        # Apart, so that a long drag pushes out no full trace.
        self._traces, self._previews = RecentJobs(cache_bytes), RecentJobs(cache_bytes // 32)

    def start(self, backend: str) -> WorkerProcess:
        """The backend's worker, started now if there is none or the last one died."""
        with self._lock:
            if backend not in self._workers or self._workers[backend].failure:
                self._workers[backend] = WorkerProcess(
                    BACKENDS[backend], self._limits, self._disk, self._submit
                )
            return self._workers[backend]

    def is_loading(self, backend: str) -> bool:
        worker = self._workers.get(backend)
        return worker is not None and not worker.is_ready and not worker.failure

    def want(self, owner: object, requests: Iterable[Request]) -> dict[Request, Job]:
        """Replaces what `owner` wants traced. Work that nobody wants any more is dropped.

        A curve that is in memory or on disk comes back finished, and so does a preview of one.
        An owner keeps a failed job for as long as it wants it, so a framework that cannot load is
        not started over and over. To try again, `release` it first.
        """
        with self._lock:
            own, jobs, new = self._wanted.get(owner, {}), {}, []
            for request in dict.fromkeys(requests):
                if not (job := own.get(request) or self._known(request)):
                    new.append(job := Job(request))
                if not job.failure:
                    self._held[request] = job
                jobs[request] = job
            self._wanted[owner] = jobs
            self._let_go_of_unwanted()
        self._begin(new)
        return jobs

    def release(self, owner: object) -> None:
        self.want(owner, [])

    def stop(self) -> None:
        with self._lock:
            while self._workers:
                self._workers.popitem()[1].stop()
        if self._disk:
            self._disk.flush()

    def _recent(self, request: Request) -> RecentJobs:
        return self._previews if request.is_preview else self._traces

    def _known(self, request: Request) -> Job | None:
        job = self._held.get(request) or self._recent(request).take(request)
        return None if job is None or job.failure else job

    def _let_go_of_unwanted(self) -> None:
        wanted = {job for jobs in self._wanted.values() for job in jobs.values()}
        for job in [job for job in self._held.values() if job not in wanted]:
            del self._held[job.request]
            if worker := self._workers.get(job.request.backend):
                worker.cancel(job)
            if job.curve:
                self._recent(job.request).keep(job)
            elif not job.failure:
                job.fail("The trace was cancelled.")

    def _begin(self, jobs: list[Job]) -> None:
        """Outside the lock, since reading a long curve must not hold up other visitors."""
        try:
            for job in sorted(jobs, key=lambda job: job.request.is_preview):
                self._recall(job)
        finally:  # even if interrupted: others may be waiting for these jobs by now
            pending = [job for job in jobs if not job.finished.is_set()]
            with self._lock:
                if any(job.request.rate_count <= LONG_STEPS for job in pending):
                    # While a preview is drawn, even a short trace would take the browser's core.
                    is_drawing = any(job.request.is_preview for job in pending)
                    for worker in self._workers.values():
                        worker.rest(0 if is_drawing else LONG_STEPS)
                for job in sorted(pending, key=lambda job: job.request.rate_count):
                    self._submit(job)

    def _recall(self, job: Job) -> None:
        request = job.request
        if (chosen := request.chosen_steps) is not None:
            whole = self._held.get(request.whole) or self._traces.peek(request.whole)
            if whole and (curve := whole.curve):
                job.extend(curve.lr[chosen[chosen < len(curve.lr)]])
                job.finish(curve.error)
        elif self._disk and (curve := self._disk.load(request, fingerprint(request.backend))):
            job.finish_with(curve)

    def _submit(self, job: Job) -> None:
        backend = job.request.backend
        with self._lock:
            try:
                while not job.finished.is_set() and not self.start(backend).submit(job):
                    pass  # that worker ended just now
            except OSError as error:
                job.fail(f"The {BACKENDS[backend].label} worker could not be started: {error}")


# By process id: a forked child cannot use its parent's pipes and threads.
_pools: dict[int, Pool] = {}


def shared_pool() -> Pool:
    if os.getpid() not in _pools:
        folder = cache_folder()
        _pools.setdefault(os.getpid(), Pool(disk=DiskCache(folder) if folder else None))
    return _pools[os.getpid()]


@atexit.register
def _stop_shared_pool() -> None:
    if pool := _pools.get(os.getpid()):
        pool.stop()
