"""A digest of the software that traces a library's curves. A saved curve is good for one only."""

import hashlib
import os
import platform
import sys
from functools import cache
from importlib import metadata, util
from pathlib import Path

from lrviz.libraries.registry import LIBRARIES

_PACKAGE = Path(__file__).parents[1]
_RUN_BY_WORKERS = ("engine", "libraries", "model", "runtimes")


@cache
def fingerprint(backend: str) -> str:
    """A digest of Python, lrviz, the library and its runtime."""
    packages = (backend, *LIBRARIES[backend].runtime.packages, "numpy")
    facts = [sys.version, platform.machine(), _own_source(), *map(_installed, packages)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


# Cached: a worker that loads another library later still runs the code that it began with.
@cache
def _own_source() -> str:
    return f"{_version('lrviz')} {source_digest(_PACKAGE)}"


def source_digest(package: Path) -> str:
    """In a clone, the source changes while the version stays."""
    digest = hashlib.sha256()
    for folder in _RUN_BY_WORKERS:
        for path in sorted((package / folder).rglob("*.py")):
            if path.is_file():  # an editor's lock is a link to nowhere
                digest.update(path.read_bytes())
    return digest.hexdigest()


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""


@cache
def _installed(name: str) -> str:
    """The file tells apart builds that share a version, or go by another name (tensorflow-cpu)."""
    spec = util.find_spec(name)
    file = f"{spec.origin} {os.stat(spec.origin).st_mtime_ns}" if spec and spec.origin else ""
    return f"{name} {_version(name)} {file}"
