"""The spans of each constructor, by its short name. Importing this module registers them."""

import math
from itertools import accumulate, pairwise
from operator import mul
from types import SimpleNamespace
from typing import Any

from lrviz.analysis.ports.spans import (
    READERS,
    Span,
    drops,
    geometric,
    hold,
    in_turn,
    levels,
    no_equivalent,
    power,
    reads,
    spans_of,
    staircase,
    swings,
)
from lrviz.model.call import Call
from lrviz.model.catalog import TRANSFORMERS_TYPES

Spans = list[Span]


def _restarts(first: float, to: float, count: int, period: int, **keys: float) -> Spans:
    if period < 1 or keys.get("period_mult", 1) < 1:
        raise no_equivalent("cycles that have no length")
    return [Span("restarts", count, first, to, {"period": period, **keys})]


def _bouncing_cosine(first: float, to: float, length: int, count: int) -> Spans:
    """torch's and transformers' cosines climb again past their end."""
    return swings([Span("cosine", length, first, to), Span("cosine", length, to, first)], count)


def _through(shape: str, steps: list[float], rates: list[float]) -> Spans:
    whole = [round(step) for step in steps]
    pairs = zip(pairwise(whole), pairwise(rates), strict=True)
    return [Span(shape, stop - start, first, to) for (start, stop), (first, to) in pairs]


def one_cycle_corners(a: Any) -> tuple[list[float], list[float]]:
    total = a.total_steps or a.epochs * a.steps_per_epoch
    first, top = a.max_lr / a.div_factor, a.pct_start * total - 1
    middle = [(2 * top, first)] if a.three_phase else []
    corners = [(0.0, first), (top, a.max_lr), *middle, (total - 1.0, first / a.final_div_factor)]
    return [round(step, 6) for step, _ in corners], [rate for _, rate in corners]


READERS.update(
    {
        "ConstantLR": lambda a, lr, n: [hold(lr * a.factor, a.total_iters), hold(lr, n)],
        "LinearLR": lambda a, lr, n: [
            Span("linear", a.total_iters, lr * a.start_factor, lr * a.end_factor)
        ],
        "CosineAnnealingLR": lambda a, lr, n: _bouncing_cosine(lr, a.eta_min, a.T_max, n),
        "CosineAnnealingWarmRestarts": lambda a, lr, n: _restarts(
            lr, a.eta_min, n, a.T_0, period_mult=a.T_mult
        ),
        "StepLR": lambda a, lr, n: staircase(lr, a.gamma, a.step_size, n),
        "MultiStepLR": lambda a, lr, n: drops(lr, a.milestones, a.gamma, n),
        "ExponentialLR": lambda a, lr, n: geometric(lr, a.gamma, 1, n),
        "PolynomialLR": lambda a, lr, n: [power(a.total_iters, lr, 0.0, a.power)],
        "OneCycleLR": lambda a, lr, n: _through(
            "cosine" if a.anneal_strategy == "cos" else "linear", *one_cycle_corners(a)
        ),
        "SequentialLR": lambda a, lr, n: in_turn(a.schedulers, a.milestones, lr, n),
        "DoublingRestarts": lambda a, lr, n: _restarts(
            a.max_lr, a.min_lr, n, a.patience * a.num_batches_per_epoch, period_mult=2
        ),
        "PiecewiseConstantDecay": lambda a, lr, n: levels(
            [0, *(step + 1 for step in a.boundaries)], a.values, n
        ),
        "ExponentialDecay": lambda a, lr, n: (staircase if a.staircase else geometric)(
            a.initial_learning_rate, a.decay_rate, a.decay_steps, n
        ),
        "constant_schedule": lambda a, lr, n: [hold(a.value, n)],
        "warmup_constant_schedule": lambda a, lr, n: [
            Span("linear", a.warmup_steps, a.init_value, a.peak_value),
            hold(a.peak_value if a.warmup_steps else a.init_value, n),
        ],
        "join_schedules": lambda a, lr, n: in_turn(a.schedules, a.boundaries, lr, n),
    }
)


@reads("CyclicLR")
def _cyclic(a: Any, lr: float, count: int) -> Spans:
    if a.mode == "exp_range" and a.gamma != 1:
        raise no_equivalent("cycles that shrink at every step (exp_range)")
    up = Span("linear", a.step_size_up, a.base_lr, a.max_lr)
    down = Span("linear", a.step_size_down or a.step_size_up, a.max_lr, a.base_lr)
    return swings([up, down], count, 0.5 if a.mode == "triangular2" else 1.0)


@reads("CosineDecay")
def _keras_cosine(a: Any, lr: float, count: int) -> Spans:
    peak = a.initial_learning_rate if a.warmup_target is None else a.warmup_target
    length = 0 if a.warmup_target is None else a.warmup_steps
    warmup = Span("linear", length, a.initial_learning_rate, peak)
    return [warmup, Span("cosine", a.decay_steps, peak, peak * a.alpha)]


@reads("CosineDecayRestarts")
def _keras_restarts(a: Any, lr: float, count: int) -> Spans:
    if a.t_mul != int(a.t_mul):
        raise no_equivalent("cycles that grow by a factor that is not whole (t_mul)")
    first = a.initial_learning_rate
    growth = {"period_mult": int(a.t_mul), "peak_mult": a.m_mul}
    return _restarts(first, first * a.alpha, count, a.first_decay_steps, **growth)


@reads("PolynomialDecay")
def _keras_polynomial(a: Any, lr: float, count: int) -> Spans:
    if a.cycle and count > a.decay_steps + 1:
        raise no_equivalent("a polynomial that starts over (cycle)")
    return [power(a.decay_steps, a.initial_learning_rate, a.end_learning_rate, a.power)]


@reads("LinearWarmupPolyDecaySchedule")
def _aws(a: Any, lr: float, count: int) -> Spans:
    peak, length = a.max_learning_rate, a.total_steps - a.warmup_steps
    if not a.warmup_steps:
        raise no_equivalent("a decay whose first step alone is 0 (warmup_steps of 0)")
    return [
        Span("linear", a.warmup_steps, 0.0, peak),
        power(length, peak, a.end_learning_rate, a.power),
    ]


@reads("UpDown")
def _graphcore(a: Any, lr: float, count: int) -> Spans:
    peak, warmup = a.max_learning_rate, int(a.warmup_frac * a.total_steps)
    length = a.total_steps - warmup
    if not warmup or length < 3:
        raise no_equivalent("an up_down that only goes one way")
    # The way down skips one step's worth of rate after the peak.
    below = peak * (length - 2) / length
    down = [Span("linear", 1, peak, below), Span("linear", length - 2, below, 0.0)]
    return [Span("linear", warmup, 0.0, peak), *down]


@reads("WarmupLR", "WarmupDecayLR")
def _deepspeed_warmup(a: Any, lr: float, count: int) -> Spans:
    if a.warmup_min_lr == a.warmup_max_lr and a.last_batch_iteration == -1:
        return [hold(a.warmup_min_lr, count)]
    low, warmup = a.warmup_min_lr, max(2, a.warmup_num_steps)
    peak = lr if a.warmup_max_lr is None else a.warmup_max_lr
    if hasattr(a, "total_num_steps") and a.last_batch_iteration == warmup and lr == peak:
        return [Span("linear", a.total_num_steps - warmup, peak, low)]
    if a.warmup_type != "linear":
        raise no_equivalent("a logarithmic warmup")
    is_on_time = a.last_batch_iteration == 0 and math.isclose(
        lr, low, abs_tol=1e-7 * max(low, peak)
    )
    if a.last_batch_iteration != -1 and not is_on_time:
        raise no_equivalent("a warmup that starts midway (last_batch_iteration)")
    spans = [hold(low, 0 if is_on_time else 1), Span("linear", warmup, low, peak)]
    if hasattr(a, "total_num_steps"):
        spans.append(Span("linear", a.total_num_steps - warmup, peak, low))
    return spans


@reads("WarmupCosineLR")
def _deepspeed_cosine(a: Any, lr: float, count: int) -> Spans:
    warmup = max(2, a.warmup_num_steps)
    if a.last_batch_iteration != warmup - 1:
        raise no_equivalent("a warmup that stops short of its peak (WarmupCosineLR)")
    return [Span("cosine", a.total_num_steps - warmup, lr, lr * a.cos_min_ratio)]


@reads("OneCycle")
def _deepspeed_cycle(a: Any, lr: float, count: int) -> Spans:
    up, down = a.cycle_first_step_size, a.cycle_second_step_size or a.cycle_first_step_size
    if a.cycle_first_stair_count or a.cycle_second_stair_count:
        raise no_equivalent("a cycle in stairs")
    if a.decay_step_size and a.decay_lr_rate and count > up + down:
        raise no_equivalent("the decay after its cycle")
    return _through("linear", [0, up, up + down], [a.cycle_min_lr, a.cycle_max_lr, a.cycle_min_lr])


@reads("LRRangeTest")
def _deepspeed_range_test(a: Any, lr: float, count: int) -> Spans:
    if a.lr_range_test_staircase:
        raise no_equivalent("a range test in stairs")
    growth = a.lr_range_test_step_rate * count / a.lr_range_test_step_size
    return [Span("linear", count, a.lr_range_test_min_lr, a.lr_range_test_min_lr * (1 + growth))]


@reads("linear_schedule", "polynomial_schedule")
def _optax_polynomial(a: Any, lr: float, count: int) -> Spans:
    decay = power(a.transition_steps, a.init_value, a.end_value, getattr(a, "power", 1))
    return [hold(a.init_value, a.transition_begin if a.transition_steps > 0 else count), decay]


@reads("cosine_decay_schedule", "warmup_cosine_decay_schedule")
def _optax_cosine(a: Any, lr: float, count: int) -> Spans:
    if getattr(a, "exponent", 1) != 1:
        raise no_equivalent("a cosine raised to a power (exponent)")
    if not hasattr(a, "peak_value"):
        return [Span("cosine", a.decay_steps, a.init_value, a.init_value * a.alpha)]
    decay = Span(
        "cosine", a.decay_steps - a.warmup_steps, a.peak_value, getattr(a, "end_value", 0.0)
    )
    return [Span("linear", a.warmup_steps, a.init_value, a.peak_value), decay]


@reads("sgdr_schedule")
def _sgdr(a: Any, lr: float, count: int) -> Spans:
    spans = [
        s for cycle in a.cosine_kwargs for s in _optax_cosine(SimpleNamespace(**cycle), lr, count)
    ]
    cosines = [span for span in spans if span.length]
    if any(span.shape != "cosine" for span in cosines):
        return spans
    first, growth = cosines[0], cosines[-1].length // cosines[-2].length if len(cosines) > 1 else 1
    length = sum(span.length for span in cosines)
    return _restarts(first.first, first.to, length, first.length, period_mult=max(growth, 1))


@reads("exponential_decay", "warmup_exponential_decay_schedule")
def _optax_exponential(a: Any, lr: float, count: int) -> Spans:
    peak, warmup = getattr(a, "peak_value", a.init_value), getattr(a, "warmup_steps", 0)
    left = count - warmup - a.transition_begin
    if a.end_value is not None and a.staircase:
        raise no_equivalent("a staircase with an end_value")
    if a.end_value:
        left = min(
            left, math.ceil(a.transition_steps * math.log(a.end_value / peak, a.decay_rate)) - 1
        )
    decay = (staircase if a.staircase else geometric)(
        peak, a.decay_rate, a.transition_steps, left + 1
    )
    start = [Span("linear", warmup, a.init_value, peak), hold(peak, a.transition_begin)]
    return [*start, *decay, *([hold(a.end_value, count)] if a.end_value else [])]


@reads("piecewise_constant_schedule", "piecewise_interpolate_schedule")
def _optax_piecewise(a: Any, lr: float, count: int) -> Spans:
    scales = sorted((a.boundaries_and_scales or {}).items())
    steps = [0, *(step for step, _ in scales)]
    rates = list(accumulate((scale for _, scale in scales), mul, initial=a.init_value))
    if not hasattr(a, "interpolate_type"):
        return levels(steps, rates, count)
    return [*_through(a.interpolate_type, list(steps), rates), hold(rates[-1], count)]


@reads("linear_onecycle_schedule", "cosine_onecycle_schedule")
def _optax_one_cycle(a: Any, lr: float, count: int) -> Spans:
    first, total = a.peak_value / a.div_factor, a.transition_steps
    middle = [(int(a.pct_final * total), first)] if hasattr(a, "pct_final") else []
    top, end = (int(a.pct_start * total), a.peak_value), (total, first / a.final_div_factor)
    steps, rates = zip((0, first), top, *middle, end, strict=True)
    return _through("linear" if middle else "cosine", list(steps), list(rates))


@reads("get_scheduler")
def _get_scheduler(a: Any, lr: float, count: int) -> Spans:
    steps = {
        "num_warmup_steps": a.num_warmup_steps or 0,
        "num_training_steps": a.num_training_steps,
    }
    args = steps | (a.scheduler_specific_kwargs or {})
    return spans_of(Call(f"transformers.{TRANSFORMERS_TYPES[a.name]}", args), lr, count)


def _after_warmup(*types: str) -> Any:
    """Registers the decay of some lr_scheduler_types, which follows their linear warmup."""

    def register(decay: Any) -> None:
        def reader(a: Any, lr: float, count: int) -> Spans:
            warmup = a.num_warmup_steps
            length = (getattr(a, "num_training_steps", None) or 0) - warmup
            return [Span("linear", warmup, 0.0, lr), *decay(a, lr, length, count - warmup)]

        reads(*(TRANSFORMERS_TYPES[each] for each in types))(reader)

    return register


reads(TRANSFORMERS_TYPES["constant"])(lambda a, lr, n: [hold(lr, n)])
_after_warmup("constant_with_warmup")(lambda a, lr, length, n: [hold(lr, n)])
_after_warmup("linear")(lambda a, lr, length, n: [Span("linear", length, lr, 0.0)])
_after_warmup("polynomial")(lambda a, lr, length, n: [power(length, lr, a.lr_end, a.power)])
_after_warmup("inverse_sqrt")(
    lambda a, lr, length, n: [
        Span("inverse_sqrt", n, lr, 0.0, {"timescale": a.timescale or a.num_warmup_steps or 10_000})
    ]
)


def _floor(a: Any, lr: float) -> float:
    return float(getattr(a, "min_lr", None) or lr * (getattr(a, "min_lr_rate", None) or 0))


def _cosine(a: Any, lr: float, length: int, count: int) -> Spans:
    return _bouncing_cosine(lr, _floor(a, lr), max(1, round(length / a.num_cycles / 2)), count)


def _hard_restarts(a: Any, lr: float, length: int, count: int) -> Spans:
    if length % a.num_cycles:
        raise no_equivalent(
            f"cycles of {length / a.num_cycles:g} steps, which is not a whole number"
        )
    return [*_restarts(lr, 0.0, length, max(1, round(length / a.num_cycles))), hold(0.0, count)]


_after_warmup("cosine", "cosine_with_min_lr")(_cosine)
_after_warmup("cosine_with_restarts")(_hard_restarts)


@reads(TRANSFORMERS_TYPES["cosine_warmup_with_min_lr"])
def _one_step_early(a: Any, lr: float, count: int) -> Spans:
    warmup = a.num_warmup_steps
    if not warmup:
        raise no_equivalent("a cosine that skips its first step")
    start = lr * (1 / warmup if a.warmup_lr_rate is None else a.warmup_lr_rate)
    return [
        Span("linear", warmup - 1, start, lr),
        *_cosine(a, lr, a.num_training_steps - warmup, count),
    ]


@reads(TRANSFORMERS_TYPES["warmup_stable_decay"])
def _warmup_stable_decay(a: Any, lr: float, count: int) -> Spans:
    if a.warmup_type == "1-sqrt" and a.num_warmup_steps:
        raise no_equivalent("a 1-sqrt warmup")
    floor, stable = lr * a.min_lr_ratio, a.num_stable_steps
    if stable is None:
        stable = a.num_training_steps - a.num_warmup_steps - a.num_decay_steps
    decay = Span(a.decay_type.replace("1-sqrt", "one_minus_sqrt"), a.num_decay_steps, lr, floor)
    warmup = Span(a.warmup_type, a.num_warmup_steps, floor, lr)
    return [warmup, hold(lr, stable), decay, hold(floor, count)]
