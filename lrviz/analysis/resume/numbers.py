"""The numbers in a user's function that may come from the run's length.

A function holds only values: `TOTAL_STEPS - WARMUP` has become 1900 by the time it is opened.
"""

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

from lrviz.model.call import Function
from lrviz.model.functions import parse_function

_LEAST_COUNT = 3  # 1 and 2 are part of nearly every formula
_NUMERATORS = (1, math.pi, 2 * math.pi, math.pi / 2)  # of a length that is multiplied in

# A count of steps, the k of `k * step`, or the gamma of `gamma ** step`.
_Role = Literal["count", "slope", "gamma"] | None


def with_end(function: Function, old: int, new: int) -> Function:
    """The function for a `new` total: lengths at or near the `old`, or the rest of it, grow."""
    tree = parse_function(function.source)
    lengths = filter(None, (_length(value, role) for _, value, role in _constants(tree)))
    ends = {old - 1, old, old + 1}
    ends |= {end - length for length in lengths if 2 * length <= old for end in ends}

    def growth(length: int | None) -> float:
        return (length + new - old) / length if length and length in ends else 1

    return _stretched(function, growth)


def in_proportion(function: Function, ratio: float) -> Function:
    """The function with every length multiplied by `ratio`."""
    return _stretched(function, lambda length: round(length * ratio) / length if length else ratio)


def _stretched(function: Function, growth: Callable[[int | None], float]) -> Function:
    """`growth` gives the factor for a length, or for a pace that stands for no whole one."""
    tree, is_changed = parse_function(function.source), False
    for node, value, role in _constants(tree):
        if role and 0 < (factor := growth(_length(value, role))) != 1:
            if role == "count":
                node.value = type(value)(round(value * factor))
            else:
                node.value = value / factor if role == "slope" else value ** (1 / factor)
            is_changed = True
    if not is_changed:
        return function
    source = ast.unparse(tree)
    if function.definition:
        return replace(function, definition=source)
    return replace(function, expression=source)


def _constants(tree: ast.Lambda | ast.FunctionDef) -> Iterator[tuple[ast.Constant, float, _Role]]:
    step = tree.args.args[0].arg if tree.args.args else ""
    beside: dict[ast.AST, list[ast.AST]] = {}  # the factors of the product that each is part of
    for parent in ast.walk(tree):
        for node in ast.iter_child_nodes(parent):
            for factor in (factors := _factors(node)):
                beside.setdefault(factor, factors)
            if isinstance(node, ast.Constant) and isinstance(value := node.value, int | float):
                yield node, value, _role(value, parent, beside[node], step)


def _role(value: float, parent: ast.AST, factors: list[ast.AST], step: str) -> _Role:
    match parent:
        case ast.BinOp(op=ast.Pow(), right=exponent):
            return "gamma" if 0 < value < 1 and _is_step(exponent, step) else None
        case ast.BinOp(op=ast.Mult()) | ast.UnaryOp() if len(factors) > 1:
            # Beside anything else it is a rate or a floor, as in `0.001 * step / 100`.
            factors = [each for each in factors if not isinstance(each, ast.Attribute)]  # math.pi
            is_slope = len(factors) == 2 and any(_is_step(each, step) for each in factors)
            return "slope" if is_slope and 1e-12 < value < 1 else None
    return "count" if _LEAST_COUNT <= value < 1e12 and value == round(value) else None


def _factors(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.BinOp(op=ast.Mult() | ast.Div()):
            return [*_factors(node.left), *_factors(node.right)]
        case ast.UnaryOp():
            return _factors(node.operand)
    return [node]


def _is_step(node: ast.AST, step: str) -> bool:
    """The step itself, or counted from another."""
    match node:
        case ast.BinOp(op=ast.Add() | ast.Sub(), right=ast.Constant()):
            return _is_step(node.left, step)
        case ast.Call(func=ast.Name("max" | "float")):
            return any(_is_step(each, step) for each in node.args)
    return isinstance(node, ast.Name) and node.id == step


def _length(value: float, role: _Role) -> int | None:
    """The whole number of steps that it stands for."""
    lengths = [each / value for each in _NUMERATORS] if role == "slope" else [value]
    whole = (round(each) for each in lengths if math.isclose(each, round(each), rel_tol=1e-12))
    return next(whole, None) if role else None
