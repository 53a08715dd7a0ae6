"""Notices a worker that hangs or outgrows its memory."""

from contextlib import suppress
from dataclasses import dataclass

import psutil

CHECK_SECONDS = 0.25


@dataclass(frozen=True)
class Limits:
    """What a worker may take before it is stopped."""

    loading_seconds: float = 600  # TensorFlow can take minutes from a network drive
    silent_seconds: float = 60
    resident_bytes: int = 2 * 10**9


class Watchdog:
    """Times a worker's loading and its silence."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._silence = self._loading = 0.0

    def note_progress(self) -> None:
        """The worker has sent something."""
        self._silence = 0.0

    def note_load(self) -> None:
        """A library has loaded or failed to, so the next one has the whole time."""
        self._loading = 0.0

    def fault(self, limits: Limits, is_loading: bool, has_work: bool) -> str | None:
        """Call it every CHECK_SECONDS. The answer goes on from "The torch worker"."""
        # Counted in checks, not by the clock, so that a suspended server blames no worker.
        self._loading = self._loading + CHECK_SECONDS if is_loading else 0.0
        self._silence = self._silence + CHECK_SECONDS if has_work and not is_loading else 0.0
        if self._loading > limits.loading_seconds:
            return f"did not load within {limits.loading_seconds:g} s"
        if self._silence > limits.silent_seconds:
            return f"made no progress for {limits.silent_seconds:g} s"
        with suppress(psutil.Error):  # it has ended, which its pipe will tell
            if psutil.Process(self._pid).memory_info().rss > limits.resident_bytes:
                return f"ran out of memory (its limit is {limits.resident_bytes / 1e6:,.0f} MB)"
        return None
