"""Updates that were skipped, so that the scheduler falls behind the logged step."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lrviz.analysis.diagnosis.evidence import Cause, Evidence, rates_at
from lrviz.model.call import Loop
from lrviz.model.quantities import plural

# A loss scaler skips a burst of updates at the start, then about one in 2,000. With much more
# room than that, a delay would fit any slower curve.
_MOST_AT_FIRST = 32
_FEWEST_UPDATES_PER_SKIP = 500
_ROWS_AT_ONCE = 4096


def skipped_update_causes(evidence: Evidence) -> Iterator[Cause]:
    """The skipped updates that would put the log on its plan, if there are any."""
    if evidence.step_every != "update" or not (skipped := _skipped_updates(evidence)):
        return
    text = (
        f"The scheduler missed {plural(len(skipped), 'step')} and fell that far behind, as when "
        "fp16 skips the updates whose gradients overflow."
    )
    plan = replace(evidence.plan_of(evidence.plan), loop=Loop(skipped=tuple(skipped)))
    yield Cause("skipped-updates", "Skipped updates", text, evidence.request(plan))


def _skipped_updates(evidence: Evidence) -> list[int]:
    """The fewest that put every point on the plan, each as late as it can be; or none."""
    steps, rates, noise, planned = evidence.steps, evidence.rates, evidence.noise, evidence.planned
    skipped: list[int] = []
    slopes: list[float] = []  # the plan's, in units of the noise, wherever the delay grew
    row = 0
    while row < len(steps):
        rows = slice(row, row + _ROWS_AT_ONCE)
        is_on = np.abs(rates_at(planned, steps[rows] - len(skipped)) - rates[rows]) <= noise[rows]
        if is_on.all():
            row += _ROWS_AT_ONCE
            continue
        row += int(np.argmin(is_on))
        step, lag = int(steps[row]), len(skipped)
        room = step - int(steps[row - 1]) if row else step
        most = min(lag + room, _MOST_AT_FIRST + step // _FEWEST_UPDATES_PER_SKIP)
        earlier = planned[step - np.arange(lag + 1, most + 1)]
        if not len(fitting := np.flatnonzero(np.abs(earlier - rates[row]) <= noise[row])):
            return []
        skipped += range(step - int(fitting[0]) - 1, step)
        slopes.append(np.ptp(planned[max(0, step - len(skipped) - 1) :][:3]) / 2 / noise[row])
        row += 1
    # Where the plan moves this slowly, some delay fits any rate; a little faster, it may by chance.
    unresolved, doubtful = (sum(slope < limit for slope in slopes) for limit in (4, 20))
    is_shown = 2 * unresolved <= len(slopes) and len(evidence.apart) > max(1, 2 * doubtful)
    return skipped if is_shown else []
