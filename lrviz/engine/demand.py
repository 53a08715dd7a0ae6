"""What one owner, a visitor or a waiting call, wants of the pool."""

import math
import time

from lrviz.engine.job import Job, Request


class Demand:
    """An owner's jobs, by purpose, and when it last used them."""

    def __init__(self) -> None:
        self.purposes: dict[str, dict[Request, Job]] = {}
        self.asked_at = time.monotonic()
        self.in_use_until = 0.0

    @property
    def jobs(self) -> set[Job]:
        return {job for jobs in self.purposes.values() for job in jobs.values()}

    @property
    def size(self) -> int:
        return sum(job.request.size for job in self.jobs)

    @property
    def holds_curves(self) -> bool:
        return not all(job.is_queued or job.failure or job.request.is_preview for job in self.jobs)

    @property
    def queued_since(self) -> float:
        return min((job.asked_at for job in self.jobs if job.is_queued), default=math.inf)

    @property
    def idle_seconds(self) -> float:
        """Since it last asked for or used a curve, or one was traced for it."""
        begun = [job for job in self.jobs if not job.is_queued]
        if not all(job.finished.is_set() for job in begun):
            return 0.0
        moments = [self.asked_at, self.in_use_until, *(job.ended_at for job in begun)]
        return time.monotonic() - max(moments)

    def give_up_curves(self) -> None:
        """They are traced again, or read from disk, when it next asks for them."""
        for purpose, jobs in self.purposes.items():
            kept = {key: job for key, job in jobs.items() if key.is_preview or not job.curve}
            self.purposes[purpose] = kept
