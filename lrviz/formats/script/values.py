"""What a name in a script can stand for, besides a number, a text, a list or a dict."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from lrviz.formats.context import Question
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


class Selector(str):
    """A setting whose text chooses between schedulers."""

    name: str


class Array(list[Any]):
    """Arithmetic works on its items, where a list's would join or repeat it."""


class Names(dict[str, Any]):
    """A scope's variables. Code that reads one has assigned it, which a dict's key need not be."""


@dataclass(eq=False)
class Scope:
    names: Names = field(default_factory=Names)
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
    defaults: Data = field(default_factory=dict)  # of a parser, and of the arguments that it gives
    label: str = ""  # the framework's class, where `kind` does not say it
    is_member: bool = False  # of something else, and so no schedule of its own


@dataclass(eq=False)
class Optimizer(Thing):
    family: str = ""  # torch, keras or optax, if the script shows it being built
    loops: tuple["Loop", ...] = ()  # those that build it anew
    assumption: str = ""  # about its rate


@dataclass(eq=False)
class Scheduler(Thing):
    """`kind` is its constructor in the catalog, or else the user's class."""

    args: Data = field(default_factory=dict)
    optimizer: Any = None
    rates: list[Any] = field(default_factory=list)  # of the optimizer's groups, when it was built
    interval: Any = None  # "step" or "epoch", where a trainer steps it
    monitor: Any = None  # the metric that a trainer gives it
    doubt: str = ""  # why that may not be so
    stepped_as: "Scheduler | None" = None  # the first member, for a chain that lrviz made


@dataclass
class Invocation:
    text: str  # what is called, as the script spells it
    args: list[Any]
    kwargs: Data
    line: int
    source: str = ""  # the whole call

    @property
    def last_name(self) -> str:
        return self.text.rpartition(".")[2]

    @property
    def values(self) -> list[Any]:
        return [*self.args, *self.kwargs.values()]

    def named(self, *names: str) -> Data:
        """All its arguments by keyword, where `names` are those of the positional ones."""
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    def with_args(self, *args: Any, **kwargs: Any) -> "Invocation":
        return Invocation(self.text, list(args), kwargs, self.line, self.source)


@dataclass(eq=False)
class Loop:
    """One that is followed once, for all its iterations."""

    header: str
    count: Any = None  # a number or an Unknown, or None for a while
    is_over_data: bool = False
    index: Sym = field(default_factory=lambda: Sym("index"))

    def __post_init__(self) -> None:
        self.size = self.count if is_number(self.count) else Sym("unknown", (self.count,))


@dataclass(frozen=True, eq=False)
class Condition:
    test: bool | Sym | Unknown
    text: str
    period: Any = None  # the k of `step % k`
    is_exit: bool = False  # it only says that the loop has not ended


@dataclass(frozen=True, eq=False)
class Event:
    """Something the script does that bears on the rate."""

    kind: str  # built, foreign, part (of an optimizer), step, update, training, set, stop or run
    subject: Any
    value: Any
    line: int
    loops: tuple[Loop, ...]
    conditions: tuple[Condition, ...]
    function: str  # the one that it happens in


# The keyword under which a call has the `**options` whose content is unknown.
SPREAD = "**"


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
    needs: dict[str, Question] = {}
    for question in (question for each in unknowns for question in each.needs):
        needs.setdefault(question.name, question)
    return Unknown(
        needs=tuple(needs.values())[:12],
        why=next((each.why for each in unknowns if each.why), ""),
        varies=any(each.varies for each in unknowns) or any(isinstance(v, Sym) for v in values),
    )


def is_optimizer(value: Any) -> TypeGuard[Optimizer]:
    return isinstance(value, Optimizer)


def named_unknown(name: str, line: int) -> Unknown:
    return Unknown(name, (Question(name, f"used on line {line}"),))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float)
