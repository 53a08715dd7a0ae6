"""Records a program's updates, counts its loops, and makes it end early or go on."""

import hashlib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lrviz.model.curve import Rates
from lrviz.model.metric import metric_values
from lrviz.runtimes.program.turns import Stop

MOST_GROUPS = 2000


@dataclass(slots=True)
class Frame:
    """A loop that is running."""

    is_range: bool
    length: int  # in rounds, or 0 if that is not known
    began: int = 0  # the recorder's clock when its current round began
    rounds: int = 0  # those that made updates
    size: int = 0  # the updates in the first of them
    uneven: int = 0  # the first round with another size; only the last may have one
    epochs: set[int] = field(default_factory=set)  # what the loops inside it came to

    @property
    def is_real(self) -> bool:
        """A `while True` that ends in `break` only stands for a jump."""
        return self.is_range or self.rounds > 0


class Recorder:
    """`steps` is the most updates to record. At `goes_on_at`, the program's own end is ignored."""

    def __init__(
        self,
        tick: Callable[[], None],
        steps: int,
        goes_on_at: int | None,
        metric_count: int | None,
        metric: Any,
    ) -> None:
        self.updates = self.clock = self.metrics_read = 0
        self.planned = 0  # the updates that the loop which ended last was set up for
        self.is_cut_short = False
        self.frames: list[Frame] = []
        self.epochs: set[int] = set()
        self.peaks: list[float] = []  # by group
        self.lows: list[float] = []
        self.hashes: list[Any] = []
        self.preset: str | None = None
        self.tick, self._steps, self._goes_on_at = tick, steps, goes_on_at
        self._metric, self._metric_count = metric, metric_count
        self._metrics: dict[str, Rates] = {}
        self._metric_read_at = -1
        self._rows: list[list[float]] = []
        self._breaks_taken: set[int] = set()

    def update(self, rates: list[float]) -> None:
        """One `optimizer.step()`, with each group's rate."""
        if self.updates == self._steps:
            self.is_cut_short = True
            raise Stop
        if len(rates) > MOST_GROUPS:  # a program can assign the list of groups itself
            raise ValueError(f"the limit is {MOST_GROUPS:,} parameter groups")
        self.updates += 1
        self._rows.append(rates)

    def take(self, group: int) -> Iterator[Rates]:
        """A group's rates since the last call."""
        rows, self._rows = self._rows, []
        for width, alike in itertools.groupby(rows, len):
            table = np.array(list(alike), dtype=np.float64)
            added = width - len(self.peaks)
            self.peaks += [0.0] * added
            self.lows += [np.inf] * added
            self.hashes += [hashlib.sha256() for _ in range(added)]
            # An optimizer that takes over with fewer groups trains the rest with its first.
            columns = [table[:, index if index < width else 0] for index in range(len(self.peaks))]
            for index, column in enumerate(columns):
                self.peaks[index] = max(self.peaks[index], float(column.max()))
                self.lows[index] = min(self.lows[index], float(column.min()))
                self.hashes[index].update(column.tobytes())
            yield columns[group] if group < len(columns) else np.zeros(len(table))

    def loop(self, items: Iterable[Any]) -> Iterator[Any]:
        """The rounds of a `for` or `while` loop."""
        frame, tick = Frame(isinstance(items, range), operator.length_hint(items)), self.tick
        is_outermost = not any(each.is_real for each in self.frames)
        if isinstance(items, range) and is_outermost and self._goes_on_at:
            items = itertools.chain(items, self._more_of(items, frame))
        self.frames.append(frame)
        before = self.updates
        try:
            for item in items:
                tick()
                frame.began = self.clock
                yield item
                if made := self.updates - before:
                    before += made
                    frame.rounds += 1
                    if made != frame.size:
                        frame.uneven = frame.uneven or (frame.size and frame.rounds)
                        frame.size = frame.size or made
        finally:
            self._close(frame, self.updates - before)

    def _more_of(self, numbers: range, frame: Frame) -> Iterator[int]:
        if frame.rounds and self.updates == self._goes_on_at:
            yield from itertools.count(numbers[-1] + numbers.step, numbers.step)

    def _close(self, frame: Frame, left: int) -> None:
        """An epoch is a round of the innermost loop whose rounds make several updates each."""
        self.frames = [each for each in self.frames if each is not frame]
        if frame.is_range:
            self.planned = max(frame.length * (frame.size or self.planned or 1), self.updates)
        is_regular = left <= frame.size and frame.uneven in (0, frame.rounds + bool(left))
        own = {frame.size if is_regular else 0} if frame.size > 1 else set()
        (self.frames[-1].epochs if self.frames else self.epochs).update(frame.epochs or own)

    def breaks(self, site: int) -> bool:
        """A `break` that is first reached at the program's end is the one that ends the run."""
        is_past_the_end = self._goes_on_at is not None and self.updates >= self._goes_on_at
        if is_past_the_end and site not in self._breaks_taken and self.frames[-1].is_real:
            return False
        self._breaks_taken.add(site)
        return True

    def metric(self, kind: str = "loss") -> float:
        """The next value of a preset, which is spread over the run as for a native schedule."""
        preset = "accuracy" if kind == "accuracy" else "plateau"
        self.preset = self.preset or preset
        if self._metric_read_at != self.updates:
            self._metric_read_at, self.metrics_read = self.updates, self.metrics_read + 1
        if self._metric_count is None:  # a rehearsal, to count them: it keeps getting better
            return float(self.metrics_read) ** (1 if preset == "accuracy" else -1) * 1e6
        if preset not in self._metrics:
            self._metrics[preset] = metric_values(self._metric or preset, self._metric_count)
        return float(self._metrics[preset][min(self.metrics_read, self._metric_count) - 1])

    @property
    def is_rehearsal(self) -> bool:
        """Whether the rates are void, since the metric's values are not yet the real ones."""
        return self._metric_count is None and self.metrics_read > 0

    @property
    def metric_count(self) -> int:
        """An epoch that is cut off counts too."""
        return self.metrics_read + (self.is_cut_short and self._metric_read_at < self.updates)
