"""Reads files into workspaces, and holds the table of export targets."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from lrviz.engine.tracing import Progress
from lrviz.formats import csv_file, keras_code, link, torch_code, workspace_file
from lrviz.formats.text import decode, read_limited
from lrviz.model.errors import InputError, quote, suggest
from lrviz.model.run import Run
from lrviz.model.workspace import Workspace


@dataclass(frozen=True)
class Target:
    label: str
    extension: str
    language: str  # for highlighting
    write: Callable[[Workspace, str | None, Progress | None], str]


TARGETS = {
    "torch": Target("torch", "py", "python", lambda ws, name, _: torch_code.write(ws, name)),
    "keras": Target("Keras", "py", "python", lambda ws, name, _: keras_code.write(ws, name)),
    "yaml": Target("YAML", "yaml", "yaml", lambda ws, name, _: workspace_file.to_yaml(ws, name)),
    "json": Target("JSON", "json", "json", lambda ws, name, _: workspace_file.to_json(ws, name)),
    "csv": Target("CSV", "csv", "text", csv_file.write),
}


def target_named(name: str) -> Target:
    if str(name).lower() not in TARGETS:
        raise InputError(f"There is no export target {quote(name)}. {suggest(name, TARGETS)}")
    return TARGETS[name.lower()]


def read(content: bytes | str, run: Run | None = None) -> Workspace:
    """The workspace in a file's content or in pasted text, with `run` laid over its own."""
    text = decode(content)
    return workspace_file.read(link.unpack(text) if link.is_link(text) else text, run)


def read_named(name: str, content: Callable[[], bytes], run: Run | None = None) -> Workspace:
    """Like `read`, with the file's name in front of any message."""
    try:
        return read(content(), run)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def read_file(path: str | os.PathLike[str], run: Run | None = None) -> Workspace:
    return read_named(os.fspath(path), lambda: read_limited(path), run)
