"""Keeps finished curves on disk. Whatever goes wrong here, the curve is just traced again.

A file is a CRC-32, a header, the scheduler's error and what a loop observed as JSON, and the
rates as doubles.
"""

import contextlib
import hashlib
import json
import os
import queue
import struct
import tempfile
import threading
import weakref
import zlib
from pathlib import Path

import numpy as np
import platformdirs

from lrviz.engine.job import Request
from lrviz.model.curve import Curve

_DISK_BYTES = 2**30
_SUFFIX = ".lrviz-curve"  # nothing else in the folder is ever removed
_CHECKSUM = struct.Struct("<I")
_HEADER = struct.Struct("<32sQI")  # the key, how many rates, and the JSON's size
_MOST_WAITING = 32
_MOST_FILES = 4096
# These say more about the machine at that moment than about the schedule.
_PASSING_ERRORS = ("TimeoutError", "MemoryError", "ResourceExhaustedError", "JaxRuntimeError")


def cache_folder() -> Path | None:
    """From LRVIZ_CACHE, or the user's cache folder. None if the cache is off."""
    setting = os.environ.get("LRVIZ_CACHE", "")
    if setting.lower() in ("off", "0"):
        return None
    return Path(os.path.expanduser(setting or platformdirs.user_cache_dir("lrviz", False)))


class DiskCache:
    """A folder of curves, within a size. The least recently used are removed first."""

    def __init__(self, folder: Path, most_bytes: int = _DISK_BYTES) -> None:
        self._folder, self._most_bytes = folder.absolute(), most_bytes
        self._room = 0  # what may be written before the folder is measured again
        # Weakly, so that a slow disk keeps no curve in memory that the pool has evicted.
        self._waiting: queue.Queue[tuple[bytes, weakref.ref[Curve]]] = queue.Queue(_MOST_WAITING)
        threading.Thread(target=self._write_waiting, name="lrviz-cache", daemon=True).start()

    def load(self, request: Request, fingerprint: str) -> Curve | None:
        """The saved curve, if there is a sound one from the same software."""
        key = _key(request, fingerprint)
        try:
            curve = self._read(key, request.steps)
        except (OSError, ValueError, struct.error):
            return None
        with contextlib.suppress(OSError):
            os.utime(self._path(key))  # the oldest go first
        return curve

    def save(self, request: Request, fingerprint: str, curve: Curve) -> None:
        """Returns at once. If the disk cannot keep up, the curve is not saved."""
        is_lasting = not (curve.error or "").startswith(_PASSING_ERRORS)
        if is_lasting and not request.is_preview and curve.lr.nbytes <= self._most_bytes // 2:
            with contextlib.suppress(queue.Full):
                self._waiting.put_nowait((_key(request, fingerprint), weakref.ref(curve)))

    def flush(self) -> None:
        """Waits until the saved curves have been written."""
        self._waiting.join()

    def _path(self, key: bytes) -> Path:
        return self._folder / (key.hex() + _SUFFIX)

    def _read(self, key: bytes, steps: int) -> Curve:
        with self._path(key).open("rb") as file:
            (checksum,) = _CHECKSUM.unpack(file.read(_CHECKSUM.size))
            saved_key, count, text_size = _HEADER.unpack(header := file.read(_HEADER.size))
            size = file.tell() + text_size + 8 * count
            if saved_key != key or count > steps or size != os.fstat(file.fileno()).st_size:
                raise ValueError("not this curve's file")
            text, rates = file.read(text_size), np.empty(count, dtype="<f8")
            file.readinto(rates.data)
        if zlib.crc32(rates.data, zlib.crc32(header + text)) != checksum:
            raise ValueError("damaged")
        rates.flags.writeable = False
        error, observed = json.loads(text)
        return Curve(rates, error, None, observed)

    def _write_waiting(self) -> None:
        while True:
            with contextlib.suppress(OSError, MemoryError):
                self._write(*self._waiting.get())
            self._waiting.task_done()

    def _write(self, key: bytes, held: weakref.ref[Curve]) -> None:
        if (curve := held()) is None:
            return
        text = json.dumps([curve.error, curve._observed]).encode()
        rates = np.ascontiguousarray(curve.lr, dtype="<f8")
        head = _HEADER.pack(key, len(rates), len(text)) + text
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._make_room(self._charge(_CHECKSUM.size + len(head) + rates.nbytes))
        # With the suffix, a draft that a crash leaves behind is removed in its turn.
        descriptor, draft = tempfile.mkstemp(_SUFFIX, "draft-", self._folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_CHECKSUM.pack(zlib.crc32(rates.data, zlib.crc32(head))) + head)
                file.write(rates.data)
            os.replace(draft, self._path(key))
        finally:
            Path(draft).unlink(missing_ok=True)

    def _charge(self, size: int) -> int:
        """A small file counts for more than its size, which bounds their number too."""
        return max(size, self._most_bytes // _MOST_FILES)

    def _make_room(self, size: int) -> None:
        if size > self._room:
            # Listing the folder is slow, so it makes room for many small files at once.
            self._room = max(size, self._most_bytes // 32)
            files = []
            for path in self._folder.glob(f"*{_SUFFIX}"):
                with contextlib.suppress(OSError):  # another lrviz may be tidying too
                    status = path.stat()
                    files.append((status.st_mtime_ns, self._charge(status.st_size), path))
            used = self._room
            for _, charge, path in sorted(files, reverse=True):
                if (used := used + charge) > self._most_bytes:
                    with contextlib.suppress(OSError):
                        path.unlink()
        self._room -= size


def _key(request: Request, fingerprint: str) -> bytes:
    text = f"{fingerprint} {request.backend} {request.steps} {request.plan}"
    return hashlib.sha256(text.encode()).digest()
