"""Reads any supported file into a workspace, recognising it by its content."""

import os
from collections.abc import Callable

from lrviz.formats import link, structured, workspace_file
from lrviz.formats.text import decode, read_limited
from lrviz.formats.trainers import TRAINERS, aws
from lrviz.model.errors import InputError, listed
from lrviz.model.run import Run
from lrviz.model.workspace import Workspace


def read(content: bytes | str, run: Run | None = None) -> Workspace:
    """The workspace in a file's content or in pasted text, with `run` laid over its own."""
    text = decode(content)
    if link.is_link(text):
        text = link.unpack(text)
    data = aws.read_text(text) or structured.parse(text)
    if data is None:
        raise InputError("The file is empty. A workspace has version, run and schedules.")
    if isinstance(data, dict):
        if "schedules" not in data:
            data = next(filter(None, (each.read(data) for each in TRAINERS.values())), data)
        if {"version", "run", "schedules"} & {str(key).lower() for key in data}:
            return workspace_file.from_data(data, run)
    trainers = listed(each.LABEL for each in TRAINERS.values())
    raise InputError(
        "This is not an lrviz workspace, which is a YAML or JSON mapping with version, run and "
        f"schedules. Nor is it a config of {trainers}."
    )


def read_named(name: str, content: Callable[[], bytes], run: Run | None = None) -> Workspace:
    """Like `read`, with the file's name in front of any message."""
    try:
        return read(content(), run)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def read_file(path: str | os.PathLike[str], run: Run | None = None) -> Workspace:
    return read_named(os.fspath(path), lambda: read_limited(path), run)
