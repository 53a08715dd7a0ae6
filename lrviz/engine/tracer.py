"""Tracing for callers that wait: the API and the command line."""

from collections.abc import Callable, Sequence

from lrviz.engine.job import Request
from lrviz.engine.pool import shared_pool
from lrviz.model.curve import Curve
from lrviz.model.program import Program

# Gets the steps traced so far, the steps in all, and the libraries that are still loading.
Progress = Callable[[int, int, list[str]], None]


class _Caller:
    """Stands for one waiting call in the pool."""


def trace_all(requests: Sequence[Request], progress: Progress | None = None) -> list[Curve]:
    """Waits for the curves, which are traced side by side."""
    pool, caller = shared_pool(), _Caller()
    try:
        jobs = pool.want(caller, requests)
        backends = dict.fromkeys(request.backend for request in requests)
        for job in jobs.values():
            while not job.finished.wait(0.1):
                if progress:
                    done = sum(each.steps_done for each in jobs.values())
                    total = sum(request.steps for request in jobs)
                    progress(done, total, [name for name in backends if pool.is_loading(name)])
        return [jobs[request].result() for request in requests]
    finally:
        pool.release(caller)


def run_program(
    program: Program, most_steps: int = 2_000_000, progress: Progress | None = None
) -> Curve:
    """A loop's curve up to its own end, which shows how long the run is."""
    return trace_all([Request.of_program(program, most_steps, is_open_ended=True)], progress)[0]
