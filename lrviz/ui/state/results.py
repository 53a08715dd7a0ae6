"""What was worked out from a curve, kept for a visitor after the curve itself is let go."""

import weakref
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from lrviz.ui.state.session import Session

_T = TypeVar("_T")


class Results(Generic[_T]):
    """Keeps the `most` that each visitor last asked for."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: weakref.WeakKeyDictionary[Session, OrderedDict[Hashable, _T]] = (
            weakref.WeakKeyDictionary()
        )

    def get(self, session: Session, key: Hashable) -> _T | None:
        if key in (kept := self._kept.setdefault(session, OrderedDict())):
            kept.move_to_end(key)
        return kept.get(key)

    def keep(self, session: Session, key: Hashable, result: _T) -> _T:
        kept = self._kept.setdefault(session, OrderedDict())
        kept[key] = result
        if len(kept) > self._most:
            kept.popitem(last=False)
        return result
