"""Each listed scheduler as a row of plain shapes: the common ground that ports go through.

These are claims about the frameworks, not curves. A port is always traced beside its original.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

from lrviz.model.call import Call, Function, PerGroup
from lrviz.model.catalog import BY_TARGET
from lrviz.model.errors import Inexpressible
from lrviz.model.limits import MAX_MILESTONES, MAX_PHASES
from lrviz.model.quantities import tidy
from lrviz.model.signatures import signature_of
from lrviz.model.timeline import Segment


@dataclass(frozen=True)
class Span:
    """From `first` towards `to` over `length` steps. `keys` are those of its phase shape."""

    shape: str
    length: int
    first: float
    to: float
    keys: dict[str, Any] = field(default_factory=dict)  # milestones count from its own start

    def rate(self, step: int) -> float:
        keys: dict[str, Any] = self.keys | {"milestones": tuple(self.keys.get("milestones", ()))}
        return Segment(self.shape, 0, self.length, self.first, self.to, **keys).rate(step)

    @property
    def end(self) -> float:
        return self.rate(self.length - (self.shape == "restarts"))


# Takes a constructor's arguments, the optimizer's rate, and the number of steps to cover.
Reader = Callable[[Any, float, int], list[Span]]
READERS: dict[str, Reader] = {}


def reads(*names: str) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        READERS.update(dict.fromkeys(names, reader))
        return reader

    return register


def no_equivalent(what: str) -> Inexpressible:
    return Inexpressible(f"No designed shape matches {what}.")


def arguments_of(call: Call) -> Any:
    """Its arguments as attributes, with the installed defaults filled in."""
    signature = signature_of(BY_TARGET[call.name].name)
    defaults = (
        {key: each.default for key, each in signature.parameters.items()} if signature else {}
    )
    given = {k: v.values[0] if isinstance(v, PerGroup) else v for k, v in call.args.items()}
    return SimpleNamespace(**defaults | given)


def spans_of(call: Call, lr: float, count: int) -> list[Span]:
    """Enough spans for `count` steps; the last may run past them."""
    if any(isinstance(value, Function) for value in call.args.values()):
        raise Inexpressible(
            f"{call.short_name} runs a Python function, which has no designed shape."
        )
    if call.short_name not in READERS:
        raise no_equivalent(call.short_name)
    spans, start = [], 0
    for span in READERS[call.short_name](arguments_of(call), lr, count):
        if span.length > 0 and start < count:
            spans.append(span)
            start += span.length
    if not spans:
        raise no_equivalent(f"this {call.short_name}")
    return [*spans, hold(spans[-1].end, count - start)] if start < count else spans


def hold(rate: float, length: int) -> Span:
    return Span("constant", length, rate, rate)


def power(length: int, first: float, to: float, exponent: float) -> Span:
    if exponent == 1:
        return Span("linear", length, first, to)
    return Span("polynomial", length, first, to, {"power": exponent})


def geometric(first: float, factor: float, period: int, count: int) -> list[Span]:
    """Multiplied by `factor` over every `period` steps, smoothly."""
    if factor == 1:
        return [hold(first, count)]
    # A rate under a billionth of the first is 0 within the tolerance, and a design can hold it.
    length = count if factor > 1 else min(count, math.ceil(period * math.log(1e-9, factor)))
    return [Span("exponential", length, first, first * factor ** (length / period))]


def drops(first: float, milestones: list[int], factor: float, count: int) -> list[Span]:
    reached = sorted(step for step in milestones if 0 <= step < count)
    if len(reached) > MAX_MILESTONES:
        raise no_equivalent(f"more than {MAX_MILESTONES} drops")
    keys = {"milestones": reached, "factor": factor}
    return [Span("steps", count, first, first, keys) if reached else hold(first, count)]


def staircase(first: float, factor: float, period: int, count: int) -> list[Span]:
    if period == 1:
        return geometric(first, factor, 1, count)
    return drops(first, list(range(period, count, period)[: MAX_MILESTONES + 1]), factor, count)


def levels(starts: list[int], rates: list[float], count: int) -> list[Span]:
    """Constant rates, each from its start on. Those that fall by one factor become drops."""
    factors = [later / earlier for earlier, later in pairwise(rates) if earlier]
    is_regular = len(factors) == len(rates) - 1 > 0 and math.isclose(min(factors), max(factors))
    if is_regular:
        return drops(rates[0], starts[1:], tidy(factors[0]), count)
    lengths = [stop - start for start, stop in pairwise([*starts, max(count, starts[-1])])]
    return [hold(rate, length) for rate, length in zip(rates, lengths, strict=True)]


def swings(legs: list[Span], count: int, shrink: float = 1.0) -> list[Span]:
    """An up and a down leg, over and over. With `shrink`, each time nearer to the first rate."""
    spans: list[Span] = []
    base, height = legs[0].first, 1.0
    while sum(span.length for span in spans) < count:
        if len(spans) > MAX_PHASES:
            raise no_equivalent(f"more than {MAX_PHASES // 2} cycles")
        for leg in legs:
            first, to = (base + (rate - base) * height for rate in (leg.first, leg.to))
            spans.append(replace(leg, first=first, to=to))
        height *= shrink
    return spans


def cut(spans: list[Span], count: int) -> list[Span]:
    """Exactly `count` steps of them, for when another scheduler takes over."""
    *earlier, last = spans
    length = count - sum(span.length for span in earlier)
    if length == last.length:
        return spans
    if last.shape not in ("constant", "linear", "exponential", "steps", "inverse_sqrt", "restarts"):
        raise no_equivalent(f"a {last.shape} that is cut off midway")
    is_aimed = last.shape in ("linear", "exponential")
    return [*earlier, replace(last, length=length, to=last.rate(length) if is_aimed else last.to)]


def in_turn(calls: list[Call], boundaries: list[int], lr: float, count: int) -> list[Span]:
    spans = []
    for call, (start, stop) in zip(calls, pairwise([0, *boundaries, count]), strict=False):
        if start < min(stop, count):
            own = spans_of(call, lr, min(stop, count) - start)
            spans += cut(own, stop - start) if stop < count else own
    return spans
