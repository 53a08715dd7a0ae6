"""Python's own functions and methods, the array functions, and the ways that settings are parsed.

Each handler gives ABSENT for what it does not know.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from lrviz.formats.context import ABSENT
from lrviz.formats.script import command_line, naming
from lrviz.formats.script.arithmetic import ARRAY_FUNCTIONS, apply, choose, item_at, total
from lrviz.formats.script.context import Context
from lrviz.formats.script.expressions import is_key, items_of, truth
from lrviz.formats.script.values import (
    SPREAD,
    Array,
    Class,
    Closure,
    Invocation,
    Partial,
    Ref,
    Scheduler,
    Selector,
    Sym,
    Thing,
    Unknown,
    depending_on,
    is_number,
)
from lrviz.model.functions import MATH_NAMES

_TYPES = {"int": int, "float": float, "str": str, "list": list, "tuple": tuple, "dict": dict}
_MUTATING = ("append", "extend", "insert", "sort", "reverse", "pop", "remove", "clear")


def call(context: Context, dotted: str, call: Invocation) -> Any:
    package, name = naming.split(dotted)
    try:
        if package in ("", "math") and (result := _python(context, name, call)) is not ABSENT:
            return result
        if package in naming.NUMERIC and (result := _array(context, name, call)) is not ABSENT:
            return result
        return _standard(context, dotted, call)
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
        if type(error).__module__ != "builtins":  # ours, such as a spent budget
            raise
        return depending_on(*call.values) if depending_on(*call.values).needs else ABSENT


def _items(value: Any) -> list[Any]:
    if (items := items_of(value)) is None:
        raise TypeError
    return items


def _python(context: Context, name: str, call: Invocation) -> Any:
    args = call.args
    match name, args:
        case "min" | "max", [first, *rest] if not call.kwargs:
            values = args if rest else _items(first)
            return apply(name, *values) if len(values) > 1 else values[0]
        case "abs" | "int" | "float" | "round", [_, *_]:
            return apply(name, *call.values)
        case "pow", [base, exponent]:
            return apply("**", base, exponent)
        case "divmod", [a, b]:
            return apply("//", a, b), apply("%", a, b)
        case "bool", [value]:
            return apply("not", apply("not", value)) if isinstance(value, Sym) else truth(value)
        case "sum", [Thing(kind="filtered") as kept, *start]:
            return total(
                [choose(test, value, 0) for test, value in kept.attributes["rows"]], *start
            )
        case "sum", [items, *start]:
            return total(_items(items), *start)
        case "any" | "all", [items]:
            tests = map(truth, _items(items))
            return reduce(partial(apply, "or" if name == "any" else "and"), tests, name == "all")
        case "len", [Thing(kind="filtered") as kept]:
            return total([choose(test, 1, 0) for test, _ in kept.attributes["rows"]])
        case "len", [value]:
            return context.size_of(value, call.line)
        case "range", [_, *_]:
            return _range(args)
        case "enumerate", [source, *_]:
            start = call.named("source", "start").get("start", 0)
            if isinstance(source, list | tuple | dict):
                return [(apply("+", start, n), item) for n, item in enumerate(_items(source))]
            return Thing("enumerate", {"source": source, "start": start})
        case "zip", [range() as span, Unknown() | Thing()]:
            return Thing("loader", {"length": lambda *_: context.size_of(span, call.line)})
        case "zip", _:
            return list(zip(*map(_items, args), strict=False))
        case "map", [function, items]:
            return [context.call(function, call.with_args(item)) for item in _items(items)]
        case "list" | "tuple" | "set" | "reversed" | "sorted", [*given] if not call.kwargs:
            items = _items(given[0]) if given else []
            if name in ("sorted", "set"):
                items = sorted(set(items) if name == "set" else items)
            return tuple(items) if name == "tuple" else items[:: -1 if name == "reversed" else 1]
        case "dict", [] | [dict()] if SPREAD not in call.kwargs:
            return dict(*args) | call.kwargs
        case "str", [str() as text]:
            return text
        case "vars", [Thing() as thing]:
            return thing.attributes
        case "callable", [value] if not isinstance(value, Unknown):
            return isinstance(value, Closure | Partial | Class | Ref | Scheduler)
        case "isinstance", [value, kinds]:
            return _is_instance(value, kinds)
        case "getattr" | "hasattr", [owner, key, *default]:
            return _looked_up(context, owner, key, default, name, call.line)
        case "setattr", [owner, key, value]:
            context.put(owner, key, value, call.line, call.source)
            return None
        case "super", _:
            return context.superclass()
        case "print", _:
            return None
        case "exec", _:
            context.report.ignored.append(f"exec on line {call.line}, which may change settings.")
    is_math = name in MATH_NAMES and callable(getattr(math, name)) and args
    return apply(f"math.{name}", *args) if is_math else ABSENT


def _range(args: list[Any]) -> Any:
    if all(type(each) is int for each in args):
        return range(*args)
    start, stop, stride = [0, args[0], 1] if len(args) == 1 else [*args, 1][:3]
    count = apply("-", stop, start)
    count = count if stride == 1 else apply("math.ceil", apply("/", count, stride))
    return Thing("range", {"start": start, "step": stride, "count": count})


def _is_instance(value: Any, kinds: Any) -> Any:
    if isinstance(value, Unknown):
        return depending_on(value)
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    if any(isinstance(kind, Unknown) for kind in kinds):
        return depending_on(*kinds)
    own = [name for name, kind in _TYPES.items() if isinstance(value, kind)]
    own += ["int"] * isinstance(value, Sym)
    if isinstance(value, Thing):
        own = [value.kind, "Optimizer" * (value.kind == "optimizer")]
        own += [*naming.TORCH_BASES, naming.KERAS_BASE] * isinstance(value, Scheduler)
        if value.of_class and any(kind in value.of_class.lineage() for kind in kinds):
            return True
    names = {naming.split(kind.name)[1] for kind in kinds if isinstance(kind, Ref)}
    return any(naming.split(name)[1] in names for name in own)


def _looked_up(
    context: Context, owner: Any, key: Any, default: list[Any], how: str, line: int
) -> Any:
    if not isinstance(key, str):
        return depending_on(key)
    value = context.attribute(owner, key, line)
    is_whole = isinstance(owner, Thing) and (owner.kind == "settings" or owner.of_class)
    is_absent = is_whole and isinstance(value, Unknown) and key not in owner.attributes
    if how == "hasattr":
        return False if is_absent else depending_on(value) if isinstance(value, Unknown) else True
    return default[0] if is_absent and default else value


def _array(context: Context, name: str, call: Invocation) -> Any:
    def result_of(branch: Any, *operands: Any) -> Any:
        return context.call(branch, call.with_args(*operands))

    kwargs = {key: value for key, value in call.kwargs.items() if key not in ("name", "device")}
    if name in ("cast", "astype", "int32", "int64"):
        value, *kind = call.with_args(*call.args, **kwargs).values
        is_whole = "int" in (str(getattr(kind[0], "name", kind[0])) if kind else name)
        convert = partial(apply, "int" if is_whole else "float")
        return Array(map(convert, value)) if isinstance(value, list | tuple) else convert(value)
    kwargs.pop("dtype", None)
    match name, [*call.args, *kwargs.values()]:
        case "cond", [_, _, _, *_]:
            named = call.named("pred", "true_fn", "false_fn")
            sides = (result_of(named[key], *call.args[3:]) for key in ("true_fn", "false_fn"))
            return choose(truth(named["pred"]), *sides)
        case "case", [pairs, default, *_]:
            result = result_of(default)
            for test, branch in reversed(_items(pairs)):
                result = choose(truth(test), result_of(branch), result)
            return result
        case "gather" | "take", [items, index]:
            return item_at(_items(items), index) if isinstance(index, Sym) else _items(items)[index]
        case "searchsorted", [items, value, *side]:
            return _position(items, value, side == ["right"])
        case "arange", [_, *_] as ends if all(type(each) is int for each in ends):
            return range(*ends)
        case "zeros_like" | "ones_like", [_]:
            return float(name == "ones_like")
    if name not in ARRAY_FUNCTIONS:
        return ABSENT
    if name in ("clip", "clip_by_value", "clamp", "where"):
        return ARRAY_FUNCTIONS[name](*call.args, **kwargs)
    return ARRAY_FUNCTIONS[name](*call.args, *kwargs.values())


def _position(items: Any, value: Any, is_right: bool) -> Any:
    return total([apply(">=" if is_right else ">", value, item) for item in _items(items)])


def _standard(context: Context, dotted: str, call: Invocation) -> Any:
    match naming.split(dotted)[1], call.args:
        case "partial", [function, *args]:
            return Partial(function, tuple(args), call.kwargs)
        case "bisect" | "bisect_right" | "bisect_left" as name, [items, value]:
            return _position(items, value, name != "bisect_left")
        case "tqdm" | "deepcopy" | "copy" | "function" | "jit", [value, *_]:
            return dict(value) if isinstance(value, dict) else value
        case "tqdm", [] if "iterable" in call.kwargs:
            return call.kwargs["iterable"]
        case "replace", [Thing() as thing] if dotted.startswith("dataclasses"):
            changed = replace(thing, attributes=context.memory.new(thing.attributes | call.kwargs))
            if thing.kind == "arguments":
                thing.is_member = True
                context.record("built", changed, call.line)
            return changed
        case "spawn", [function, *_] if isinstance(call.kwargs.get("args"), tuple):
            return context.call(function, call.with_args(0, *call.kwargs["args"]))
        case "trange", [_, *_]:
            return _range(call.args)
        case "count", _ if dotted.startswith("itertools"):
            start = call.named("start").get("start", 0)
            return Thing("range", {"start": start, "step": 1, "count": None})
        case "field", []:
            maker = call.kwargs.get("default_factory")
            return context.call(maker, call.with_args()) if maker else call.kwargs["default"]
        case "ArgumentParser", _:
            return Thing("parser", line=call.line)
        case "Namespace" | "SimpleNamespace", [] if SPREAD not in call.kwargs:
            return Thing("settings", context.memory.new(dict(call.kwargs)))
        case "get" | "getenv", [str() as name, *default] if dotted.startswith("os."):
            if not default:
                return context.unknown(name, call.line)
            return context.setting(name, default[0], "its default")
    return ABSENT


def call_method(context: Context, owner: Any, call: Invocation) -> Any:
    handle: Callable[[Context, Any, Invocation], Any] | None = None
    if isinstance(owner, Thing) and owner.kind == "parser":
        handle = command_line.call_method
    elif isinstance(owner, list | dict | str):
        handle = _list if isinstance(owner, list) else _dict if isinstance(owner, dict) else _text
    elif is_number(owner) or isinstance(owner, Sym):
        if call.last_name in ("item", "numpy", "float", "double"):
            return owner
        return (
            _array(context, call.last_name, call.with_args(owner, *call.args, **call.kwargs))
            if call.last_name == "astype"
            else ABSENT
        )
    elif call.last_name == "get" and call.args and isinstance(call.args[0], str):
        return (
            context.attribute(owner, call.args[0], call.line)
            if isinstance(owner, Unknown | Thing)
            else ABSENT
        )
    elif call.last_name in ("lower", "strip") and isinstance(owner, Unknown):
        return owner
    return handle(context, owner, call) if handle else ABSENT


def _text(context: Context, text: str, call: Invocation) -> Any:
    if not all(isinstance(each, str) for each in call.values) or len(text) > 1000:
        return ABSENT
    if call.last_name in ("lower", "upper", "strip") and not call.values:
        changed = getattr(text, call.last_name)()
        return context.selector(text.name, changed) if isinstance(text, Selector) else changed
    is_known = call.last_name in ("startswith", "endswith", "split") and len(call.args) == 1
    return getattr(text, call.last_name)(call.args[0]) if is_known and call.args[0] else ABSENT


def _list(context: Context, items: list[Any], call: Invocation) -> Any:
    name = call.last_name
    if name not in _MUTATING:
        return list(items) if name in ("copy", "tolist") else ABSENT
    added = items_of(call.args if name == "append" else call.args[0] if call.args else None)
    if name in ("append", "extend") and added and not context.memory.is_older_than_trial(items):
        context.budget.spend(len(added))
        items += added
    elif name == "sort" and not call.values and all(map(is_number, items)):
        items.sort()
    else:
        groups = [g for g in (*items, *(added or ())) if isinstance(g, dict) and "params" in g]
        context.appended_groups |= {call.line: groups} if groups else {}
        tests = [condition.test for condition in context.conditions[-1:]]
        cause = depending_on(*tests, *call.args)
        context.memory.spoil(items, cause if cause.needs else Unknown(why=f"{call.text}()"))
    return None if name != "pop" else ABSENT


def _dict(context: Context, table: dict[Any, Any], call: Invocation) -> Any:
    match call.last_name, call.args:
        case "items" | "keys" | "values" as name, []:
            return list(getattr(table, name)())
        case "copy", []:
            return dict(table)
        case "get" | "pop" | "setdefault" as name, [key, *default] if is_key(key):
            context.note_comparison(key, list(table))
            value = table.get(key, default[0] if default else None)
            if name == "setdefault":
                context.memory.store(table, key, value)
            elif name == "pop" and not context.memory.is_older_than_trial(table):
                table.pop(key, None)
            return value
        case "update", [] | [dict()] if SPREAD not in call.kwargs:
            for key, value in (dict(*call.args) | call.kwargs).items():
                context.memory.store(table, key, value)
            return None
        case "update", _:
            context.memory.spoil(table, depending_on(*call.values))
    return ABSENT
