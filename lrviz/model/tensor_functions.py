"""A user's function, rewritten for a framework that compiles its schedules.

Both sides of every `if` are computed, in float32, and `where` chooses between them.
"""

import ast
import itertools
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from lrviz.model.errors import quote
from lrviz.model.functions import parse_function

_SAME_NAME = "abs ceil cos cosh exp expm1 floor log log10 log1p log2 round sin sinh sqrt tan tanh"
_OPS = {name: name for name in [*_SAME_NAME.split(), "trunc"]}
_OPS |= {"acos": "arccos", "asin": "arcsin", "atan": "arctan", "fabs": "abs", "int": "trunc"}
_PAIRWISE = {"min": "minimum", "max": "maximum", "pow": "power"}
# What each is imported as, and the module that a runner has loaded for it.
_MODULES = {"keras.ops": ("keras", "keras"), "jnp": ("jnp", "jax.numpy")}
_AS_FLOAT = {"keras.ops": 'keras.ops.cast({}, "float32")', "jnp": 'jnp.asarray({}, "float32")'}


@dataclass(frozen=True)
class _Code:
    text: str
    is_flag: bool = False


def tensor_source(source: str, ops: str, name: str) -> str:
    """The `def` in terms of `ops`. Raises a ValueError for what has no counterpart there."""
    node = parse_function(source)
    body: list[ast.stmt]
    body = node.body if isinstance(node, ast.FunctionDef) else [ast.Return(node.body)]
    parameters = [argument.arg for argument in node.args.args]
    writer = _Writer(ops, {each.id for each in ast.walk(node) if isinstance(each, ast.Name)})
    if node.args.defaults or writer.taken & {"keras", "jnp"}:
        raise ValueError("here it can have no default values, and no name keras or jnp.")
    writer.assign(parameters[0], _Code(_AS_FLOAT[ops].format(parameters[0])), None)
    writer.block(body, None)
    *earlier, (last_case, result) = writer.returns
    result = writer.where(last_case, result, "math.nan") if not writer.ends(body) else result
    for case, value in reversed(earlier):
        writer.lines.append(f"{writer.result} = {writer.where(case, value, result)}")
        result = writer.result
    lines = [f"def {name}({', '.join(parameters)}):", *writer.lines, f"return {result}"]
    return "\n    ".join(ast.unparse(ast.parse(x)) if n else x for n, x in enumerate(lines))


def tensor_function(source: str, ops: str) -> Callable[..., Any]:
    """The function itself. Only a worker may call this. It has only floats, so it is bounded."""
    name, module = _MODULES[ops]
    namespace: dict[str, Any] = {"__builtins__": {}, "math": math, name: sys.modules[module]}
    exec(tensor_source(source, ops, "__function"), namespace)
    function: Callable[..., Any] = namespace["__function"]
    return function


class _Writer:
    def __init__(self, ops: str, taken: set[str]) -> None:
        self.ops, self.taken = ops, taken
        self.lines: list[str] = []
        self.returns: list[tuple[str | None, str]] = []
        self.assigned: set[str] = set()
        self.result = self.fresh("result")

    def fresh(self, stem: str) -> str:
        names = (f"{stem}_{number}" if number else stem for number in itertools.count())
        self.taken.add(name := next(each for each in names if each not in self.taken))
        return name

    def kept(self, stem: str, text: str) -> str:
        self.lines.append(f"{(name := self.fresh(stem))} = {text}")
        return name

    def where(self, case: str | None, then: str, otherwise: str) -> str:
        return f"{self.ops}.where({case}, {then}, {otherwise})" if case else then

    def both(self, first: str | None, second: str) -> str:
        return f"{self.ops}.logical_and({first}, {second})" if first else second

    def ends(self, body: list[ast.stmt]) -> bool:
        return any(
            isinstance(each, ast.Return)
            or (isinstance(each, ast.If) and self.ends(each.body) and self.ends(each.orelse))
            for each in body
        )

    def assign(self, name: str, value: _Code, case: str | None) -> None:
        text = self.as_number(value)
        text = self.where(case, text, name) if name in self.assigned else text
        self.lines.append(f"{name} = {text}")
        self.assigned.add(name)

    def block(self, body: list[ast.stmt], case: str | None) -> None:
        for statement in body:
            match statement:
                case ast.Return(value=ast.expr() as value):
                    text = self.number(value)
                    self.returns.append((case, self.kept("rate", text) if case else text))
                    return
                case ast.Assign(targets=targets, value=value):
                    first, *others = map(ast.unparse, targets)
                    self.assign(first, self.code(value), case)
                    for other in others:
                        self.assign(other, _Code(first), case)
                case ast.AugAssign(target=target, op=operator, value=value):
                    changed = self.code(ast.BinOp(target, operator, value))
                    self.assign(ast.unparse(target), changed, case)
                case ast.If(test=test, body=then, orelse=otherwise):
                    holds = self.kept("case", self.both(case, self.flag(test)))
                    self.block(then, holds)
                    fails = self.both(case, f"{self.ops}.logical_not({holds})")
                    self.block(otherwise, case if self.ends(then) else fails)
                    if self.ends([statement]):
                        return

    def as_number(self, code: _Code) -> str:
        return _AS_FLOAT[self.ops].format(code.text) if code.is_flag else code.text

    def number(self, node: ast.expr) -> str:
        return self.as_number(self.code(node))

    def flag(self, node: ast.expr) -> str:
        code = self.code(node)
        return code.text if code.is_flag else f"({code.text} != 0.0)"

    def folded(self, op: str, texts: list[str]) -> str:
        return reduce(lambda result, text: f"{self.ops}.{op}({result}, {text})", texts)

    def code(self, node: ast.expr) -> _Code:
        match node:
            case ast.Constant(value=int() | float() as value):
                return _Code(repr(float(value)))
            case ast.BinOp(left=left, op=operator, right=right):
                a, b = (ast.Name(f"({self.number(side)})") for side in (left, right))
                return _Code(ast.unparse(ast.BinOp(a, operator, b)))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _Code(f"{self.ops}.logical_not({self.flag(operand)})", True)
            case ast.UnaryOp(op=operator, operand=operand):
                return _Code(f"{'-' * isinstance(operator, ast.USub)}({self.number(operand)})")
            case ast.Compare(left=left, ops=operators, comparators=others):
                sides = [ast.Name(f"({self.number(side)})") for side in (left, *others)]
                tests = zip(itertools.pairwise(sides), operators, strict=True)
                texts = [ast.unparse(ast.Compare(a, [op], [b])) for (a, b), op in tests]
                return _Code(self.folded("logical_and", texts), True)
            case ast.BoolOp(op=operator, values=values):
                codes = [self.code(value) for value in values]
                if all(code.is_flag for code in codes):
                    op = "logical_and" if isinstance(operator, ast.And) else "logical_or"
                    return _Code(self.folded(op, [code.text for code in codes]), True)
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return _Code(self.where(self.flag(test), self.number(then), self.number(otherwise)))
            case ast.Call(func=function, args=arguments, keywords=[]):
                name = ast.unparse(function).removeprefix("math.")
                texts = [self.number(argument) for argument in arguments]
                if name in _PAIRWISE and len(texts) > 1:
                    return _Code(self.folded(_PAIRWISE[name], texts))
                if len(texts) == 1 and name in _OPS:
                    return _Code(f"{self.ops}.{_OPS[name]}({texts[0]})")
                if len(texts) == 1 and name.startswith(("float", "schedule_")):
                    return _Code(texts[0] if name == "float" else f"{name}({texts[0]})")
            case ast.Name() | ast.Attribute():
                return _Code(ast.unparse(node))
        raise ValueError(f"{quote(ast.unparse(node))} has no counterpart in a compiled schedule.")
