"""The schedules of optax."""

import math
from dataclasses import replace
from functools import partial
from itertools import accumulate
from operator import mul
from types import SimpleNamespace

from lrviz.libraries.functional import custom_function, stairs_come_late
from lrviz.model import shapes, spans
from lrviz.model.call import call_of
from lrviz.model.catalog import OURS
from lrviz.model.constructor import Arguments, Constructor, Fixes, Nesting, Porting, Sizes, always
from lrviz.model.fields import Data
from lrviz.model.shapes import Shape, SlowerDecay, Stairs
from lrviz.model.spans import Span, hold, no_equivalent

_WARMUP = {"peak": "peak_value", "warmup": "warmup_steps", "start": "init_value"}
_SCALES = "boundaries_and_scales"


def _cycle_opening(s: Sizes, fraction: float) -> Data:
    steps = max(2, s.share(fraction))
    return _warmup_opening(s) | {"warmup_steps": max(1, steps // 20), "decay_steps": steps}


def _line_opening(s: Sizes) -> Data:
    return {"init_value": s.peak, "end_value": s.rate(0.1), "transition_steps": s.total}


def _join_opening(s: Sizes) -> Data:
    line = {"init_value": 0.0, "end_value": s.peak, "transition_steps": s.warmup}
    down = call_of("optax.cosine_decay_schedule", init_value=s.peak, decay_steps=s.rest)
    return {"schedules": [call_of("optax.linear_schedule", **line), down], "boundaries": [s.warmup]}


def _warmup_opening(s: Sizes) -> Data:
    return {"init_value": 0.0, "peak_value": s.peak, "warmup_steps": s.warmup}


def _polynomial_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    decay = spans.power(a.transition_steps, a.init_value, a.end_value, getattr(a, "power", 1))
    return [hold(a.init_value, a.transition_begin if a.transition_steps > 0 else count), decay]


def _cosine_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    if getattr(a, "exponent", 1) != 1:
        raise no_equivalent("a cosine raised to a power (exponent)")
    if not hasattr(a, "peak_value"):
        return [Span("cosine", a.decay_steps, a.init_value, a.init_value * a.alpha)]
    length, end = a.decay_steps - a.warmup_steps, getattr(a, "end_value", 0.0)
    warmup = Span("linear", a.warmup_steps, a.init_value, a.peak_value)
    return [warmup, Span("cosine", length, a.peak_value, end)]


def _sgdr_shape(a: Arguments, lr: float) -> Shape:
    lengths, first = [cycle["decay_steps"] for cycle in a.cosine_kwargs], a.cosine_kwargs[0]
    shape = Shape("restarts", first["peak_value"], warmup=first["warmup_steps"], end=sum(lengths))
    return replace(shape, period=lengths[0] - shape.warmup)


def _sgdr_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    cycles = (SimpleNamespace(**cycle) for cycle in a.cosine_kwargs)
    parts = [span for cycle in cycles for span in _cosine_spans(cycle, lr, count)]
    cosines = [span for span in parts if span.length]
    if any(span.shape != "cosine" for span in cosines):
        return parts
    first, growth = cosines[0], cosines[-1].length // cosines[-2].length if len(cosines) > 1 else 1
    length = sum(span.length for span in cosines)
    return spans.restarts(first.first, first.to, length, first.length, period_mult=max(growth, 1))


def _exponential_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    peak, warmup = getattr(a, "peak_value", a.init_value), getattr(a, "warmup_steps", 0)
    left = count - warmup - a.transition_begin
    if a.end_value is not None and a.staircase:
        raise no_equivalent("a staircase with an end_value")
    if a.end_value:
        reach = math.ceil(a.transition_steps * math.log(a.end_value / peak, a.decay_rate))
        left = min(left, reach - 1)
    fall = spans.staircase if a.staircase else spans.geometric
    decay = fall(peak, a.decay_rate, a.transition_steps, left + 1)
    start = [Span("linear", warmup, a.init_value, peak), hold(peak, a.transition_begin)]
    return [*start, *decay, *([hold(a.end_value, count)] if a.end_value else [])]


def _to_stairs(a: Arguments, lr: float) -> Stairs | None:
    is_plain = a.staircase and not (a.transition_begin or a.end_value)
    return Stairs(a.init_value, a.transition_steps, a.decay_rate) if is_plain else None


def _from_stairs(stairs: Stairs, count: int) -> Data | None:
    if stairs_come_late(stairs.period, count):
        return None
    args = {"init_value": stairs.first, "transition_steps": stairs.period}
    return args | {"decay_rate": stairs.factor, "staircase": True}


def _piecewise_shape(a: Arguments, lr: float) -> Shape:
    shape = shapes.drops_shape(a.boundaries_and_scales, a.init_value, "init_value", _SCALES)
    if hasattr(a, "interpolate_type") and shape.milestone:
        return replace(shape, kind="decay", end=shape.milestone, milestone=0)
    return shape


def _piecewise_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    scales = sorted((a.boundaries_and_scales or {}).items())
    steps = [0, *(step for step, _ in scales)]
    rates = list(accumulate((scale for _, scale in scales), mul, initial=a.init_value))
    if not hasattr(a, "interpolate_type"):
        return spans.levels(steps, rates, count)
    return [*spans.through(a.interpolate_type, steps, rates), hold(rates[-1], count)]


def _larger_scales(a: Arguments, aim: SlowerDecay) -> Data | None:
    scales = a.boundaries_and_scales
    return scales and {_SCALES: {step: max(scale, aim.factor) for step, scale in scales.items()}}


def _one_cycle_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    first, total = a.peak_value / a.div_factor, a.transition_steps
    middle = [(int(a.pct_final * total), first)] if hasattr(a, "pct_final") else []
    top, end = (int(a.pct_start * total), a.peak_value), (total, first / a.final_div_factor)
    steps, rates = zip((0, first), top, *middle, end, strict=True)
    return spans.through("linear" if middle else "cosine", steps, rates)


_schedule = partial(
    Constructor,
    backend="optax",
    module="optax.schedules._schedule",
    aliases=("optax.schedules",),
    can_preview=always,
)
_polynomial = partial(
    _schedule,
    totals=("transition_steps",),
    lengths=("transition_begin",),
    shape=lambda a, lr: shapes.line_shape(
        a, "init_value", "end_value", "transition_steps", delay=a.transition_begin
    ),
    spans=_polynomial_spans,
    turns=lambda a: [(a.transition_begin, a.transition_steps, 0)],
    is_meant_to_fall=True,
)
_exponential = partial(
    _schedule,
    totals=("transition_steps",),
    lengths=("transition_begin",),
    spans=_exponential_spans,
    turns=lambda a: [
        (getattr(a, "warmup_steps", 0) + a.transition_begin, a.transition_steps, int(a.staircase))
    ],
)
_piecewise = partial(
    _schedule,
    lengths=(_SCALES,),
    kinds={_SCALES: "scales"},
    shape=_piecewise_shape,
    spans=_piecewise_spans,
    fixes=Fixes(slower_decay=_larger_scales),
)
_one_cycle = partial(
    _schedule,
    opening=lambda s: {"transition_steps": s.total, "peak_value": s.peak},
    totals=("transition_steps",),
    shape=shapes.one_cycle("transition_steps", "pct_start", "peak_value"),
    spans=_one_cycle_spans,
)

CONSTRUCTORS = (
    _schedule(
        name="optax.warmup_cosine_decay_schedule",
        opening=lambda s: _cycle_opening(s, 1) | {"end_value": s.rate(0.1)},
        totals=("decay_steps",),
        warmups=("warmup_steps",),
        shape=shapes.shaped("decay", end="decay_steps", floor="end_value", **_WARMUP),
        spans=_cosine_spans,
        is_cosine=True,
    ),
    _schedule(
        name="optax.cosine_decay_schedule",
        opening=lambda s: {"init_value": s.peak, "decay_steps": s.total, "alpha": 0.1},
        totals=("decay_steps",),
        fractions=("alpha",),
        shape=shapes.shaped("decay", peak="init_value", end="decay_steps", floor="alpha"),
        spans=_cosine_spans,
        is_cosine=True,
    ),
    _schedule(
        name="optax.constant_schedule",
        opening=lambda s: {"value": s.peak},
        spans=lambda a, lr, n: [hold(a.value, n)],
    ),
    _polynomial(name="optax.linear_schedule", opening=_line_opening),
    _polynomial(
        name="optax.polynomial_schedule", opening=lambda s: _line_opening(s) | {"power": 2.0}
    ),
    _exponential(
        name="optax.exponential_decay",
        opening=lambda s: {"init_value": s.peak, "transition_steps": s.total, "decay_rate": 0.01},
        shape=shapes.by_factor(peak="init_value", period="transition_steps"),
        porting=Porting(to_stairs=_to_stairs, from_stairs=_from_stairs),
    ),
    _piecewise(
        name="optax.piecewise_constant_schedule",
        opening=lambda s: {"init_value": s.peak, _SCALES: dict.fromkeys(s.drops, 0.1)},
    ),
    _piecewise(
        name="optax.piecewise_interpolate_schedule",
        opening=lambda s: {
            "interpolate_type": "linear",
            "init_value": s.peak,
            _SCALES: {s.share(0.5): 1.0, s.total: 0.1},
        },
        choices={"interpolate_type": ("linear", "cosine")},
    ),
    _one_cycle(name="optax.linear_onecycle_schedule"),
    _one_cycle(name="optax.cosine_onecycle_schedule", is_cosine=True),
    _schedule(
        name="optax.sgdr_schedule",
        opening=lambda s: {"cosine_kwargs": [_cycle_opening(s, 1 / 3), _cycle_opening(s, 2 / 3)]},
        lengths=("cosine_kwargs", "warmup_steps", "decay_steps"),  # the last two are a cycle's
        kinds={"cosine_kwargs": "cycles"},
        cycle_call="optax.warmup_cosine_decay_schedule",
        shape=_sgdr_shape,
        spans=_sgdr_spans,
    ),
    _schedule(
        name="optax.warmup_constant_schedule",
        opening=_warmup_opening,
        warmups=("warmup_steps",),
        shape=shapes.shaped("ramp", **_WARMUP),
        spans=lambda a, lr, n: [
            Span("linear", a.warmup_steps, a.init_value, a.peak_value),
            hold(a.peak_value if a.warmup_steps else a.init_value, n),
        ],
    ),
    _exponential(
        name="optax.warmup_exponential_decay_schedule",
        opening=lambda s: _warmup_opening(s) | {"transition_steps": s.rest, "decay_rate": 0.01},
        warmups=("warmup_steps",),
        shape=shapes.by_factor(period="transition_steps", **_WARMUP),
    ),
    _schedule(
        name="optax.join_schedules",
        module="optax.schedules._join",
        opening=_join_opening,
        lengths=("boundaries",),
        nesting=Nesting("sequence", "schedules", "boundaries"),
        spans=lambda a, lr, n: spans.in_turn(a.schedules, a.boundaries, lr, n),
    ),
    custom_function(
        name="custom.optax_schedule",
        backend="optax",
        module=f"{OURS}.optax.schedulers",
        defined_as="custom_schedule",
        ops="jnp",
    ),
)
