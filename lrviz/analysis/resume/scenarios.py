"""The ways to resume a run, and what each does to its curve."""

from dataclasses import dataclass, replace

import numpy as np

from lrviz.analysis.compare import compare
from lrviz.analysis.ports import ported
from lrviz.engine.job import Preview, Request
from lrviz.libraries.spec import Library
from lrviz.model.call import Plan, Resume, Way
from lrviz.model.curve import Curve, Rates, Steps
from lrviz.model.errors import InputError
from lrviz.model.quantities import format_number
from lrviz.model.timeline import Timeline

# Several curves are traced at once, so those of a longer run are kept only at some steps.
_MOST_WHOLE_STEPS = 2_000_000
_SAMPLES, _NEARBY = 20_000, 100


@dataclass(frozen=True)
class Scenario:
    """One way to load a checkpoint, and how to trace what follows."""

    key: Way
    label: str
    request: Request  # original up to the checkpoint, then what follows the resume

    @property
    def is_right(self) -> bool:
        return self.key == "right"


def ways_of(plan: Plan, library: Library) -> dict[Way, str]:
    """Each way's label, the right way first."""
    ways, argument = library.checkpoint.ways(plan), library.checkpoint.start_argument
    return {way: label.replace("last_epoch", argument) for way, label in ways.items()}


def correct_code(timeline: Timeline, library: Library) -> str:
    """Code that saves and resumes this schedule correctly in `library`."""
    return library.checkpoint.code(library.plan(ported(timeline, library)))


def sampled(request: Request, *turns: int) -> Request:
    """The request as it is, or for a long run at even steps and all near `turns` or an end."""
    if request.steps <= _MOST_WHOLE_STEPS:
        return request
    near = np.add.outer([0, *turns, request.steps], np.arange(-_NEARBY, _NEARBY))
    steps = np.union1d(np.linspace(0, request.steps - 1, _SAMPLES).astype(np.int64), near)
    return request.at(steps[(steps >= 0) & (steps < request.steps)])


def shared_rates(original: Curve, other: Curve) -> tuple[Steps, Rates, Rates]:
    """The steps that both have, and the rates of each. `other` may be sampled."""
    steps = other.steps[other.steps < len(original.lr)]
    return steps, original.lr[steps], other.lr[: len(steps)]


def raising(curve: Curve) -> str:
    """Where and why a curve stops."""
    reached = int(curve.steps[-1]) + 1 if len(curve.lr) else 0
    place = "at" if reached == len(curve.lr) else "at or soon after"
    error = (curve.error or "").strip().partition("\n")[0].rstrip(".")
    return f"{place} step {reached:,}: {error}"


def require_checkpoint(step: int, last: int) -> None:
    """Refuses a checkpoint's step that is not from 1 to `last`."""
    if not 1 <= step <= last:
        accepted = f"Give a step from 1 to {last:,}." if last else "It has only one step."
        raise InputError(f"This run cannot be resumed at step {step:,}. {accepted}")


def scenarios(timeline: Timeline, library: Library, step: int) -> list[Scenario]:
    """Each way to load a checkpoint that is saved after `step` updates, the right way first."""
    plan, total = library.plan(ported(timeline, library)), timeline.total
    require_checkpoint(step, total - 1)

    def request(way: Way) -> Request:
        resumed = replace(plan, resume=Resume(step, way, total))
        return sampled(Request.of_plan(resumed, library, total), step)

    return [Scenario(way, label, request(way)) for way, label in ways_of(plan, library).items()]


def outcome(original: Curve, resumed: Curve, step: int) -> str:
    """One short line on what follows the resume."""
    if len(original.lr) < step:
        return f"The run stops before this checkpoint, at step {len(original.lr):,}"
    steps, old, new = shared_rates(original, resumed)
    result, raises = compare(Curve(old), Curve(new), float(original.lr.max())), ""
    stops_alike = len(resumed.lr) == len(original.lr) or isinstance(resumed, Preview)
    if resumed.error and not (resumed.error == original.error and stops_alike):
        raises = raising(resumed)
    if (first := result.first_step_apart) is None:
        if raises:
            return f"Raises {raises}"
        # A step gained or lost on a long run hides under the tolerance.
        is_same = result.largest < 1e-9
        return "Same curve" if is_same else f"Nearly the same curve ({result.margin})"
    planned, got = (rate_text(rates[first]) for rates in (old, new))
    if planned == got:
        planned, got = (format_number(float(rates[first]), 7) for rates in (old, new))
    lead = "Continues" if steps[first] == step else f"From step {steps[first]:,} continues"
    line = f"{lead} at {got} instead of {planned}"
    rest = compare(Curve(old[first + 1 :]), Curve(new[first + 1 :]), result.peak)
    if rest.first_step_apart is None and all(rest.lengths):
        line += " for one update, then is back on the curve"
    elif result.peak > 1.001 * (peak := float(original.lr.max())):
        line += f", and reaches {rate_text(result.peak)} where the peak is {rate_text(peak)}"
    elif np.isfinite(result.largest):
        line += f", and differs by up to {percent(result.largest)} of the peak"
    return f"{line}; raises {raises}" if raises else line


def rate_text(rate: float) -> str:
    """A rate to three digits."""
    return format_number(float(rate), 3)


def percent(share: float) -> str:
    """A share as a percentage of at least 0.01%."""
    return "0.01%" if share < 1e-4 else f"{format_number(100 * share, 3 if share >= 1 else 2)}%"
