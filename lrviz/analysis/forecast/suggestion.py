"""Searches the decay's shape, length and floor for the lowest forecast. It never moves the peak."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lrviz.analysis.edits import added, schedule_data
from lrviz.analysis.forecast import end_of_warmup
from lrviz.analysis.forecast.terms import Terms
from lrviz.model.curve import Rates
from lrviz.model.errors import InputError, quote
from lrviz.model.fields import Data
from lrviz.model.law import Law
from lrviz.model.quantities import format_number
from lrviz.model.schedule import Schedule
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import FORMAT_VERSION, Workspace

_SHAPES: list[Data] = [
    *({"shape": shape} for shape in ("linear", "cosine", "one_minus_sqrt", "exponential")),
    *({"shape": "polynomial", "power": power} for power in (1.5, 2, 3)),
]
_SHARES = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0)
_FLOORS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)  # of the peak


@dataclass(frozen=True)
class Suggestion:
    """The best schedule that the search found, and its final loss."""

    schedule: Schedule
    loss: float


def suggest(
    workspace: Workspace,
    name: str,
    lr: Rates,
    law: Law,
    stays_in_range: bool = True,
    progress: Callable[[float], object] = lambda share: None,
) -> Suggestion:
    """The decay with the lowest forecast for the named schedule, whose curve is `lr`."""
    timeline = workspace.timeline(name)
    base, warmup = _start_of(workspace, timeline, lr)
    peak, room = base["peak_lr"], timeline.total - warmup
    lowest = law.seen.lowest_rate if stays_in_range else 0.0
    if room < 2:
        raise InputError(f"{quote(name)} ends in its warmup, which leaves no room for a decay.")
    if lowest >= 0.9 * peak:
        raise InputError(
            f"The law has seen no rate under {format_number(lowest, 3)}, which leaves no room for "
            f"a decay from {format_number(peak, 3)}. Allow lower rates, or use another law."
        )
    floors = [lowest, *(float(f"{peak * f:.6g}") for f in _FLOORS if peak * f > lowest * 1.05)]
    lengths = sorted({min(room, max(1, round(share * timeline.total))) for share in _SHARES})
    tried: list[tuple[float, Schedule]] = []
    for done, shape in enumerate(_SHAPES):
        progress(done / len(_SHAPES))
        for floor in floors[not lowest and shape["shape"] == "exponential" :]:
            for length in lengths:
                decay = shape | {"to": floor}
                held = [{"shape": "constant"}, decay | {"length": length}]
                schedule = base | {"phases": [decay] if length == room else held}
                alone = _alone(workspace, schedule)
                tried.append((_final_loss(alone.timeline(), law), alone.schedules[0]))
    loss, best = min(tried, key=lambda each: each[0])
    return Suggestion(best, loss)


def with_suggestion(workspace: Workspace, schedule: Schedule) -> tuple[Workspace, str]:
    """The workspace with that schedule shown, and its name there. It is added only once."""
    data, suggested = workspace.to_data(), _alone(workspace, schedule.to_data()).timeline()
    for each in data["schedules"]:
        if replace(workspace.timeline(each["name"]), name=suggested.name, meta={}) == suggested:
            was_hidden = each.pop("hidden", False)
            return Workspace.from_data(data) if was_hidden else workspace, each["name"]
    longer = added(workspace, schedule.to_data())
    return longer, longer.schedules[-1].name


def _alone(workspace: Workspace, schedule: Data) -> Workspace:
    data = {"version": FORMAT_VERSION, "run": workspace.run.to_data(), "schedules": [schedule]}
    return Workspace.from_data(data)


def _start_of(workspace: Workspace, timeline: Timeline, lr: Rates) -> tuple[Data, int]:
    """A designed schedule with its run, peak, warmup and optimizer, and the warmup's length."""
    root = schedule_data(workspace, timeline.root.name)
    if timeline.root.is_designed:
        peak, ramp = timeline.root.peak, timeline.root.warmup
        length = ramp.length if ramp else 0
        warmup = {key: v for key, v in (root.get("warmup") or {}).items() if key != "mode"}
    else:
        peak, length = float(f"{lr.max():.6g}"), end_of_warmup(lr)
        warmup = {"start": float(f"{lr[0]:.3g}")} if lr[0] > 1e-6 * peak else {}
    keys = {
        "name": "suggested",
        "run": timeline.run.overrides_from(workspace.run),
        "peak_lr": peak,
        "warmup": warmup | {"length": length} if length else None,
        "optimizer": root.get("optimizer"),
    }
    return {key: value for key, value in keys.items() if value}, length


def _final_loss(timeline: Timeline, law: Law) -> float:
    """From a few hundred steps of the design, closest together where its changes count most."""
    last, decay = timeline.total - 1, timeline.phases[-1]
    warmup = timeline.warmup.length if timeline.warmup else 0
    near = np.geomspace(1, decay.length, 50)
    steps = np.concatenate(
        [
            np.linspace(0, warmup, 30),
            [warmup - 1, decay.start],
            np.linspace(decay.start, last, 50),
            decay.start + near[::2],
            last - near,
        ]
    )
    steps = np.unique(np.clip(np.round(steps), 0, last).astype(np.int64))
    lr = np.array([timeline.rate(step) for step in steps.tolist()])
    gaps, drops = np.diff(steps), -np.diff(lr)
    # Between two of them the rate moves evenly, a step at a time.
    means = lr[1:] + drops * (gaps - 1) / (2 * gaps)
    areas = np.cumsum(np.append(lr[0], means * gaps))
    since = areas[-1] - areas[1:] + (gaps + 1) / 2 * (lr[1:] + drops * (gaps - 1) / (3 * gaps))
    terms = Terms(
        areas[-1:],
        np.zeros(len(steps), np.int64),
        np.append(-lr[0], drops),
        np.append(lr[0], means),
        np.append(areas[-1], since),
    )
    return float(terms.loss(law)[0])
