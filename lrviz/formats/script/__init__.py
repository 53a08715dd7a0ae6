"""Reads the schedulers out of Python, which is parsed and followed but never executed."""

from lrviz.formats.reading import Reading
from lrviz.model.fields import Data


def read(cells: list[str], reading: Reading) -> Data | None:
    return None
