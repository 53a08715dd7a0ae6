"""From a native schedule to the designed one that draws the same, in its own steps."""

import math
from dataclasses import replace
from typing import Any

from lrviz.analysis.ports import readers  # noqa: F401 (registers them)
from lrviz.analysis.ports.spans import Span, arguments_of, no_equivalent, spans_of
from lrviz.model.call import Call
from lrviz.model.errors import FieldError, Inexpressible
from lrviz.model.fields import Data
from lrviz.model.native import Native, scheduler_steps
from lrviz.model.quantities import tidy
from lrviz.model.schedule import SHAPE_KEYS, WARMUP_SHAPES
from lrviz.model.timeline import Segment, Timeline
from lrviz.model.workspace import FORMAT_VERSION, Workspace

_GRAPHCORE_FLOOR = 1e-7
MODELSCOPE_SHAPES = {
    "LinearWarmup": "linear",
    "ConstantWarmup": "constant",
    "ExponentialWarmup": "exponential",
}


def design_of(timeline: Timeline) -> tuple[Data, Timeline]:
    """A designed schedule's keys, and its timeline, whose steps are the scheduler's own."""
    native = timeline.native
    assert native
    if native.metric is not None:
        raise Inexpressible("It follows a metric, which no fixed schedule can.")
    count = scheduler_steps(timeline.run, native.step_every)
    try:
        design = _design(native, count)
        data = {
            "version": FORMAT_VERSION,
            "run": {"steps": count},
            "schedules": [design | {"name": "-"}],
        }
        laid_out = Workspace.from_data(data).timeline()
    except FieldError as error:
        raise no_equivalent(f"it: as a design, {error.problems[0]}".removesuffix(".")) from None
    except Inexpressible:
        raise
    except (ArithmeticError, LookupError, TypeError, ValueError):
        # Such as a length of 0. The framework's own message, on the trace, says more.
        raise no_equivalent("these arguments") from None
    kept: dict[str, Any] = {
        "name": timeline.name,
        "optimizer": timeline.optimizer,
        "meta": timeline.meta,
    }
    if native.step_every == "update":
        kept["run"] = timeline.run
    return design, replace(laid_out, **kept)


def per_update(timeline: Timeline) -> Timeline:
    """For a consumer that steps on every update: the same schedule, with its lengths in updates."""
    native, run = timeline.native, timeline.run
    if native is None or native.step_every == "update" or native.metric:
        return timeline
    updates = (run.epoch_steps or 1) if native.step_every == "epoch" else 1 / run.batches_per_step
    if updates == 1:
        return replace(timeline, native=replace(native, step_every="update"))

    def stretched(segment: Segment) -> Segment:
        start, stop = round(segment.start * updates), round(segment.stop * updates)
        return replace(
            segment,
            start=start,
            length=stop - start,
            takes_the_rest=segment.takes_the_rest and stop == timeline.total,
            timescale=max(1, round(segment.timescale * updates)),
            period=max(1, round(segment.period * updates)),
            milestones=tuple(int(step * updates) for step in segment.milestones),
        )

    design = design_of(timeline)[1]
    warmup, phases = design.warmup and stretched(design.warmup), map(stretched, design.phases)
    return replace(
        design,
        run=run,
        total=timeline.total,
        warmup=warmup if warmup and warmup.length else None,
        phases=tuple(each for each in phases if each.length and each.start < timeline.total),
    )


def _design(native: Native, count: int) -> Data:
    call, lr = native.call, native.lr or 0.0
    a = arguments_of(call)
    match call.short_name:
        case "SageMakerWarmup":
            warmup = {"length": a.warmup_steps, "shape": a.warmup_type}
            warmup |= {"mode": "overlap"} if a.overlap else {}
            return _warmed_up(a.base_schedule, lr, count, warmup, a.warmup_ratio)
        case "ModelScopeWarmup":
            warmup = {
                "length": a.warmup_iters,
                "shape": MODELSCOPE_SHAPES[a.type],
                "mode": "scale",
            }
            return _warmed_up(a.base_scheduler, lr, count, warmup, a.warmup_ratio)
        case "ChainedScheduler":
            return _chain(a.schedulers, lr, count)
    floor = {"min_lr": _GRAPHCORE_FLOOR} if call.short_name == "UpDown" else {}
    return _from_spans(spans_of(call, lr, count), count) | floor


def _chain(calls: list[Call], lr: float, count: int) -> Data:
    if len(calls) == 1:
        return _from_spans(spans_of(calls[0], lr, count), count)
    ramps = [call for call in calls if call.short_name in ("LinearLR", "ConstantLR")]
    if len(calls) != 2 or not ramps:
        raise no_equivalent("a chain other than one warmup and one decay")
    a, other = arguments_of(ramps[0]), calls[calls[0] is ramps[0]]
    is_linear = ramps[0].short_name == "LinearLR"
    warmup = {
        "length": a.total_iters,
        "shape": "linear" if is_linear else "constant",
        "mode": "scale",
    }
    return _warmed_up(other, lr, count, warmup, a.start_factor if is_linear else a.factor)


def _warmed_up(base: Call, lr: float, count: int, warmup: Data, ratio: float) -> Data:
    start = warmup["length"] if "mode" not in warmup else 0
    spans = spans_of(base, lr, max(1, count - start))
    peak = spans[0].first
    warmup = warmup | {"start": tidy(peak * ratio)}
    return {"peak_lr": tidy(peak), "warmup": warmup, "phases": _phases(spans, peak, start, count)}


def _from_spans(spans: list[Span], count: int) -> Data:
    first = spans[0]
    design: Data = {}
    is_ramp = first.shape in WARMUP_SHAPES and first.to > first.first
    is_low_start = first.shape == "constant" and len(spans) > 1 and spans[1].first > first.first
    if is_ramp or is_low_start:
        design["warmup"] = {"length": first.length}
        design["warmup"] |= {"start": tidy(first.first)} if first.first else {}
        design["warmup"] |= {"shape": first.shape} if first.shape != "linear" else {}
        peak, start, spans = first.to if is_ramp else spans[1].first, first.length, spans[1:]
    else:
        peak, start = first.first or max(span.to for span in spans), 0
    return {"peak_lr": tidy(peak), **design, "phases": _phases(spans, peak, start, count)}


def _phases(spans: list[Span], rate: float, start: int, count: int) -> list[Data]:
    phases: list[Data] = []
    tolerance = 1e-9 * max([rate, *(span.first for span in spans)])
    for span in spans:
        # A phase starts where the last one ended, so only a constant one can make a jump.
        jumps = not math.isclose(span.first, rate, abs_tol=tolerance)
        if jumps and span.shape != "constant":
            raise no_equivalent(f"a jump to the start of a {span.shape} phase")
        phase: Data = {"shape": span.shape, "length": span.length, **span.keys}
        if "to" in SHAPE_KEYS[span.shape] and (jumps or span.shape != "constant"):
            phase["to"] = tidy(span.to)
        if "milestones" in phase:
            phase["milestones"] = [start + step for step in phase["milestones"]]
        start, rate = start + span.length, span.end
        if start == count or (start > count and span.shape == "constant"):
            del phase["length"]
        phases.append(phase)
    is_only_a_hold = phases and phases[-1] == {"shape": "constant"}
    return phases[:-1] if is_only_a_hold and spans[len(spans) - 2].shape != "restarts" else phases
