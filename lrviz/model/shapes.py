"""What a scheduler sets out to do, and which of its arguments say so.

These are claims about the frameworks. A check of a rate reads that from the traced curve.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

USUAL_PEAK = 1e-3  # for a fix that has to make one up


@dataclass(frozen=True)
class Shape:
    """Its lengths count the scheduler's own steps. A `..._key` names the argument behind one."""

    # ramp, decay (one way, to an end), drops, endless, restarts, cycles, function, plateau or flat
    kind: str
    peak: float = 0.0
    peak_key: str = ""
    warmup: int = 0
    warmup_key: str = ""
    share_key: str = ""  # for a warmup that is given as a share of the whole
    start: float | None = None  # the warmup's first rate
    start_key: str = ""
    end: int | None = None  # warmup included
    end_key: str = ""  # an argument that moves the end step for step
    cooldown: int = 0  # a last decay, whose length does not follow the end
    cooldown_key: str = ""
    floor: float = 0.0
    floor_key: str = ""
    milestone: int = 0  # the last drop that it names
    drops: int = 0  # how many it names
    period: float = 0  # of the first cycle, or between two decays by a factor
    period_key: str = ""
    growth: float = 1  # from one cycle's length to the next
    factor_key: str = ""

    def reading(self, a: Any, **keys: str) -> "Shape":
        """With each named field read from its argument, as in `floor="eta_min"`."""
        changes: dict[str, Any] = {field: getattr(a, key) or 0 for field, key in keys.items()}
        changes |= {f"{field}_key": key for field, key in keys.items()}
        return replace(self, **changes)

    def scaled_by_peak(self, fractions: Collection[str]) -> "Shape":
        """With a floor or start that is one of these arguments as a rate."""
        floor = self.floor * self.peak if self.floor_key in fractions else self.floor
        start = (self.start or 0) * self.peak if self.start_key in fractions else self.start
        return replace(self, floor=floor, start=start)

    def as_decay(self) -> "Shape":
        """The same ramp, taken for a decay whose end lies above its start."""
        ends = Shape("decay", self.start or 0.0, self.start_key, end=self.warmup)
        return replace(ends, end_key=self.warmup_key, floor=self.peak, floor_key=self.peak_key)


@dataclass(frozen=True)
class Ramp:
    """A warmup that is laid over another scheduler, in the words of a designed warmup."""

    length: int
    shape: str
    ratio: float  # its first rate, as a fraction of the peak
    mode: str = "scale"


@dataclass(frozen=True)
class Stairs:
    """A rate that is multiplied by `factor` after every `period` steps."""

    first: float
    period: int
    factor: float


@dataclass(frozen=True)
class IgnoredWarmup:
    """A warmup that is asked for and has no effect, with the arguments that mend that."""

    length: int
    reason: str
    args: dict[str, Any]
    label: str = ""


@dataclass(frozen=True)
class SlowerDecay:
    """What a fix aims at: `times` decays by `factor` end at `share` of the peak, or `floor`."""

    times: float
    factor: float
    share: float
    floor: float


def usual_warmup(count: int) -> int:
    """The length that a fix gives the warmup of a run of `count` steps."""
    return max(1, round(count / 10))


def shaped(kind: str, **keys: str) -> Callable[[Any, float], Shape]:
    """A constructor's `shape`, where each field is simply one of its arguments."""
    return lambda a, lr: Shape(kind, lr).reading(a, **keys)


def line_shape(a: Any, first: str, last: str, length: str, lr: float = 1, delay: int = 0) -> Shape:
    """A ramp if it rises, else a decay."""
    start, to, reach = lr * getattr(a, first), lr * getattr(a, last), getattr(a, length) + delay
    if to < start:
        return Shape("decay", start, first, end=reach, end_key=length, floor=to, floor_key=last)
    return Shape("ramp", to, last, warmup=reach, warmup_key=length, start=start, start_key=first)


def one_cycle(end: str, share: str, peak: str) -> Callable[[Any, float], Shape]:
    """The `shape` of one way up and down, from the names of its arguments."""

    def read(a: Any, lr: float) -> Shape:
        rising = int(getattr(a, share) * getattr(a, end))
        return Shape("decay", getattr(a, peak), warmup=rising, share_key=share).reading(a, end=end)

    return read


def drops_shape(milestones: Any, peak: float, peak_key: str, factor_key: str) -> Shape:
    """Level between its milestones."""
    steps = [int(step) for step in milestones or ()]
    last = max(steps, default=0)
    return Shape("drops", peak, peak_key, milestone=last, drops=len(steps), factor_key=factor_key)


def by_factor(**keys: str) -> Callable[[Any, float], Shape]:
    """The `shape` of a decay by `decay_rate` in every period, smooth or as a `staircase`."""

    def read(a: Any, lr: float) -> Shape:
        shape = Shape("endless", factor_key="decay_rate").reading(a, **keys)
        if getattr(a, "end_value", None) and a.decay_rate < 1:
            shape = shape.reading(a, floor="end_value")
        return replace(shape, milestone=shape.warmup + int(shape.period) if a.staircase else 0)

    return read
