"""Puts warnings into an exported file, in a way that its consumer passes over."""

import json
import textwrap
from collections.abc import Sequence

KEY = "_comment"  # JSON has no comments, and the consumers of these configs ignore other keys
_WIDTH = 98


def printable(line: str) -> str:
    """The line without control codes, which must reach neither a comment nor a terminal."""
    return "".join(char if char.isprintable() else " " for char in line)


def with_notes(text: str, extension: str, notes: Sequence[str]) -> str:
    """The text with the notes on top: as comments, or in JSON under a key of their own."""
    if not notes:
        return text
    if extension == "json":
        data = json.loads(text)
        return json.dumps({KEY: [*notes, *data.pop(KEY, ())]} | data, indent=2) + "\n"
    lines = [line for note in notes for line in textwrap.wrap(printable(note), _WIDTH)]
    # Python would take "coding: NAME" in one of the first two lines for the file's encoding.
    return "".join(f"# {line}".rstrip() + "\n" for line in ["Before you train:", "", *lines]) + text
