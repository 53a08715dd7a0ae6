"""Keeps a saved log's packed columns away from the YAML parser and writer, which are slow."""

import re
from collections.abc import Callable

from lrviz.formats.syntax import structured
from lrviz.model.limits import MAX_CONFIG_BYTES
from lrviz.model.log import PACKED


def set_aside(text: str) -> tuple[str, Callable[[str], str]]:
    """The text with a short mark for each packed column, and the way to put those back."""
    columns: list[str] = []

    def mark(column: re.Match[str]) -> str:
        columns.append(column[0])
        return f"packed:{len(columns)}:x"

    def put_back(marked: str) -> str:
        return re.sub(r"packed:(\d+):x", lambda each: columns[int(each[1]) - 1], marked)

    return PACKED.sub(mark, text), put_back


def parse_large(text: str) -> object:
    """A file that is over the limit, which its logs' packed points do not count towards."""
    rest, put_back = set_aside(text)
    if len(rest) > MAX_CONFIG_BYTES or rest == text:
        return None

    def restored(node: object) -> object:
        if isinstance(node, dict):
            return {key: restored(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(restored, node))
        return put_back(node) if isinstance(node, str) else node

    return restored(structured.parse(rest))
