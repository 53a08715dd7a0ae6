"""Bounds the work that following a script takes, in expressions and statements."""

from collections.abc import Callable
from typing import Any

from lrviz.formats.context import ABSENT
from lrviz.model.errors import InputError

_WHOLE = 400_000  # for all readings of one script


class _Spent(Exception):
    """A call has used up its allowance."""


class Budget:
    def __init__(self) -> None:
        self.left, self._floor = _WHOLE, 0
        self.given_up: set[object] = set()  # the functions that went over their allowance

    def spend(self, amount: int = 1) -> None:
        self.left -= amount
        if self.left < 0:
            raise InputError(
                "The script has too many steps to follow. Paste only the part that sets the rate."
            )
        if self.left < self._floor:
            raise _Spent

    def within(self, allowance: int, function: object, action: Callable[[], Any]) -> Any:
        """The action's result, or ABSENT if this function takes more than that."""
        if function in self.given_up:
            return ABSENT
        outer, own = self._floor, self.left - allowance
        self._floor = max(outer, own)
        try:
            return action()
        except _Spent:
            if self.left >= own:
                raise
            self.given_up.add(function)
            return ABSENT
        finally:
            self._floor = outer
