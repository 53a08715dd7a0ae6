"""Reads any supported file into a workspace, recognising it by its content."""

import os
from collections.abc import Mapping

from lrviz.formats.context import Values
from lrviz.formats.loader import Source, open_together
from lrviz.model.run import Run
from lrviz.model.workspace import Workspace


def read(
    content: bytes | str, run: Run | None = None, values: Mapping[str, object] | None = None
) -> Workspace:
    """The workspace in a file's content or in pasted text, with `run` laid over its own."""
    return open_together([Source("", content)], Values(values, run))


def read_file(path: str | os.PathLike[str]) -> Workspace:
    """The workspace in one file."""
    return open_together([Source.of_file(path)], Values())
