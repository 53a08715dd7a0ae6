"""Whether a run did what was planned: a log's points against a traced curve."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from lrviz.analysis.compare import TOLERANCE, margin_of
from lrviz.analysis.rounding import rounding_of
from lrviz.model.curve import Curve, Rates, Steps
from lrviz.model.errors import InputError, listed, quote
from lrviz.model.fields import Data
from lrviz.model.log import Logged
from lrviz.model.quantities import format_number, plural
from lrviz.model.run import Run
from lrviz.model.timeline import Timeline

_PAST_THE_END = 2  # steps; loggers add a row after the last update, and may count from 1
_LONGEST_SHIFT = 32  # steps; a longer one is a fault of the run, not a way of counting
_USUAL_STRIDES = (2, 4, 5, 8, 10, 16, 20, 25, 32, 50, 100, 200, 250, 500, 1000)
_PROBES = 256
_FLOAT32 = 2e-7  # of the peak
# A shift that hides under the tolerance is named when it leaves this share of the squared gaps.
_SHIFT_LEAVES = 0.1


@dataclass(frozen=True, eq=False)
class Following:
    steps: Steps  # those that both have
    gaps: Rates  # log − plan, at those steps
    first_step_apart: int | None
    rates_there: tuple[float, float]  # the log's and the plan's
    suggestion: Data | None  # the `offset` and `counts` that would put the points on the plan
    reason: str  # what that change does, and when it is the right one
    peak: float
    logged: tuple[int, int]  # the log's first and last step
    is_unfinished: bool
    log_total: int | None  # the length of the log's run, if that is known
    plan_total: int
    plan_error: str | None

    @property
    def outlasts_the_plan(self) -> bool:
        return not self.plan_error and self.logged[1] >= self.plan_total + _PAST_THE_END

    @property
    def agree(self) -> bool:
        is_faulty = self.suggestion or self.plan_error or self.outlasts_the_plan
        return len(self.steps) > 0 and self.first_step_apart is None and not is_faulty

    def verdict(self, log_label: str, plan_label: str) -> str:
        """One line that answers "did my run do what I planned?"."""
        findings = [self._rates(log_label, plan_label), *self._lengths(plan_label)]
        if self.suggestion:
            changes = listed((f"{key} to {value}" for key, value in self.suggestion.items()), "and")
            findings.append(f"the points lie on the plan {self.reason}: set the log's {changes}")
        return "; ".join(findings)

    def _rates(self, log: str, plan: str) -> str:
        if not len(self.steps):
            return f"{log} and {plan} have no step in common: the log starts at {self.logged[0]:,}"
        if self.first_step_apart is not None:
            digits = next(
                (n for n in range(4, 9) if len({f"{x:.{n}g}" for x in self.rates_there}) > 1), 9
            )
            logged, planned = (format_number(rate, digits) for rate in self.rates_there)
            return (
                f"{log} parts from {plan} at step {self.first_step_apart:,} "
                f"({logged} logged, {planned} planned)"
            )
        if self.suggestion:
            return f"{log} is out of step with {plan}"
        count = len(self.steps)
        points = "its only point" if count == 1 else f"all {count:,} points"
        if self.plan_error or self.outlasts_the_plan:
            points = f"the {plural(count, 'point')} that they share"
        return f"{log} follows {plan} at {points} ({self._margin()})"

    def _margin(self) -> str:
        largest = float(np.abs(self.gaps).max()) / self.peak
        return margin_of(largest) + ", which the log's rounding covers" * (largest > TOLERANCE)

    def _lengths(self, plan: str) -> Iterator[str]:
        total = plural(self.plan_total, "step")
        if self.plan_error:
            yield f"{plan} stopped after {total} with {' '.join(self.plan_error.split())}"
        elif self.outlasts_the_plan and len(self.steps):
            yield f"the log goes on to step {self.logged[1]:,}, past the plan's {total}"
        elif not len(self.steps):
            yield f"the plan has {total}"
        elif self.is_unfinished and not self.suggestion:
            yield f"the run is unfinished: the log ends at step {self.logged[1]:,} of {total}"
        if not self.plan_error and self.log_total not in (None, self.plan_total):
            yield f"its run was set to {self.log_total:,} steps, and the plan has {total}"


def follow(log: Timeline, plan: Curve, most_peak: float = math.inf) -> Following:
    """The tolerance is a share of the plan's peak, or of `most_peak` if that is lower."""
    if log.log is None:
        raise InputError(f"{quote(log.name)} is not a log.")
    steps, rates, total = log.log.curve.steps, log.log.curve.lr, len(plan.lr)
    peak = min(float(np.max(plan.lr, where=np.isfinite(plan.lr), initial=0)), most_peak) or 1.0
    allowed = TOLERANCE * peak + rounding_of(rates)
    shared = int(np.searchsorted(steps, total))
    gaps = rates[:shared] - plan.lr[steps[:shared]]
    is_apart = ~(np.abs(gaps) <= allowed[:shared])  # written so that NaN counts as apart
    first = int(np.argmax(is_apart)) if is_apart.any() else None
    is_off = first is not None or steps[-1] >= total + _PAST_THE_END
    placing = None
    if total and (is_off or np.abs(gaps).max(initial=0) > _FLOAT32 * peak):
        squares = None if is_off else float(gaps @ gaps) / shared
        placing = _better_placing(log.log, log.run, plan.lr, peak, squares)
    spacing = int(np.diff(steps[-_PROBES:]).max(initial=math.ceil(log.log.stride)))
    return Following(
        steps=steps[:shared],
        gaps=gaps,
        first_step_apart=None if first is None else int(steps[first]),
        rates_there=(
            (0.0, 0.0) if first is None else (float(rates[first]), float(plan.lr[steps[first]]))
        ),
        suggestion=placing.changes if placing else None,
        reason=placing.reason if placing else "",
        peak=peak,
        logged=(int(steps[0]), int(steps[-1])),
        is_unfinished=bool(steps[-1] + spacing < total - 1),
        log_total=None if log.log.is_open_ended else log.total,
        plan_total=total,
        plan_error=plan.error,
    )


@dataclass(frozen=True)
class _Placing:
    """Another way to turn the logger's count into steps."""

    stride: Fraction
    offset: int
    changes: Data
    reason: str

    def gaps(self, counted: Rates, rates: Rates, plan: Rates) -> Rates:
        """Of the leading points that the plan has; infinite if they lie well outside it."""
        steps = _steps_of(counted, self.stride) + self.offset
        is_early = steps[0] < -_LONGEST_SHIFT or steps[-3] < 0
        if is_early or steps[-1] >= len(plan) + _PAST_THE_END:
            return np.full(len(steps), np.inf)
        shared = int(np.searchsorted(steps, len(plan)))
        gaps = rates[:shared] - plan[np.maximum(steps[:shared], 0)]
        gaps[: np.searchsorted(steps, 0)] = 0  # a log drops the points before the run's start
        return gaps


def _steps_of(counted: Rates, stride: Fraction) -> Steps:
    return np.floor(counted * float(stride) + 1e-6).astype(np.int64)


def _better_placing(
    log: Logged, run: Run, plan: Rates, peak: float, squares: float | None
) -> _Placing | None:
    """`squares` is the mean squared gap of points that are within the tolerance already."""
    counted, rates = log.columns
    if (np.diff(counted) < 0).any():
        order = np.argsort(counted, kind="stable")
        counted, rates = counted[order], rates[order]
    if len(rates) < 3 or rates.min() == rates.max():
        return None  # such points fit anywhere
    allowed = TOLERANCE * peak + rounding_of(rates)
    probes = np.linspace(0, len(rates) - 1, min(len(rates), _PROBES)).astype(np.int64)
    # A shift of step drops shows only at the drops.
    jump = int(np.argmax(np.abs(np.diff(rates))))
    probes = np.union1d(probes, [jump, jump + 1])

    def misfit(placing: _Placing, rows: Steps | slice) -> float:
        gaps = placing.gaps(counted[rows], rates[rows], plan)
        if len(gaps) < 3 or not (np.abs(gaps) <= allowed[rows][: len(gaps)]).all():
            return math.inf
        return float(gaps @ gaps) / len(gaps)

    offset = int(log.curve.steps[-1] - _steps_of(counted[-1:], log.stride)[0])
    placings = [*_shifts(log.stride, offset)]
    if squares is None:
        placings += _recounts(log.stride, run, float(counted[-1]), len(plan))
    # Among equals the first wins, and the likeliest come first.
    misfits = [max(misfit(each, probes), (_FLOAT32 * peak / 4) ** 2) for each in placings]
    limit = math.inf if squares is None else _SHIFT_LEAVES * squares
    for index in np.argsort(misfits, kind="stable")[:4]:
        placing = placings[int(index)]
        if misfits[index] < math.inf and misfit(placing, slice(None)) < limit:
            return placing
    return None


def _shifts(stride: Fraction, offset: int) -> Iterator[_Placing]:
    reasons = {}
    if (period := int(stride)) > 1:
        reasons[period - 1] = "if each row holds the last rate of its epoch, not the first"
        reasons[period] = "if each row holds the rate that follows its epoch's last update"
        reasons[-period] = f"when moved one row ({period:,} steps) earlier"
    for size in range(1, _LONGEST_SHIFT + 1):
        cause = "a logger counts from 1" if size == 1 else "updates were skipped"
        reasons.setdefault(-size, f"when moved {plural(size, 'step')} earlier, as when {cause}")
        cause = ", as when a rate is logged after the scheduler's step" * (size == 1)
        reasons.setdefault(size, f"when moved {plural(size, 'step')} later{cause}")
    if offset:
        reasons.setdefault(-offset, "without their offset")
    for shift, reason in reasons.items():
        yield _Placing(stride, offset + shift, {"offset": offset + shift}, reason)


def _recounts(current: Fraction, run: Run, last: float, total: int) -> Iterator[_Placing]:
    units: dict[Fraction, str | int] = {Fraction(1): "updates"}
    units.setdefault(Fraction(1, run.batches_per_step), "batches")
    for unit in ("epochs", "samples", "tokens"):
        if size := run.per_step(unit):
            units.setdefault(1 / size, unit)
    # Strides that end the log where the plan ends, then those of unfinished runs.
    ending = (total // rows for rows in (int(last) + 1, int(last)) if rows > 0)
    for size_in_steps in filter(None, (*ending, *_USUAL_STRIDES)):
        units.setdefault(Fraction(size_in_steps), size_in_steps)
    units.pop(current, None)
    for stride, counts in units.items():
        what = counts if isinstance(counts, str) else f"once every {counts:,} updates"
        period = math.ceil(stride)
        for offset in dict.fromkeys((0, -1, period - 1, period, -period, 1)):
            changes = {"counts": counts, "offset": offset}
            yield _Placing(stride, offset, changes, f"if the logger counts {what}")
