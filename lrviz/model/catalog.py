"""The constructors that a native schedule may call. Nothing else can be called.

The tables start empty. The registry of libraries fills them when lrviz is imported.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lrviz.model.call import Call
from lrviz.model.constructor import Constructor

OURS = "lrviz.libraries"

CONSTRUCTORS: dict[str, Constructor] = {}  # by the name in a workspace file
BY_TARGET: dict[str, Constructor] = {}  # by the name in a Call
CUSTOM: dict[str, str] = {}  # by backend: the one that compiles a user's function
BACKENDS: list[str] = []
_ALIASES: dict[str, str] = {}
_UNLISTED = Constructor(name="", backend="", module=OURS)


def declare(constructors: Iterable[Constructor]) -> None:
    """Lets native schedules call these."""
    for each in constructors:
        CONSTRUCTORS[each.name] = BY_TARGET[each.target] = each
        if each.backend not in BACKENDS:
            BACKENDS.append(each.backend)
        for package in each.aliases:
            _ALIASES[f"{package}.{each.name.partition('.')[2]}"] = each.name
        if not each.is_ours:
            _ALIASES[f"{each.module}.{each.attribute}"] = each.name
        if each.ops:
            CUSTOM[each.backend] = each.name


def canonical(name: str) -> str:
    """The catalog's name for another spelling of a constructor."""
    return _ALIASES.get(name, name)


def constructor_of(call: Call) -> Constructor:
    """Its record. The classes that only a planner uses have a blank one."""
    return BY_TARGET.get(call.name, _UNLISTED)


def find(backend: str, suits: Callable[[Constructor], object]) -> Constructor | None:
    """The first of a library's constructors that suits."""
    return next((c for c in CONSTRUCTORS.values() if c.backend == backend and suits(c)), None)


def chosen(constructor: Constructor, args: Mapping[str, Any]) -> Constructor:
    """The one that a factory calls with these arguments, or else the constructor itself."""
    dispatch = constructor.dispatch
    name = dispatch and dispatch.calls.get(str(args.get(dispatch.key)))
    return CONSTRUCTORS[name] if name else constructor


def watches_metric(name: str, args: Mapping[str, Any]) -> bool:
    """Whether that call's scheduler is stepped with a metric."""
    return chosen(CONSTRUCTORS[name], args).watches_metric


def title_of(call: Call) -> str:
    """What its users call it: the type that a factory is asked for, or else its own name."""
    dispatch = constructor_of(call).dispatch
    return str(call.args[dispatch.key]) if dispatch else call.short_name
