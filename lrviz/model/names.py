"""Users' names where there is little room, and as the names of files."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import groupby, zip_longest

# With the punctuation before it. A number such as 1.5e-4 is one word, and a long word is several.
_WORD = re.compile(r"[\W_]{0,3}(?:[^\W_]|(?<=\d)[.,](?=\d)|(?<=\de)-){1,10}|.")
_LONGEST_STEM = 56  # a letter takes up to 4 of the 255 bytes that a file's name may have


def short_names(names: Iterable[str], most: int = 32) -> dict[str, str]:
    """Each name on one line at most `most` letters wide, with the words that tell it apart.

    No two come out alike.
    """
    words = {name: _WORD.findall(" ".join(name.split())) for name in names}
    labels: dict[str, str] = {}
    for name, own in words.items():
        label = stem = _shortened(own, [each for each in words.values() if each != own], most)
        number = 1
        while label in labels.values():
            number += 1
            label = f"{stem[: most - len(f' ({number})')]} ({number})"
        labels[name] = label
    return labels


def file_stem(name: str, others: Iterable[str] = ()) -> str:
    """The letters and digits of `name`, in any script, with underscores between.

    Behind a letter it is a module's name. A long one keeps what tells it from `others`.
    """
    names = [unicodedata.normalize("NFKC", each) for each in (name, *others)]
    label = short_names(names, _LONGEST_STEM)[names[0]]
    return "_".join("".join(c if f"a{c}".isidentifier() else " " for c in label).split())


def _shortened(words: list[str], others: list[list[str]], most: int) -> str:
    if _width(whole := "".join(words)) <= most:
        return whole
    last = len(words) - 1
    forks = {min(_first_difference(words, other), last) for other in others}
    kept: set[int] = set()
    for index in (*sorted(forks, reverse=True), 0, last):
        if _width(_joined(words, kept | {index})) <= most:
            kept.add(index)
    for order in (range(last), range(last, 0, -1)):
        for index in order:
            if _width(_joined(words, kept | {index})) > most:
                break
            kept.add(index)
    return _joined(words, kept)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _first_difference(words: Sequence[str], other: Sequence[str]) -> int:
    return next(index for index, (a, b) in enumerate(zip_longest(words, other)) if a != b)


def _joined(words: list[str], kept: set[int]) -> str:
    runs = groupby(range(len(words)), kept.__contains__)
    return "".join(
        "".join(words[index] for index in run).lstrip(" _-,/") if is_kept else "…"
        for is_kept, run in runs
    )
