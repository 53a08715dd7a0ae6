"""The script's variables. Writes can be taken back, so that both sides of an if can be tried."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from lrviz.formats.context import ABSENT
from lrviz.formats.script.arithmetic import choose
from lrviz.formats.script.values import Names, Sym, Thing, Unknown, depending_on, is_optimizer

_T = TypeVar("_T")


@dataclass
class Change:
    table: dict[Any, Any]
    key: Any
    before: Any
    after: Any = ABSENT


Changes = dict[tuple[int, Any], Change]


class Memory:
    def __init__(self) -> None:
        self.spoiled: dict[int, Unknown] = {}  # lists and dicts whose content is lost, by id
        self._trials: list[tuple[int, Changes]] = []
        self._births: dict[int, tuple[int, object]] = {}  # holding each keeps its id its own

    def new(self, container: _T) -> _T:
        """What is made inside a trial belongs to it, and need not be taken back."""
        self._births.setdefault(id(container), (len(self._births), container))
        return container

    def is_older_than_trial(self, container: object) -> bool:
        birth = self._births.get(id(container), (-1,))[0]
        return bool(self._trials) and birth < self._trials[-1][0]

    def store(self, table: dict[Any, Any], key: Any, value: Any) -> None:
        if self.is_older_than_trial(table):
            change = Change(table, key, table.get(key, ABSENT))
            self._trials[-1][1].setdefault((id(table), key), change)
        table[key] = value

    def spoil(self, container: object, cause: Unknown) -> None:
        self.store(self.spoiled, id(container), cause)

    def trial(self, action: Callable[[], _T]) -> tuple[_T, Changes]:
        """Its result and its writes, which are taken back."""
        changes: Changes = {}
        self._trials.append((len(self._births), changes))
        try:
            return action(), changes
        finally:
            self._trials.pop()
            for change in changes.values():
                change.after = change.table.pop(change.key, ABSENT)
                if change.before is not ABSENT:
                    change.table[change.key] = change.before

    def keep(self, changes: Changes) -> None:
        for change in changes.values():
            self.store(change.table, change.key, change.after)

    def merge(self, test: Sym | Unknown, then: Changes, otherwise: Changes) -> None:
        for slot, change in (then | otherwise).items():
            sides = [
                each[slot].after if slot in each else change.before for each in (then, otherwise)
            ]
            if not any(side is ABSENT for side in sides):
                value = merged(test, *sides)
            else:
                value = next(side for side in sides if side is not ABSENT)
                if not isinstance(change.table, Names) and not isinstance(value, Thing):
                    value = depending_on(test, value)
            self.store(change.table, change.key, value)


def merged(test: Sym | Unknown, then: Any, otherwise: Any) -> Any:
    """One value for both outcomes of a test that cannot be decided."""
    if isinstance(then, Unknown) and isinstance(otherwise, Unknown) and then.name == otherwise.name:
        if then.name and then.needs == otherwise.needs:
            return then
    elif is_optimizer(then) and is_optimizer(otherwise):
        if _rates(then) == _rates(otherwise):
            return then
    elif isinstance(test, Unknown):
        for thing, other in ((then, otherwise), (otherwise, then)):
            if isinstance(thing, Thing) and other is None:
                return thing
    return choose(test, then, otherwise)


def _rates(optimizer: Thing) -> list[Any]:
    return [group["lr"] for group in optimizer.attributes["param_groups"]]
