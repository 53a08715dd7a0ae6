"""Operators and mathematical functions, on values that are known, unknown or step-dependent."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from lrviz.formats.script.values import Array, Sym, Unknown, depending_on, is_number, unknowns_in
from lrviz.model.functions import MATH_NAMES, bounded, bounded_power, bounded_round

MOST_ITEMS = 2000

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": bounded_power,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "neg": operator.neg,
    "not": operator.not_,
    "min": min,
    "max": max,
    "abs": abs,
    "int": int,
    "float": float,
    "round": bounded_round,
    **{f"math.{n}": getattr(math, n) for n in MATH_NAMES if callable(getattr(math, n))},
}
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "/": 1, "**": 1}
_FLAGS = ("<", "<=", ">", ">=", "==", "!=", "not")


def apply(op: str, *args: Any) -> Any:
    # Arithmetic on a range only works if it came from arange.
    args = tuple(Array(a) if isinstance(a, range) and not a[MOST_ITEMS:] else a for a in args)
    if any(isinstance(arg, Array) for arg in args):
        return _elementwise(op)(*args)
    if op in ("and", "or"):
        return _either(op, *args)
    if any(isinstance(arg, Unknown) for arg in args):
        return depending_on(*args)
    if any(isinstance(arg, Sym) for arg in args):
        return _symbolic(op, args)
    if op == "+" or op == "*":
        sizes = [len(arg) if isinstance(arg, list | tuple | str) else arg for arg in args]
        if (
            sizes != list(args)
            and all(map(is_number, sizes))
            and _OPERATORS[op](*sizes) > MOST_ITEMS
        ):
            return Unknown(why="a list or text that is too long", is_opaque=True)
    elif (op == "%" and isinstance(args[0], str)) or (
        op not in ("==", "!=", "not") and not all(isinstance(a, int | float | str) for a in args)
    ):
        return Unknown(is_opaque=True)
    try:
        result = bounded(_OPERATORS[op](*args))
    except ZeroDivisionError:
        return Unknown(why="a division by zero")
    except (ArithmeticError, TypeError, ValueError, MemoryError) as error:
        return Unknown(why=f"arithmetic that fails ({error})"[:120])
    return Unknown(why="a complex number") if isinstance(result, complex) else result


def _symbolic(op: str, args: tuple[Any, ...]) -> Any:
    if not all(isinstance(arg, Sym) or is_number(arg) for arg in args):
        return (
            op == "!=" if op in ("==", "!=") else Unknown(varies=True, why="arithmetic on a list")
        )
    is_plain = isinstance(args[0], Sym) and args[0].op not in _FLAGS
    if is_plain and op in _NEUTRAL and is_number(args[1]) and args[1] == _NEUTRAL[op]:
        return args[0]
    if (
        op in ("+", "*")
        and is_number(args[0])
        and args[0] == _NEUTRAL[op]
        and args[1].op not in _FLAGS
    ):
        return args[1]
    return args[0] if op == "float" and is_plain else Sym(op, args)


def _either(op: str, first: Any, second: Any) -> Any:
    if not isinstance(first, Sym | Unknown):
        return second if bool(first) == (op == "and") else first
    if op == "and" and second is False:
        return False
    if isinstance(first, Unknown) or isinstance(second, Unknown):
        return depending_on(first, second)
    return first if second is (op == "and") else Sym(op, (first, second))


def choose(test: Any, then: Any, otherwise: Any) -> Any:
    if not isinstance(test, Sym | Unknown):
        return then if test else otherwise
    if then is otherwise or (
        type(then) is type(otherwise) and isinstance(then, int | float | str) and then == otherwise
    ):
        return then
    if (
        isinstance(then, list | tuple)
        and type(then) is type(otherwise)
        and len(then) == len(otherwise)
    ):
        return type(then)(choose(test, a, b) for a, b in zip(then, otherwise, strict=True))
    if unknowns_in([test, then, otherwise], 1):
        return depending_on(test, then, otherwise)
    if all(each is None or isinstance(each, int | float | Sym) for each in (then, otherwise)):
        return Sym("if", (test, then, otherwise))
    return Unknown(varies=True, why="a choice between objects that depends on the step")


def total(items: list[Any], start: Any = 0) -> Any:
    return reduce(lambda a, b: apply("+", a, b), items, start)


def item_at(items: list[Any] | tuple[Any, ...], index: Sym) -> Any:
    """Past the list's end the script would raise, and the function gives NaN, which is no rate."""
    result: Any = math.nan
    for position in reversed(range(len(items))):
        result = choose(apply("==", index, position), items[position], result)
    return result


def _elementwise(op: str) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        length = next((len(arg) for arg in args if isinstance(arg, list | tuple)), None)
        if length is None:
            return apply(op, *args)
        rows = zip(
            *(a if isinstance(a, list | tuple) else [a] * length for a in args), strict=False
        )
        return Array(apply(op, *row) for row in rows)

    return function


def _clip(value: Any, low: Any = None, high: Any = None, **limits: Any) -> Any:
    low = next((v for key, v in limits.items() if key.endswith("min")), low)
    high = next((v for key, v in limits.items() if key.endswith("max")), high)
    value = value if low is None else apply("max", value, low)
    return value if high is None else apply("min", value, high)


def _interpolated(x: Any, steps: list[Any], rates: list[Any]) -> Any:
    if isinstance(x, list):
        return Array(_interpolated(each, steps, rates) for each in x)
    result = rates[-1]
    for n in reversed(range(len(steps) - 1)):
        share = apply("/", apply("-", x, steps[n]), apply("-", steps[n + 1], steps[n]))
        line = apply("+", rates[n], apply("*", apply("-", rates[n + 1], rates[n]), share))
        result = (
            choose(apply("<", x, steps[n + 1]), line, result)
            if steps[n] != steps[n + 1]
            else result
        )
    return choose(apply("<", x, steps[0]), rates[0], result)


def _same(value: Any, *_: Any, **__: Any) -> Any:
    return Array(value) if isinstance(value, list | tuple) else value


_SPELLINGS = {
    "+": "add",
    "-": "subtract sub",
    "*": "multiply mul",
    "/": "divide truediv true_divide div realdiv",
    "//": "floordiv floor_divide",
    "%": "mod floormod remainder",
    "**": "pow power",
    "<": "less lt",
    "<=": "less_equal le",
    ">": "greater gt",
    ">=": "greater_equal ge",
    "==": "equal",
    "!=": "not_equal",
    "neg": "negative",
    "not": "logical_not",
    "and": "logical_and",
    "or": "logical_or",
    "min": "minimum",
    "max": "maximum",
    "abs": "abs absolute",
    "round": "round rint",
    "math.acos": "arccos",
    "math.asin": "arcsin",
    "math.atan": "arctan",
}
_OF_ONE_NUMBER = "ceil cos cosh exp expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh trunc"
# By their last names in NumPy, torch, TensorFlow, keras.ops and jax.numpy.
ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(op) for op, names in _SPELLINGS.items() for name in names.split()},
    **{name: _elementwise(f"math.{name}") for name in _OF_ONE_NUMBER.split()},
    **dict.fromkeys(("constant", "convert_to_tensor", "array", "asarray", "tensor"), _same),
    **dict.fromkeys(("as_tensor", "identity", "stop_gradient", "float32", "float64"), _same),
    **dict.fromkeys(("clip", "clip_by_value", "clamp"), _clip),
    **dict.fromkeys(("sum", "reduce_sum", "count_nonzero"), lambda items: total(list(items))),
    "where": lambda condition, x, y: choose(condition, x, y),
    "rsqrt": lambda x: apply("/", 1.0, apply("math.sqrt", x)),
    "square": lambda x: apply("**", x, 2),
    "reciprocal": lambda x: apply("/", 1.0, x),
    "divide_no_nan": lambda x, y: choose(apply("==", y, 0), 0.0, apply("/", x, y)),
    "interp": _interpolated,
    "min": lambda items: apply("min", *items),
    "max": lambda items: apply("max", *items),
}


def negated(test: Any) -> Any:
    opposites = {"<": ">=", ">=": "<", ">": "<=", "<=": ">", "==": "!=", "!=": "=="}
    if isinstance(test, Sym) and test.op in opposites:
        return Sym(opposites[test.op], test.args)
    return apply("not", test)


def substituted(value: Any, stand_ins: dict[Sym, Any], is_final: bool = True) -> Any:
    """With stand-ins in place, and folded. Unless `is_final`, they may hold others of them."""
    done: dict[Sym, Any] = {}

    def rebuilt(node: Any) -> Any:
        if not isinstance(node, Sym) or node.op == "unknown":
            return node
        if node in stand_ins and is_final:
            return stand_ins[node]
        if node not in done:
            done[node] = result = rebuilt(stand_ins[node]) if node in stand_ins else folded(node)
            if isinstance(result, Sym) and result.args and not result.name:
                result.name = node.name
        return done[node]

    def folded(node: Sym) -> Any:
        if node.op == "if" and not isinstance(test := rebuilt(node.args[0]), Sym | Unknown):
            return rebuilt(node.args[1 if test else 2])
        args = tuple(map(rebuilt, node.args))
        if all(new is old for new, old in zip(args, node.args, strict=True)):
            return node
        if node.op == "call":
            return args[1] if isinstance(args[1], Unknown) else Sym("call", args)
        if node.op == "+" and (whole := _rejoined(*args) or _rejoined(*reversed(args))):
            return whole
        return choose(*args) if node.op == "if" else apply(node.op, *args)

    return rebuilt(value)


def _rejoined(epochs: Any, rest: Any) -> Any:
    """step // n * n + step % n is the step, whatever n is."""
    if not (isinstance(epochs, Sym) and isinstance(rest, Sym) and rest.op == "%"):
        return None
    if epochs.op == "+" and (whole := _rejoined(epochs.args[1], rest)):
        return apply("+", whole, epochs.args[0])
    for epoch, size in (epochs.args, epochs.args[::-1]) if epochs.op == "*" else ():
        is_quotient = isinstance(epoch, Sym) and epoch.op == "//" and epoch.args == rest.args
        if is_quotient and size == rest.args[1]:
            return rest.args[0]
    return None
