"""The names of downloads."""

import unicodedata

_MOST_BYTES = 150  # file systems take 255


def file_stem(name: str) -> str:
    """Keeps the letters and digits of any script, with an underscore for whatever lies between."""
    # Not \w, which lacks the marks that Hindi and Thai write their vowels with.
    spaced = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in name)
    return "_".join(spaced.split()).encode()[:_MOST_BYTES].decode(errors="ignore")
