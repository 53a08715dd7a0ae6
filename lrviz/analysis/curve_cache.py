"""Keeps what was worked out from a curve for as long as the curve itself lives."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from lrviz.model.curve import Curve

# A log outlives many versions of its plan, and its gaps from each are as large as it is.
_MOST_DERIVED = 12

_T = TypeVar("_T")
_derived: weakref.WeakKeyDictionary[Curve, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


def derived(curve: Curve, key: Hashable, compute: Callable[[], _T]) -> _T:
    """The result of `compute`, worked out once. A curve keeps those that were last asked for."""
    results = _derived.setdefault(curve, {})
    result = results.pop(key, None)
    results[key] = result = compute() if result is None else result
    for oldest in list(results)[:-_MOST_DERIVED]:
        results.pop(oldest, None)
    return cast(_T, result)
