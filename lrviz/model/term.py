"""Numbers that know how to print themselves, so that an export can use named constants."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lrviz.model.quantities import format_number, tidy

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_CONSTANT_NAME = re.compile(r"\b[A-Z][A-Z0-9_]+\b")


def literal(number: float, digits: int | None = None) -> str:
    """Python source for a number. A float stays a float: Keras treats 0 and 0.0 differently."""
    if isinstance(number, int):
        return f"{number:_}" if abs(number) >= 10_000 else str(number)
    text = format_number(number, digits)
    return text if "." in text or "e" in text else f"{text}.0"


@dataclass(frozen=True)
class Term:
    """A value and the Python expression for it. Arithmetic builds both, so they always agree."""

    value: float
    code: str
    binding: int = _ATOM

    @classmethod
    def of(cls, number: "Term | float") -> "Term":
        """A plain number as a literal. A term stays as it is."""
        return number if isinstance(number, Term) else cls(number, literal(number))

    def is_literally(self, number: int) -> bool:
        """Whether it is written as that number, and not as a constant that has its value."""
        return self.code in (f"{number}", f"{number}.0")

    def __str__(self) -> str:
        return self.code

    def __add__(self, other: "Term | float") -> "Term":
        other = Term.of(other)
        if self.is_literally(0) or other.is_literally(0):
            return other if self.is_literally(0) else self
        return self._combine("+", other, operator.add, _SUM)

    def __sub__(self, other: "Term | float") -> "Term":
        other = Term.of(other)
        if self.code == other.code:
            return Term.of(type(self.value)(0))
        return self if other.is_literally(0) else self._combine("-", other, operator.sub, _SUM)

    def __mul__(self, other: "Term | float") -> "Term":
        other = Term.of(other)
        if self.is_literally(1) or other.is_literally(1):
            return other if self.is_literally(1) else self
        return self._combine("*", other, operator.mul, _PRODUCT)

    def __truediv__(self, other: "Term | float") -> "Term":
        other = Term.of(other)
        if self.code == other.code or self.is_literally(0):
            return Term.of(0.0 if self.is_literally(0) else 1.0)
        return self._combine("/", other, operator.truediv, _PRODUCT)

    def __pow__(self, other: "Term | float") -> "Term":
        other = Term.of(other)
        if other.is_literally(0) or other.is_literally(1):
            return self if other.is_literally(1) else Term.of(1)
        return self._combine("**", other, operator.pow, _POWER)

    def within(self, binding: int = _ATOM) -> str:
        """The code, in parentheses if it binds more loosely than its surroundings."""
        return self.code if self.binding >= binding else f"({self.code})"

    def _combine(
        self, symbol: str, other: "Term", apply: Callable[[float, float], float], binding: int
    ) -> "Term":
        left = self.within(_ATOM if binding == _POWER else binding)
        code = f"{left} {symbol} {other.within(binding + 1)}"
        return Term(apply(self.value, other.value), code, binding)


def as_number(leaf: Any) -> Any:
    """A term's value, without the rounding error of its arithmetic. Anything else stays."""
    if not isinstance(leaf, Term):
        return leaf
    return tidy(leaf.value) if isinstance(leaf.value, float) else leaf.value


@dataclass
class Constants:
    """The named constants of one plan, in the order of their definition."""

    _sources: dict[str, str] = field(default_factory=dict)
    _values: dict[str, str] = field(default_factory=dict)

    def __contains__(self, name: str) -> bool:
        return name in self._sources

    def copy(self) -> "Constants":
        """For a plan that defines more of them."""
        return Constants(dict(self._sources), dict(self._values))

    def define(self, name: str, value: Term | float) -> Term:
        """Names a value, and gives the term that refers to it."""
        term = Term.of(value)
        self._sources[name], self._values[name] = term.code, literal(term.value)
        return Term(term.value, name)

    def define_list(self, name: str, values: tuple[int, ...]) -> tuple[Term, ...]:
        """Names a list, and gives a term for each item."""
        self._sources[name] = self._values[name] = f"[{', '.join(map(literal, values))}]"
        return tuple(Term(value, f"{name}[{index}]") for index, value in enumerate(values))

    def used_by(self, code: str) -> list[str]:
        """The assignments that `code` needs, directly or through another constant."""
        needed = set(_CONSTANT_NAME.findall(code))
        for name, source in reversed(self._sources.items()):
            if name in needed:
                needed.update(_CONSTANT_NAME.findall(source))
        return [f"{name} = {source}" for name, source in self._sources.items() if name in needed]

    def inlined(self, code: str) -> str:
        """`code` with each constant's value in place of its name."""
        return _CONSTANT_NAME.sub(lambda name: self._values.get(name[0], name[0]), code)
