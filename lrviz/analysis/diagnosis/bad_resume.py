"""Faulty resumes, and the step that each would have been made at.

The formulas here only choose the steps that are worth a real trace.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lrviz.analysis.diagnosis.evidence import Cause, Evidence, Guess, in_blocks, rates_at, roundest
from lrviz.analysis.resume.scenarios import ways_of
from lrviz.model.call import Plan, Resume, Way
from lrviz.model.curve import Rates, Steps

_LONGEST_OFFSET = 32  # steps; with no earlier point, so short a delay is a way of counting
_CAUSES: dict[Way, tuple[str, str]] = {
    "no-scheduler": ("without the scheduler's state", "so the scheduler counted from 0 again"),
    "no-initial-epoch": ("without initial_epoch", "so the callback counted from 0 again"),
    "wrong-order": (
        "in the wrong order",
        "the optimizer loaded before the scheduler was built, which overwrote its rate",
    ),
    "no-optimizer": ("without the optimizer's state", "so it went on from a new optimizer's rate"),
    "last-epoch": ("through last_epoch", "which does not bring back the scheduler's state"),
}
_LOST_COUNT = ("without the optimizer's count", "so the schedule started again from step 0")


def resume_causes(evidence: Evidence) -> Iterator[Cause]:
    """Each wrong way to load a checkpoint, at the steps where the log suggests one."""
    plan = evidence.plan_of(evidence.plan)
    checkpoints, ways = _Checkpoints(evidence, plan), ways_of(plan, evidence.library)
    if not checkpoints.is_dense and evidence.is_scant:
        return
    for way in (way for way in _CAUSES if way in ways):
        how, effect = _LOST_COUNT if plan.lr is None else _CAUSES[way]
        how = how.replace("last_epoch", evidence.library.checkpoint.start_argument)
        for step in checkpoints.likely(way):
            where = f"{'at' if checkpoints.is_pinned else 'near'} step {step:,}"
            resumed = replace(plan, resume=Resume(step, way, evidence.plan.total))
            text = f"The run was resumed {where} {how}, {effect}."
            yield Cause(f"resume-{way}", f"Resumed {how}", text, evidence.request(resumed))


class _Checkpoints:
    """Counts in epochs for a scheduler that does, since checkpoints are then saved between them."""

    def __init__(self, evidence: Evidence, plan: Plan) -> None:
        self.evidence, self.plan = evidence, plan
        self.epoch = (evidence.plan.run.epoch_steps or 1) if evidence.step_every == "epoch" else 1
        self.own = evidence.planned[:: self.epoch]
        self.top, first = int(np.argmax(self.own)), int(evidence.apart[0])
        self.first_off = int(evidence.steps[first]) // self.epoch
        self.last_on = int(evidence.steps[first - 1]) // self.epoch if first else 0
        self.is_dense = first > 0 and self.first_off - self.last_on <= 1
        # A checkpoint inside an epoch shows only where the log has points on both sides of it.
        is_inside = first > 0 and self.first_off == self.last_on
        self.inside_an_epoch = int(evidence.steps[first]) if is_inside else None
        self.is_pinned = first > 0 and evidence.steps[first] - evidence.steps[first - 1] == 1
        self.earliest = 2 if first else _LONGEST_OFFSET + 1
        # A scheduler that works from the previous rate scales only what lies above its floor.
        floors = (plan.plain(call.args.get("eta_min")) for call in plan.call.calls())
        self.floor = float(next(filter(None, floors), 0.0))
        self._found: dict[Guess, tuple[int, int]] = {}

    def likely(self, way: Way) -> list[int]:
        if self.inside_an_epoch:
            return [self.inside_an_epoch]
        if self.first_off < self.earliest:
            return []
        forecasts: list[Guess] = {
            "wrong-order": [self._rate_reset],
            "no-optimizer": [self._rate_reset],
            "last-epoch": [self._decay_from_the_first_rate, self._started_again],
        }.get(way, [self._started_again, self._count_reset, self._warmed_up_again])
        if self.plan.lr is None:
            forecasts = [self._started_again]
        hits, best = max((self._search(forecast) for forecast in forecasts), key=lambda x: x[0])
        window = in_blocks(max(self.last_on + 1, self.earliest), self.first_off)
        usual = roundest(np.array([roundest(each) for each in window] or [self.first_off]))
        guesses = [best, usual] if 2 * hits > len(self.evidence.probes) else [usual]
        if hits == len(self.evidence.probes) and not self.is_dense:
            guesses = [best]
        elif self.is_dense and way in ("no-scheduler", "last-epoch") and len(guesses) == 1:
            guesses.append(usual - 1)  # the first update still has the loaded rate
        return [guess * self.epoch for guess in dict.fromkeys(guesses) if guess >= self.earliest]

    def _search(self, after: Guess) -> tuple[int, int]:
        """The most probes that one checkpoint accounts for, and that checkpoint."""

        def forecast(checkpoints: Steps, step: int) -> Rates:
            position = step // self.epoch
            with np.errstate(all="ignore"):
                return np.where(
                    checkpoints > position, self.own[position], after(checkpoints, position)
                )

        if after not in self._found:
            probes, first = self.evidence.probes, self.evidence.apart[0]
            early = [row for row in probes if row < first]
            late = [row for row in probes if row >= first]
            # A later phase may bring the run back on course, or be the first to show the fault.
            searches = (self._narrow(forecast, rows + early) for rows in (late, late[::-1]))
            self._found[after] = max(searches, key=lambda found: found[0])
        return self._found[after]

    def _narrow(self, forecast: Guess, rows: list[int]) -> tuple[int, int]:
        blocks = in_blocks(self.earliest, self.first_off)
        found = [self._narrow_among(each, forecast, rows) for each in blocks]
        most = max(hits for hits, _ in found)
        best = np.array([checkpoint for hits, checkpoint in found if hits == most])
        return most, self.evidence.likeliest(best, forecast, rows)

    def _narrow_among(
        self, checkpoints: Steps, forecast: Guess, rows: list[int]
    ) -> tuple[int, int]:
        hits = []
        for row in rows:
            fits = self.evidence.misses(checkpoints, forecast, row) <= self.evidence.allowed[row]
            if fits.any():
                checkpoints = checkpoints[fits]
                hits.append(row)
            elif not hits:
                return 0, 0
        return len(hits), self.evidence.likeliest(checkpoints, forecast, hits)

    def _scaled(self, start: Rates | float, origin: Steps | int, reached: Steps | int) -> Rates:
        """From `start`, by the factor that takes the plan from `origin` to `reached`."""
        before, after = (
            rates_at(self.own, np.asarray(at)) - self.floor for at in (origin, reached)
        )
        return self.floor + (start - self.floor) * after / before

    def _started_again(self, checkpoints: Steps, position: int) -> Rates:
        rates = rates_at(self.own, position - checkpoints)
        if self.evidence.library.helper:
            return rates
        return np.where(checkpoints == position, self.own[position], rates)

    def _count_reset(self, checkpoints: Steps, position: int) -> Rates:
        return self._scaled(self.own[checkpoints], 0, position - checkpoints)

    def _warmed_up_again(self, checkpoints: Steps, position: int) -> Rates:
        """SequentialLR warms up from the loaded rate, then starts its decay at the peak."""
        is_warming = position - checkpoints < self.top
        return np.where(
            is_warming,
            self._count_reset(checkpoints, position),
            self._started_again(checkpoints, position),
        )

    def _rate_reset(self, checkpoints: Steps, position: int) -> Rates:
        return self._scaled(self.own[0], checkpoints, position)

    def _decay_from_the_first_rate(self, checkpoints: Steps, position: int) -> Rates:
        """SequentialLR takes up its decay from the beginning, but at the warmup's first rate."""
        return self._scaled(
            self.own[0], self.top, self.top + np.maximum(0, position - checkpoints - 1)
        )
