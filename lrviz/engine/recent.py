"""Keeps finished jobs in memory for a while after the last owner has let go of them."""

from collections import OrderedDict

from lrviz.engine.job import Job, Request


class RecentJobs:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._bytes = most_bytes, 0
        self._jobs: OrderedDict[Request, Job] = OrderedDict()  # oldest first

    def peek(self, request: Request) -> Job | None:
        return self._jobs.get(request)

    def take(self, request: Request) -> Job | None:
        if job := self._jobs.pop(request, None):
            self._bytes -= request.size
        return job

    def keep(self, job: Job) -> None:
        self.take(job.request)
        self._jobs[job.request] = job
        self._bytes += job.request.size
        self.shrink_to(self._most_bytes)

    def shrink_to(self, most_bytes: int) -> None:
        while self._jobs and self._bytes > most_bytes:
            self.take(next(iter(self._jobs)))
