"""The numeric functions of math, NumPy, torch, TensorFlow, Keras and JAX, all as plain Python."""

import bisect
import math
from collections.abc import Callable
from functools import partial, reduce

from lrviz.formats.script import containers
from lrviz.formats.script.machine import Machine
from lrviz.formats.script.operators import (
    binary,
    compare,
    computed,
    is_array,
    negated,
    number,
    truth,
    unknown_in,
)
from lrviz.formats.script.values import UNSET, Call, Code, Items, Unknown, Value, is_constant
from lrviz.model.functions import MATH_NAMES, bounded_round

PACKAGES = ("math", "numpy", "torch", "jax", "keras", "tensorflow", "tf_keras", "bisect")
NUMBERS = {"pi": math.pi, "e": math.e, "tau": math.tau, "inf": math.inf, "Inf": math.inf}

_SPELLINGS = {
    "power": "pow",
    "absolute": "abs",
    "maximum": "max",
    "minimum": "min",
    "reduce_sum": "sum",
    "reduce_max": "max",
    "reduce_min": "min",
    "arccos": "acos",
    "clip_by_value": "clip",
    "clamp": "clip",
    "select": "where",
    "cat": "concatenate",
    "concat": "concatenate",
    "hstack": "concatenate",
    "bisect": "bisect_right",
    "switch": "cond",
}
_SYMBOLS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "truediv": "/", "div": "/"},
    **{"floordiv": "//", "floor_divide": "//", "mod": "%", "floormod": "%", "remainder": "%"},
    **{"pow": "**", "logical_and": "&", "logical_or": "|"},
}
_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_COMPARISONS |= {"equal": "==", "not_equal": "!="}
_PYTHON: dict[str, Callable[..., Value]] = {
    **{name: getattr(math, name) for name in MATH_NAMES if callable(getattr(math, name))},
    **{each.__name__: each for each in (abs, min, max, sum, int, float, sorted, divmod)},
    "round": bounded_round,
    **{"bisect_right": bisect.bisect_right, "bisect_left": bisect.bisect_left},
}
_COMPOSED = ("clip", "rsqrt", "square", "reciprocal", "logical_not", "where")
_WHOLE = ("int", "floor", "ceil", "bisect_right", "bisect_left")
_TABLES = (
    "linspace arange concatenate ones zeros full logspace geomspace append repeat cumsum cumprod"
)
_RAMPS = ("linspace", "arange", "concatenate")  # in the other libraries, the rest make data
_CONVERSIONS = "cast convert_to_tensor constant array asarray tensor as_tensor Tensor identity "
_CONVERSIONS += "float32 float64 int32 int64 get_value eval convert_to_numpy to_float squeeze"


def call(m: Machine, package: str, name: str, call: Call) -> Value:
    """UNSET if it is no numeric function."""
    written, name = name, _SPELLINGS.get(name, name)
    args = [number(m, each) for each in call.args]
    keywords = {k: v for k, v in call.kwargs.items() if k not in ("name", "dtype", "device")}
    if name in _CONVERSIONS.split() and (values := args or list(keywords.values())):
        return _converted(m, name, values[0], call)
    if name in ("cond", "case"):
        return _conditional(m, name, [*args, *keywords.values()])
    is_table = name in _TABLES.split() and (package in ("numpy", "jax") or name in _RAMPS)
    is_listed = name in _PYTHON or name in _SYMBOLS or name in _COMPARISONS or is_table
    if not (is_listed or name in _COMPOSED or name in ("interp", "searchsorted", "gather")):
        return UNSET
    if name == "where" and len(args) == 3 and not any(map(is_array, args)):
        return m.choose(truth(m, args[0]), lambda: args[1], lambda: args[2])
    if unknown := unknown_in(m, *args, *keywords.values()):
        return unknown
    if name == "divmod" and len(args) == 2:
        return binary(m, "//", *args), binary(m, "%", *args)
    if name == "gather":
        return containers.item(m, *args[:2])
    if name in _SYMBOLS and len(args) == 2:
        return _logical(m, name, *args) if "logical" in name else binary(m, _SYMBOLS[name], *args)
    if name in _COMPARISONS and len(args) == 2:
        return compare(m, _COMPARISONS[name], *args)
    is_reduction = name in ("sum", "sorted") or (written in ("min", "max") and len(args) == 1)
    is_itemwise = any(map(is_array, args)) and not is_reduction and not name.startswith("bisect")
    if is_table or is_itemwise or name in ("interp", "searchsorted"):
        numpy_name = {"max": "maximum", "min": "minimum"}.get(name, name)
        code = Code(_written(m, f"numpy.{numpy_name}", args, keywords))
        looked_up = {"interp": args[:1], "searchsorted": args[1:2]}.get(name)
        is_one = looked_up and not isinstance(looked_up[0], Items)
        return code if is_one else m.items(code, is_array=True)
    if name == "clip" and keywords:
        ends = ("min", "max")
        args += [
            next((v for k, v in keywords.items() if e in k), None) for e in ends[len(args) - 1 :]
        ]
    if name in _COMPOSED and args:
        return _composed(m, name, *args)
    if name not in _PYTHON or not args:
        return UNSET
    if name == "sqrt" and package not in ("", "math", "numpy") and isinstance(args[0], Code):
        # Tensor code computes both sides of a where(), also outside the range that each is for.
        value = m.held(args[0])
        return m.choose(compare(m, ">=", value, 0), lambda: plain(m, name, value), lambda: math.nan)
    return plain(m, name, *args, **keywords)


def plain(m: Machine, name: str, /, *args: Value, **keywords: Value) -> Value:
    """A function of math, or a built-in one."""
    if unknown := unknown_in(m, *args):
        return unknown
    if name in ("int", "floor", "ceil") and args == (math.inf,):  # an endless loader's length
        return math.inf
    contents = [m.content(each) for each in args]
    is_long = any(isinstance(each, range) and each[5000:] for each in contents)
    if name == "prod" and isinstance(contents[0], tuple | range) and not is_long:
        return reduce(partial(binary, m, "*"), contents[0], keywords.get("start", 1))
    if all(map(is_constant, (*contents, *keywords.values()))) and not is_long:
        return computed(m, partial(_PYTHON[name], **keywords), *contents)
    if name == "sum" and isinstance(contents[0], tuple) and len(contents[0]) < 50:
        return reduce(partial(binary, m, "+"), (*contents[1:], *contents[0]), 0)
    if name == "int" and getattr(args[0], "shape", "") == "int":
        return args[0]
    module = "bisect." if name.startswith("bisect") else "math." * hasattr(math, name)
    is_whole = name in _WHOLE or (
        name in ("min", "max")
        and all(type(each) is int or getattr(each, "shape", "") == "int" for each in args)
    )
    code = Code(_written(m, module + name, list(args), keywords), "int" if is_whole else "")
    return m.items(code) if name == "sorted" else code


def _written(m: Machine, function: str, args: list[Value], keywords: dict[str, Value]) -> str:
    texts = [*map(m.text, args), *(f"{key}={m.text(v)}" for key, v in keywords.items())]
    return f"{function}({', '.join(texts)})"


def _converted(m: Machine, name: str, value: Value, call: Call) -> Value:
    kind = call.named("value", "dtype").get("dtype", name)
    kind = kind if isinstance(kind, str) else getattr(kind, "name", "")
    content = m.content(value)
    if isinstance(content, tuple | range) or getattr(content, "shape", "") in ("list", "array"):
        text = f"numpy.array({m.text(value)})"
        return unknown_in(m, value) or m.items(Code(text), is_array=True)
    if isinstance(value, Unknown):
        return value
    if "int" in kind.replace("tensor", ""):
        return plain(m, "int", value)
    return Code(value.text) if getattr(value, "shape", "") == "rate" else value


def _conditional(m: Machine, name: str, args: list[Value]) -> Value:
    """tf.cond, lax.cond and tf.case, whose branches are functions."""

    def result(branch: Value, *operands: Value) -> Value:
        return branch if m.is_plain(branch) else m.apply(branch, *operands)

    def first_of(pairs: tuple[Value, ...]) -> Value:
        if not pairs:
            return result(args[1]) if len(args) > 1 else None
        test, branch = (containers.item(m, pairs[0], n) for n in (0, 1))
        return m.choose(truth(m, test), lambda: result(branch), lambda: first_of(pairs[1:]))

    if name == "case":
        pairs = m.content(args[0]) if args else None
        return first_of(pairs) if isinstance(pairs, tuple) else unknown_in(m, pairs) or UNSET
    if len(args) < 3:
        return UNSET
    test, then, otherwise, *rest = args
    return m.choose(truth(m, test), lambda: result(then, *rest), lambda: result(otherwise, *rest))


def _logical(m: Machine, name: str, a: Value, b: Value) -> Value:
    if is_array(a) or is_array(b) or (is_constant(a) and is_constant(b)):
        return binary(m, _SYMBOLS[name], a, b)
    return Code(f"({m.text(a)} {name.removeprefix('logical_')} {m.text(b)})")


def _clip(m: Machine, value: Value, *bounds: Value) -> Value:
    pairs = [pair for pair in zip(("max", "min"), bounds, strict=False) if pair[1] is not None]
    return reduce(lambda clipped, pair: plain(m, pair[0], clipped, pair[1]), pairs, value)


def _reciprocal_root(m: Machine, value: Value) -> Value:
    value = m.held(value)
    is_positive = compare(m, ">", value, 0)
    return m.choose(is_positive, lambda: binary(m, "**", value, -0.5), lambda: math.inf)


def _composed(m: Machine, name: str, value: Value, *others: Value) -> Value:
    match name:
        case "clip":
            return _clip(m, value, *others)
        case "rsqrt":
            return _reciprocal_root(m, value)
        case "square" | "reciprocal":
            return binary(m, "**", value, 2 if name == "square" else -1.0)
        case "logical_not":
            return negated(m, truth(m, value))
    return m.cause("refusal", f"{name}() with these arguments")
