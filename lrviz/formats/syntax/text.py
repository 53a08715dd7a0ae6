"""From a file's bytes to its text, however an editor saved it."""

import codecs
import os
import re
from collections.abc import Iterator
from pathlib import Path

from lrviz.model.errors import InputError, did_you_mean
from lrviz.model.limits import MAX_CONFIG_BYTES, MAX_LOG_BYTES

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


_PICKLED = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_BLOCK = 2**20


class NotUnicode(InputError):
    """For a log or a script the nearest text will do, since only its names are in doubt."""

    as_windows_text: str


def too_large(what: str, limit: int = MAX_CONFIG_BYTES) -> InputError:
    return InputError(f"{what} is over the limit of {limit // 10**6} MB.")


def read_limited(path: str | os.PathLike[str]) -> bytes:
    try:
        with open(path, "rb") as file:
            # A pipe has no size, so the reading is bounded too.
            is_huge = os.fstat(file.fileno()).st_size > MAX_LOG_BYTES
            content = b"" if is_huge else file.read(MAX_LOG_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"There is no such file.{_near_miss(Path(path))}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"It cannot be read: {getattr(error, 'strerror', error)}.") from None
    if is_huge:
        raise too_large("The file", MAX_LOG_BYTES)
    return content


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
    if content.startswith(_PICKLED):
        raise InputError(
            "This is a binary archive or pickle, such as training_args.bin, a checkpoint or a "
            "spreadsheet. lrviz unpickles nothing: open the JSON, YAML or CSV form of it."
        )
    try:
        return _tidied(content.decode(_encoding_of(content)))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        refusal = NotUnicode(
            f"Line {line} is not {error.encoding.upper()} text. Save the file as UTF-8."
        )
        if error.encoding != "utf-8":
            raise InputError(str(refusal)) from None
    refusal.as_windows_text = _tidied(content.decode("cp1252", errors="replace"))
    raise refusal


def lines_of(text: str) -> Iterator[str]:
    """Without ever holding them all."""
    start = 0
    while start < len(text):
        stop = text.find("\n", start + _BLOCK)
        stop = len(text) if stop < 0 else stop
        yield from text[start:stop].split("\n")
        start = stop + 1


def _tidied(text: str) -> str:
    if "\0" in text:
        raise InputError("This is a binary file, and no TensorBoard event file.")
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
