"""Keeps finished jobs in memory for a while after the last owner has let go of them."""

from collections import OrderedDict

from lrviz.engine.job import Job, Request

_BYTES_PER_JOB = 4096


class RecentJobs:
    def __init__(self, most_bytes: int) -> None:
        self._room = most_bytes
        self._jobs: OrderedDict[Request, Job] = OrderedDict()  # oldest first

    def peek(self, request: Request) -> Job | None:
        return self._jobs.get(request)

    def take(self, request: Request) -> Job | None:
        if job := self._jobs.pop(request, None):
            self._room += _size_of(request)
        return job

    def keep(self, job: Job) -> None:
        self.take(job.request)
        self._jobs[job.request] = job
        self._room -= _size_of(job.request)
        while self._room < 0:
            self.take(next(iter(self._jobs)))


def _size_of(request: Request) -> int:
    bytes_per_step = 16 if request.is_preview else 8
    return bytes_per_step * request.rate_count + len(request.plan) + _BYTES_PER_JOB
