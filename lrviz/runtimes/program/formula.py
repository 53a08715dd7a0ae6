"""Rewrites a loop that sets its rate by hand as a function of the step, to be proved."""

import ast
import copy
import math
from collections.abc import Iterator
from typing import Any

_Loop = ast.For | ast.While
STEP, _RATE = "steps_taken", "the_rate"


def formula_of(tree: ast.Module, constants: dict[str, Any]) -> tuple[str, list[ast.stmt]]:
    """How often the rate is set, and the body of a function of STEP that counts those times.

    `constants` loses the names that the loops assign. Any other kind of loop makes it raise.
    """
    [loops] = _paths_to_updates(tree.body, [])
    turns = [*loops[1:], next(each for each in loops[-1].body if _is_update(each))]
    heads = [loop.body[: loop.body.index(turn)] for loop, turn in zip(loops, turns, strict=True)]
    heads = [_simplified(copy.deepcopy(head)) for head in heads]
    depth = [index for index, head in enumerate(heads) if _RATE in _stored(head)][-1]
    for name in _stored(loops[:1]):
        constants.pop(name, None)
    body: list[ast.stmt] = []
    before = tree.body[: tree.body.index(loops[0])]
    for index, loop in enumerate(loops[: depth + 1]):
        size = math.prod(len(_range_of(each)) for each in loops[index + 1 : depth + 1])
        rounds = STEP if size == 1 else f"{STEP} // {size}"
        own = f"{rounds} % {len(_range_of(loop))}" if index else rounds
        if isinstance(loop, ast.For) and isinstance(loop.target, ast.Name):
            numbers = _range_of(loop)
            body += _counting(loop.target.id, numbers.start, numbers.step, own)
        for name, stride in _counters(loop):
            if (first := _first_value(name, before)) is not None:
                body += _counting(name, first, stride, rounds)
        body += heads[index]
    result = ast.parse(f"return {_RATE}").body
    return "update" if depth == len(loops) - 1 else "epoch", _needed(body, {_RATE}) + result


def _is_update(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and ast.unparse(node).endswith(".step()")


def _paths_to_updates(body: list[ast.stmt], loops: list[_Loop]) -> Iterator[list[_Loop]]:
    for node in body:
        if _is_update(node):
            yield loops
        elif isinstance(node, _Loop):
            yield from _paths_to_updates(node.body, [*loops, node])


def _range_of(loop: _Loop) -> range:
    match loop:
        case ast.For(iter=ast.Call(func=ast.Name(id="range"), args=limits)):
            return range(*map(ast.literal_eval, limits))
        case ast.For(iter=ast.Call(func=ast.Attribute(attr="count"), args=[])):
            return range(2**62)
    raise LookupError


def _counters(loop: _Loop) -> Iterator[tuple[str, Any]]:
    for node in loop.body:
        match node:
            case ast.AugAssign(ast.Name(id=name), ast.Add(), ast.Constant(value=stride)):
                yield name, stride
            case ast.Assign([ast.Name(id=name)], ast.BinOp(old, ast.Add(), ast.Constant(stride))):
                yield from [(name, stride)] * (ast.unparse(old) == name)


def _first_value(name: str, before: list[ast.stmt]) -> Any:
    for node in reversed(before):
        match node:
            case ast.Assign([ast.Name(id=target)], value) if target == name:
                return ast.literal_eval(value)
    return None


def _counting(name: str, first: Any, stride: Any, rounds: str) -> list[ast.stmt]:
    value = rounds if stride == 1 else f"{stride} * ({rounds})"
    value += f" + {first}" if first else ""
    return ast.parse(f"{name} = {value}").body


def _simplified(body: list[ast.stmt]) -> list[ast.stmt]:
    """Only assignments and ifs. A write to a group's rate becomes one to _RATE."""
    kept: list[ast.stmt] = []
    for node in body:
        match node:
            case ast.Assign([ast.Subscript(slice=ast.Constant(value="lr"))], value):
                kept.append(ast.Assign([ast.Name(_RATE, ast.Store())], value, lineno=0))
            case ast.Assign([ast.Name()]) | ast.AugAssign(ast.Name()):
                kept.append(node)
            case ast.For():
                kept += _simplified(node.body)
            case ast.If():
                kept.append(ast.If(node.test, _simplified(node.body), _simplified(node.orelse)))
    return kept


def _names(nodes: Any, context: type) -> set[str]:
    every = (each for node in nodes for each in ast.walk(node))
    return {each.id for each in every if isinstance(each, ast.Name) and type(each.ctx) is context}


def _stored(nodes: Any) -> set[str]:
    return _names(nodes, ast.Store)


def _needed(body: list[ast.stmt], wanted: set[str]) -> list[ast.stmt]:
    """The statements that the wanted names depend on."""
    kept: list[ast.stmt] = []
    for node in reversed(body):
        if not _stored([node]) & wanted:
            continue
        if isinstance(node, ast.If):
            then, otherwise = _needed(node.body, wanted), _needed(node.orelse, wanted)
            test = node.test if then else ast.UnaryOp(ast.Not(), node.test)
            node = ast.If(test, then or otherwise, otherwise if then else [])
        wanted |= _names([node], ast.Load)
        kept.append(node)
    return kept[::-1]
