"""The numbers in a user's function that may come from the run's length.

A function holds only values: `TOTAL_STEPS - WARMUP` has become 1900 by the time it is opened.
"""

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from lrviz.model.call import Function
from lrviz.model.functions import parse_function

_LEAST_COUNT = 3  # 1 and 2 are part of nearly every formula
_NUMERATORS = (1, math.pi, 2 * math.pi, math.pi / 2)  # of a length that is multiplied in


def numbers_in(function: Function) -> list[float]:
    tree = parse_function(source_of(function))
    return [value for _, value, _ in _constants(tree)]


def source_of(function: Function) -> str:
    return function.definition or function.expression


def with_end(function: Function, old: int, new: int) -> Function:
    """Counts that are the total, one off it, or what is left of it after a shorter one, grow."""
    tree = parse_function(source_of(function))
    counts = [length for _, _, length in _constants(tree) if length]
    ends = {old - 1, old, old + 1}
    ends |= {end - count for end in ends for count in counts if 2 * count <= old}
    return _with_lengths(function, lambda length: length + (new - old) * (length in ends))


def in_proportion(function: Function, ratio: float) -> Function:
    return _with_lengths(function, lambda length: round(length * ratio))


def _with_lengths(function: Function, changed: Callable[[int], int]) -> Function:
    tree, is_changed = parse_function(source_of(function)), False
    for node, value, length in _constants(tree):
        if length and (new := changed(length)) != length and new > 0:
            node.value = type(value)(new) if value == length else value * length / new
            is_changed = True
    if not is_changed:
        return function
    source = ast.unparse(tree)
    if function.definition:
        return replace(function, definition=source)
    return replace(function, expression=source)


def _constants(tree: ast.AST) -> Iterator[tuple[ast.Constant, float, int | None]]:
    """Each with its value, and the number of steps that it may stand for."""
    for parent in ast.walk(tree):
        operator = type(getattr(parent, "op", None))
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.Constant) and isinstance(value := node.value, int | float):
                length = None if operator is ast.Pow else _length(value, operator is ast.Mult)
                yield node, value, length


def _length(value: float, is_factor: bool) -> int | None:
    if not 1e-12 < value < 1e12:
        return None
    lengths = [each / value for each in _NUMERATORS] if is_factor else [value]
    # 0.1 * x is a floor far more often than a length of 10.
    least = 11 if is_factor else _LEAST_COUNT
    whole = (round(each) for each in lengths if math.isclose(each, round(each), rel_tol=1e-12))
    return next((each for each in whole if each >= least), None)
