"""Whether two curves agree, and if not, where and by how much they differ."""

import math
from dataclasses import dataclass

import numpy as np

from lrviz.model.curve import Curve, Rates
from lrviz.model.optimizer import OptimizerSettings
from lrviz.model.quantities import format_number, plural

TOLERANCE = 1e-5  # of the peak

# A shift is named when it removes this share of the squared difference. Rounding never does.
_SHIFT_EXPLAINS = 0.9


@dataclass(frozen=True)
class Comparison:
    lengths: tuple[int, int]
    errors: tuple[str | None, str | None]
    peak: float
    largest: float  # the largest difference, as a share of the peak
    largest_step: int
    rates_there: tuple[float, float]
    first_step_apart: int | None
    shift: int  # how many steps the second curve lags the first

    @property
    def agree(self) -> bool:
        is_whole = self.lengths[0] == self.lengths[1] and not any(self.errors)
        return is_whole and self.first_step_apart is None and not self.shift

    @property
    def margin(self) -> str:
        if not self.largest:
            return "exactly"
        unit = 10.0 ** math.floor(math.log10(self.largest))
        return f"within {format_number(math.ceil(self.largest / unit) * unit, 1)} of the peak"

    def verdict(self, first: str, second: str) -> str:
        """One line on the curves called `first` and `second`."""
        if self.agree:
            steps = plural(self.lengths[0], "step")
            return f"{first} and {second} agree at all {steps} ({self.margin})"
        findings = [
            f"{label} stopped after {plural(length, 'step')} with {error}"
            for label, length, error in zip((first, second), self.lengths, self.errors, strict=True)
            if error
        ]
        if not findings and self.lengths[0] != self.lengths[1]:
            findings.append(f"they have {self.lengths[0]:,} and {self.lengths[1]:,} steps")
        if self.shift:
            direction = "behind" if self.shift > 0 else "ahead of"
            findings.append(f"{second} runs {plural(abs(self.shift), 'step')} {direction} {first}")
        if self.first_step_apart is not None:
            rates = " against ".join(format_number(rate, 6) for rate in self.rates_there)
            percent = format_number(100 * self.largest, 2)
            findings.append(
                f"they part at step {self.first_step_apart:,}, and are furthest apart at step "
                f"{self.largest_step:,} ({rates}, {percent}% of the peak)"
            )
        return f"{first} and {second} differ: {'; '.join(findings)}"


def differing_settings(
    first: OptimizerSettings, second: OptimizerSettings
) -> dict[str, tuple[str, str]]:
    a, b = first.as_rows(), second.as_rows()
    pairs = {key: (a.get(key, "none"), b.get(key, "none")) for key in a | b}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def difference(first: Curve, second: Curve) -> Rates:
    """second − first, over the steps that both have."""
    shared = min(len(first.lr), len(second.lr))
    return second.lr[:shared] - first.lr[:shared]


def compare(first: Curve, second: Curve, peak: float = 0.0) -> Comparison:
    """`peak` is the design's, for a run that ends before its curve gets there."""
    lengths, errors = (len(first.lr), len(second.lr)), (first.error, second.error)
    gaps = np.abs(difference(first, second))
    if not len(gaps):
        return Comparison(lengths, errors, peak, 0.0, 0, (0.0, 0.0), None, 0)
    a, b = first.lr[: len(gaps)], second.lr[: len(gaps)]
    peak = max(peak, *(float(np.max(lr, where=np.isfinite(lr), initial=0)) for lr in (a, b))) or 1.0
    is_apart = ~(gaps <= TOLERANCE * peak)  # written so that NaN counts as apart
    step = int(np.argmax(gaps))
    return Comparison(
        lengths=lengths,
        errors=errors,
        peak=peak,
        largest=float(gaps[step]) / peak,
        largest_step=step,
        rates_there=(float(a[step]), float(b[step])),
        first_step_apart=int(np.argmax(is_apart)) if is_apart.any() else None,
        shift=_shift(a, b, peak) if np.isfinite(gaps[step]) else 0,
    )


def _shift(a: Rates, b: Rates, peak: float) -> int:
    slope, gap = np.diff(a), (b - a)[1:]
    steepness = float(slope @ slope)
    # Whole steps of a flatter curve than this are lost in float32 rounding.
    if steepness <= len(slope) * (1e-8 * peak) ** 2:
        return 0
    # b(t) = a(t − s) is about a(t) − s × slope. Jumps spoil that estimate, so try ±1 as well.
    estimate = round(-float(gap @ slope) / steepness)
    shifts = [s for s in dict.fromkeys((estimate, 1, -1)) if 0 < abs(s) <= len(a) // 8]
    unexplained = {s: _unexplained(a, b, s) if s > 0 else _unexplained(b, a, -s) for s in shifts}
    best = min(shifts, key=unexplained.__getitem__, default=0)
    return best if best and unexplained[best] < 1 - _SHIFT_EXPLAINS else 0


def _unexplained(early: Rates, late: Rates, shift: int) -> float:
    before, after = late[shift:] - early[shift:], late[shift:] - early[:-shift]
    total = float(before @ before)
    return float(after @ after) / total if total else 1.0
