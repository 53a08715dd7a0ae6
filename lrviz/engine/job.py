"""One trace: what was asked for, and how far it has got."""

import json
import threading
import time
from dataclasses import dataclass

import numpy as np

from lrviz.backends import Backend
from lrviz.model.call import Plan
from lrviz.model.curve import Curve, Rates
from lrviz.model.timeline import Timeline


class WorkerError(RuntimeError):
    """A framework could not be loaded, or its process died. The input is not at fault."""


@dataclass(frozen=True)
class Request:
    """Equal requests give equal curves, so this is also the cache's key."""

    backend: str
    plan: str  # JSON
    steps: int

    @classmethod
    def of(
        cls, timeline: Timeline, backend: Backend, group: str | None = None, read: str = "lr"
    ) -> "Request":
        """`read` is the optimizer's setting to trace: some torch schedulers move momentum."""
        return cls.of_plan(backend.plan(timeline, group), backend, timeline.total, read)

    @classmethod
    def of_plan(cls, plan: Plan, backend: Backend, steps: int, read: str = "lr") -> "Request":
        return cls(backend.name, json.dumps(plan.to_data() | {"read": read}), steps)


class Job:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.asked_at = time.monotonic()
        self.steps_done = 0
        self.curve: Curve | None = None
        self.failure: str | None = None
        self.finished = threading.Event()
        self._rates: Rates = np.empty(request.steps)

    def extend(self, rates: Rates) -> None:
        self._rates[self.steps_done : self.steps_done + len(rates)] = rates
        self.steps_done += len(rates)

    def finish(self, error: str | None) -> None:
        rates = self._rates[: self.steps_done]
        rates.flags.writeable = False  # shared by everyone who asks for this curve
        self.curve = Curve(rates, error)
        self.finished.set()

    def fail(self, failure: str) -> None:
        self.failure = failure
        self.finished.set()

    def result(self) -> Curve:
        self.finished.wait()
        if self.curve is None:
            raise WorkerError(self.failure)
        return self.curve
