"""From a file's bytes to its text, however an editor saved it."""

import codecs
import os
import re
from pathlib import Path

from lrviz.model.errors import InputError, did_you_mean
from lrviz.model.limits import MAX_CONFIG_BYTES

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def too_large(what: str) -> InputError:
    return InputError(f"{what} is over the limit of {MAX_CONFIG_BYTES // 10**6} MB.")


def read_limited(path: str | os.PathLike[str]) -> bytes:
    """At most one byte past the limit: enough to refuse a huge file without reading it."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"There is no such file.{_near_miss(Path(path))}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"It cannot be read: {getattr(error, 'strerror', error)}.") from None


def _near_miss(path: Path) -> str:
    try:
        names = os.listdir(path.parent)
    except OSError:
        return ""
    return f" {did_you_mean(path.name, names)}".rstrip()


def decode(content: bytes | str) -> str:
    """Unicode text with plain newlines, and without a Markdown fence around it."""
    if isinstance(content, str):
        content = content.encode(errors="replace")
    if len(content) > MAX_CONFIG_BYTES:
        raise too_large("The file")
    try:
        text = content.decode(_encoding_of(content))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise InputError(
            f"Line {line} is not {error.encoding.upper()} text. Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise InputError("This is a binary file. A workspace is YAML or JSON text.")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    fenced = re.fullmatch(
        r"\s*```\w*\n(.*\n)```\s*", text, flags=re.DOTALL
    )  # as copied from a chat
    return f"\n{fenced[1]}" if fenced else text


def _encoding_of(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero halves of its first two characters.
    if content[1:4:2] == b"\0\0":
        return "utf-16-le"
    return "utf-16-be" if content[0:4:2] == b"\0\0" else "utf-8"
