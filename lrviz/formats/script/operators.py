"""Arithmetic, comparisons and truth: computed for constants, and written as code for the rest."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace

from lrviz.formats.script.knowledge import last_word
from lrviz.formats.script.machine import Machine
from lrviz.formats.script.memory import same
from lrviz.formats.script.values import (
    CONSTANTS,
    UNSET,
    Class,
    Code,
    Function,
    Items,
    Partial,
    Period,
    Record,
    Setting,
    Unknown,
    Value,
    derived,
    is_constant,
    is_number,
)
from lrviz.model.errors import quote

_OPERATORS: dict[str, Callable[[Value, Value], Value]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CHOOSES = re.compile(
    r"(?i)(?!.*(interval|step|warm)).*(sched|policy|(lr|decay)_?(type|mode|style))"
)
_MOST_BITS, _LONGEST = 4096, 5000


def number(m: Machine, value: Value) -> Value:
    """A tf.Variable's value. Anything else is itself."""
    if isinstance(value, Record) and value.cls and value.cls.node.name == "Variable":
        return m.attribute(value, "value")
    return value


def is_array(value: Value) -> bool:
    """Whether arithmetic on it works item by item."""
    return value.is_array if isinstance(value, Items) else getattr(value, "shape", "") == "array"


def unknown_in(m: Machine, *values: Value) -> Unknown | None:
    """What a computation gives if any of its inputs, or any item of those, is unknown."""
    parts = [m.content(each) for each in values]
    parts += [item for each in parts if isinstance(each, tuple) for item in each]
    return derived(*parts) if any(isinstance(each, Unknown) for each in parts) else None


def computed(m: Machine, function: Callable[..., Value], *args: Value) -> Value:
    """A function of constants. Where it fails, the result is a refusal in case it is needed."""
    try:
        result = function(*args)
    except (ArithmeticError, ValueError, TypeError, LookupError) as error:
        m.throw(type(error).__name__)
        reason = "a division by zero" if isinstance(error, ZeroDivisionError) else quote(str(error))
        return m.cause("refusal", f"a computation, which fails with {reason}")
    if isinstance(result, complex) or (type(result) is int and result.bit_length() > _MOST_BITS):
        return m.cause("refusal", "a number that is complex, or past the limit in size")
    return m.from_data(result)


def binary(m: Machine, symbol: str, a: Value, b: Value) -> Value:
    """`a symbol b`."""
    a, b = number(m, a), number(m, b)
    if is_number(a) and is_number(b) and symbol in _OPERATORS:
        grows = symbol == "<<" or (symbol == "**" and type(a) is type(b) is int and abs(a) > 1)
        if grows and b > _MOST_BITS / max(int(a).bit_length() - 1, 1):
            return m.cause("refusal", "a number that is past the limit in size")
        return computed(m, _OPERATORS[symbol], a, b)
    if symbol == "/" and isinstance(b, str):  # a path, which only matters for finding a config
        return f"{a}/{b}" if isinstance(a, str) else b
    if not (is_array(a) or is_array(b)) and (joined := _sequence(m, symbol, a, b)) is not UNSET:
        return joined
    if unknown := unknown_in(m, a, b):
        return unknown
    if symbol not in _OPERATORS or not (m.is_plain(a) and m.is_plain(b)) or isinstance(a, str):
        return m.cause("refusal", f"the result of {symbol} on something other than numbers")
    return _code(m, symbol, a, b)


def _code(m: Machine, symbol: str, a: Value, b: Value) -> Value:
    text = f"({m.text(a)} {symbol} {m.text(b)})"
    if is_array(a) or is_array(b):
        return m.items(Code(text), is_array=True)
    if any(isinstance(v, Items) or getattr(v, "shape", "") == "list" for v in (a, b)):
        return m.items(Code(text, of=m.built_in(a) | m.built_in(b)))
    are_whole = all(type(v) is int or getattr(v, "shape", "") == "int" for v in (a, b))
    if type(b) is int and (symbol, b) in (("+", 0), ("-", 0), ("*", 1)):
        return a
    if type(a) is int and (symbol, a) in (("+", 0), ("*", 1)):
        return b
    if are_whole and b == 1 and symbol in ("%", "//"):
        return 0 if symbol == "%" else a
    if symbol == "%" and type(b) is int:
        m.origins |= {Period(b)}
    return Code(text, "int" if are_whole and symbol in ("+", "-", "*", "//", "%") else "")


def _sequence(m: Machine, symbol: str, a: Value, b: Value) -> Value:
    """For texts, tuples, lists and dicts that are all known. Else UNSET."""
    if symbol == "*" and type(a) is int:
        a, b = b, a
    first, second = m.content(a), m.content(b)
    if isinstance(a, Record) and isinstance(b, Record) and symbol == "|":
        return m.record(m.pairs(a) | m.pairs(b))
    if not isinstance(first, tuple | str):
        return UNSET
    if symbol == "+" and isinstance(first, tuple) and isinstance(second, Unknown):
        return replace(derived(second), head=first)
    if symbol == "+" and type(first) is type(second):
        size = len(first) + len(second)
    elif symbol == "*" and type(second) is int:
        size = len(first) * second
    else:
        return UNSET
    if size > _LONGEST:
        is_table = isinstance(a, Items) and m.is_plain(a) and m.is_plain(b)
        return UNSET if is_table else m.cause("refusal", "a list or text that is too large")
    result = _OPERATORS[symbol](first, second)
    if isinstance(a, Items):
        result = m.items(result)
        result.dicts = a.dicts | getattr(b, "dicts", {})
    return result


def negated(m: Machine, test: Value) -> Value:
    """`not`, of a truth value."""
    if isinstance(test, Unknown):
        flipped = (each._replace(for_true=each[2], for_false=each[1]) for each in test.operands)
        return replace(derived(test), operands=tuple(flipped))
    return Code(f"(not {test.text})") if isinstance(test, Code) else not test


def truth(m: Machine, value: Value) -> Value:
    """True, False, code or unknown."""
    value = m.content(number(m, value))
    if isinstance(value, Code):
        return value.shape in ("object", "groups", "group") or value
    if isinstance(value, Unknown):
        return value.is_object or value
    if isinstance(value, Record) and value.is_dict:
        return bool(m.pairs(value)) or value.rest or False
    if isinstance(value, Record) and (own := m.member(value, "__bool__")) is not UNSET:
        return truth(m, m.apply(own))
    if isinstance(value, Record) and (own := m.member(value, "__len__")) is not UNSET:
        size = m.apply(own)
        return isinstance(size, Unknown) or truth(m, size)  # a dataset is not empty
    return bool(value)


def compare(m: Machine, symbol: str, a: Value, b: Value) -> Value:
    """`a symbol b`, for the comparisons, `is` and `in`."""
    a, b = number(m, a), number(m, b)
    if symbol in ("is not", "not in"):
        return negated(m, compare(m, symbol.replace("not", "").strip(), a, b))
    if symbol in ("==", "!=", "in"):
        _note_choice(m, a, b)
    if symbol == "in":
        return contains(m, b, a)
    if symbol == "is" or (symbol in ("==", "!=") and (a is None or b is None)):
        result = _is(m, a, b) if a is not None else _is(m, b, a)
        return negated(m, result) if symbol == "!=" else result
    if is_array(a) or is_array(b):
        return unknown_in(m, a, b) or _code(m, symbol, a, b)
    first, second = m.content(a), m.content(b)
    if is_constant(first) and is_constant(second):
        return computed(m, _OPERATORS[symbol], first, second)
    is_named = all(isinstance(v, Class | Function) or is_library(v) for v in (a, b))
    if symbol in ("==", "!=") and (is_named or isinstance(a, Record)):
        return (a is b or getattr(a, "origin", 0) == getattr(b, "origin", 1)) == (symbol == "==")
    return unknown_in(m, a, b) or Code(f"({m.text(a)} {symbol} {m.text(b)})")


def is_library(value: Value) -> bool:
    """Whether it is an imported or built-in class or function."""
    return isinstance(value, Unknown) and bool(value.origin) and value.is_object


def _is(m: Machine, a: Value, b: Value) -> Value:
    if is_library(a) and is_library(b):
        return a.origin == b.origin
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        return False if b is None and a.is_object else derived(a, b)
    if isinstance(a, Code) and isinstance(b, CONSTANTS):
        is_computed = a.shape or a.text.startswith(("math.", "float(", "min(", "max("))
        return False if is_computed else Code(f"({a.text} is {m.text(b)})")
    if isinstance(a, Code) and isinstance(b, Code):
        return Code(f"({a.text} is {b.text})")
    return a == b if isinstance(a, Partial) else same(a, b)


def contains(m: Machine, container: Value, item: Value) -> Value:
    """`item in container`."""
    if isinstance(container, Record):
        if is_constant(item) and not any(isinstance(key, Code) for key in container.cells):
            found = m.peek(container, item)
            if isinstance(found, Unknown) and found.may_be_unset:
                return derived(found)
            return found is not UNSET or (container.rest and derived(container.rest)) or False
        container = container.rest or tuple(m.pairs(container))
    content = m.content(container)
    if can_search(content, item):
        return computed(m, operator.contains, content, item)
    if content == ():
        return False
    return unknown_in(m, content, item) or Code(f"({m.text(item)} in {m.text(container)})")


def can_search(content: Value, item: Value) -> bool:
    """Whether both are constants. Only a whole number is found in a long range without a walk."""
    is_slow = isinstance(content, range) and content[_LONGEST:] and type(item) is not int
    return is_constant(content) and is_constant(item) and not is_slow


def _note_choice(m: Machine, a: Value, b: Value) -> None:
    """Remembers the names that a setting such as --lr-scheduler is compared with."""
    others = m.content(b)
    texts = [t for t in (others if isinstance(others, tuple) else [others]) if isinstance(t, str)]
    if not texts or (m.frames and m.frames[-1].file is None):
        return
    if isinstance(a, Unknown):
        names = [each.text for each in a.causes if each.kind == "setting" and len(a.causes) == 1]
    else:
        settings = (each for each in m.origins if isinstance(each, Setting))
        names = [s.name for s in settings if str(s.value).lower() == str(a).lower()]
    for name in names:
        is_given = name not in m.knowledge.forced and m.knowledge.given(name) is not UNSET
        if _CHOOSES.match(last_word(name)) and not is_given:
            m.knowledge.chosen[name] = a.lower() if isinstance(a, str) else ""
            known = m.knowledge.choices.setdefault(name, [])
            known += [each for each in texts[:1] if each not in known]
