"""What a name in a script can stand for, besides a number, a text, a list or a dict."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from lrviz.formats.reading import Question
from lrviz.model.fields import Data


@dataclass(eq=False)
class Sym:
    """A number that depends on the step. `op` is Python's own spelling: +, if, max, math.cos."""

    op: str
    args: tuple[Any, ...] = ()
    name: str = ""  # of the variable that first held it


@dataclass(frozen=True)
class Unknown:
    """What only running the script would tell."""

    name: str = ""  # the dotted name that it goes by, if it has one
    needs: tuple[Question, ...] = ()  # the answers that would settle it
    why: str = ""  # what lrviz could not follow, where no answer would help
    varies: bool = False  # from step to step
    is_opaque: bool = False  # it came out of a call, and takes the name of its first variable


@dataclass(frozen=True)
class Ref:
    """Something imported or built in, by its dotted name."""

    name: str


@dataclass(eq=False)
class Scope:
    names: dict[str, Any] = field(default_factory=dict)
    parent: "Scope | None" = None
    shared: set[str] = field(default_factory=set)  # declared global or nonlocal

    def holder(self, name: str) -> "Scope | None":
        return self if name in self.names else self.parent and self.parent.holder(name)


@dataclass(eq=False)
class Closure:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Any]
    owner: "Class | None" = None


@dataclass(eq=False)
class Partial:
    """Also a bound method."""

    function: Any
    args: tuple[Any, ...]
    kwargs: Data = field(default_factory=dict)


@dataclass(eq=False)
class Class:
    node: ast.ClassDef
    bases: list[Any]
    names: dict[str, Any]

    def lineage(self) -> list[Any]:
        """Itself and its bases, nearest first."""
        inherited = (b.lineage() if isinstance(b, Class) else [b] for b in self.bases)
        return [self, *(each for line in inherited for each in line)][:50]


@dataclass(eq=False)
class Thing:
    """An object with attributes: an instance, parsed arguments, or one of a framework's."""

    kind: str
    attributes: dict[str, Any] = field(default_factory=dict)
    name: str = ""  # of the variable that first held it
    line: int = 0
    of_class: Class | None = None


@dataclass(eq=False)
class Scheduler(Thing):
    """`kind` is its constructor in the catalog, or else the user's class."""

    args: Data = field(default_factory=dict)
    optimizer: Any = None
    is_member: bool = False  # of another scheduler
    is_alternative: bool = False  # from a branch that the script's own settings do not take
    interval: Any = None  # as it was told to Lightning
    doubt: str = ""


def unknowns_in(value: Any, depth: int = 6) -> list[Unknown]:
    if isinstance(value, Unknown):
        return [value]
    items: Iterable[Any] = ()
    if isinstance(value, list | tuple | dict) and depth:
        items = [*value, *value.values()] if isinstance(value, dict) else value
    return [each for item in list(items)[:600] for each in unknowns_in(item, depth - 1)][:50]


def depending_on(*values: Any) -> Unknown:
    """The result of working with these, of which some are unknown."""
    unknowns = [each for value in values for each in unknowns_in(value, 2)]
    needs = {question.name: question for each in unknowns for question in each.needs}
    return Unknown(
        needs=tuple(needs.values())[:12],
        why=next((each.why for each in unknowns if each.why), ""),
        varies=any(each.varies for each in unknowns) or any(isinstance(v, Sym) for v in values),
    )


def named_unknown(name: str, line: int) -> Unknown:
    return Unknown(name, (Question(name, f"line {line}"),))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float)
