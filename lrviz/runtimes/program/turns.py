"""Runs a program on a thread of its own, a few milliseconds at a time, within limits."""

import io
import queue
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress

import psutil

_TURN_SECONDS = 0.005  # how long a preview may have to wait
_MAX_BYTES = 800 * 10**6
_LONGEST_ERROR = 1000


class Stop(BaseException):
    """Unwinds a program. It is no Exception, so that no library swallows it."""


class Turns:
    """The worker and the program's thread never run at once: `tick` hands the turn back."""

    def __init__(self) -> None:
        self.error: Exception | None = None
        self._ends_at = 0.0
        self._is_stopped = False
        self._to_program: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._to_worker: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def tick(self, _: object = None) -> None:
        """Called by the program in every round of a loop, and in every function."""
        if time.monotonic() > self._ends_at:
            if not self._is_stopped:
                self._to_worker.put(True)
                self._to_program.get()
            if self._is_stopped:
                raise Stop

    def stop_with(self, error: Exception) -> None:
        """Ends the program at its next turn."""
        self.error, self._is_stopped, self._ends_at = error, True, 0.0

    def run(self, program: Callable[[], None]) -> Iterator[float]:
        """Yields after each turn, with the processor time that it took unless it was the last."""
        self.error, self._is_stopped = None, False
        self._to_program, self._to_worker = queue.SimpleQueue(), queue.SimpleQueue()
        thread = threading.Thread(target=self._run, args=(program,), daemon=True)
        thread.start()
        most_bytes = getattr(psutil.Process().memory_info(), "data", 0) + _MAX_BYTES
        try:
            goes_on = True
            while goes_on:
                began = time.process_time()
                self._ends_at = 0.0 if self._is_stopped else time.monotonic() + _TURN_SECONDS
                # What a verbose callback prints would pile up in the worker's log on disk.
                unheard = redirect_stdout(io.StringIO())
                with _memory_limit(most_bytes), warnings.catch_warnings(action="ignore"), unheard:
                    self._to_program.put(None)
                    goes_on = self._to_worker.get()
                yield (time.process_time() - began) * goes_on
        finally:
            self._is_stopped, self._ends_at = True, 0.0
            self._to_program.put(None)
            thread.join()

    def _run(self, program: Callable[[], None]) -> None:
        self._to_program.get()
        try:
            program()
        except Stop:
            pass
        except Exception as error:
            # Its text is the program's choice, so it is made within the limits, and kept short.
            with suppress(MemoryError, RecursionError):
                self.error = MemoryError("its error's message is too long")
                if len(text := str(error)) > _LONGEST_ERROR:
                    error = RuntimeError(text[:_LONGEST_ERROR]).with_traceback(error.__traceback__)
                self.error = error
        finally:
            self._to_worker.put(False)


@contextmanager
def _memory_limit(most_bytes: int) -> Iterator[None]:
    """Makes any larger allocation a MemoryError. Elsewhere the worker's own limit has to do."""
    if sys.platform != "linux":
        yield
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    limit = most_bytes if soft == resource.RLIM_INFINITY else min(soft, most_bytes)
    resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
