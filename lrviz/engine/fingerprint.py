"""A digest of the software that traces a backend's curves. A saved curve is good for one only."""

import hashlib
import os
import platform
import sys
from functools import cache
from importlib import metadata, util
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_RUN_BY_WORKERS = ("engine", "libraries", "model", "runtimes", "schedulers")
_BUILT_ON = {
    "keras": ("tensorflow",),
    "transformers": ("torch",),
    "deepspeed": ("torch",),
    "optax": ("jax", "jaxlib"),
}


@cache
def fingerprint(backend: str) -> str:
    packages = (backend, *_BUILT_ON.get(backend, ()), "numpy")
    facts = [sys.version, platform.machine(), _version("lrviz"), source_digest(_PACKAGE)]
    facts += [f"{name} {_version(name)} {_installation(name)}" for name in packages]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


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


def _installation(name: str) -> str:
    """Tells apart builds that share a version, or go by another name, as tensorflow-cpu does."""
    spec = util.find_spec(name)
    return f"{spec.origin} {os.stat(spec.origin).st_mtime_ns}" if spec and spec.origin else ""
