"""What each listed scheduler sets out to do, and which of its arguments say so.

These are claims about the frameworks. A check of a rate reads that from the traced curve.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from lrviz.model.catalog import TRANSFORMERS_TYPES


@dataclass(frozen=True)
class Shape:
    """Its lengths count the scheduler's own steps. A `..._key` names the argument behind one."""

    # ramp, decay (one way, to an end), drops, endless, restarts, cycles, function, plateau or flat
    kind: str
    peak: float = 0.0
    peak_key: str = ""
    warmup: int = 0
    warmup_key: str = ""
    start: float | None = None  # the warmup's first rate
    start_key: str = ""
    end: int | None = None  # warmup included
    end_key: str = ""  # an argument that moves the end step for step
    floor: float = 0.0
    floor_key: str = ""
    milestone: int = 0  # the last drop that it names
    period: float = 0  # of the first cycle, or between two decays by a factor
    period_key: str = ""
    factor_key: str = ""


# Arguments that are fractions of the peak, where others are rates.
FRACTIONS = (
    *("alpha", "min_lr_rate", "min_lr_ratio", "cos_min_ratio", "start_factor", "end_factor"),
    *("warmup_ratio", "warmup_min_ratio"),
)


def _with(shape: Shape, a: Any, **keys: str) -> Shape:
    """Each named field read from its argument, as in `floor="eta_min"`."""
    for field, key in keys.items():
        value = getattr(a, key) or 0
        if key in FRACTIONS:
            value *= shape.peak
        changes: dict[str, Any] = {field: value, f"{field}_key": key}
        shape = replace(shape, **changes)
    return shape


def _reads(kind: str, **keys: str) -> Callable[[Any, float], Shape]:
    return lambda a, lr: _with(Shape(kind, lr), a, **keys)


def _line(a: Any, first: str, last: str, length: str, lr: float = 1.0) -> Shape:
    """A ramp if it rises, else a decay."""
    start, to, steps = lr * getattr(a, first), lr * getattr(a, last), getattr(a, length)
    reach = steps + getattr(a, "transition_begin", 0)
    decay = Shape("decay", start, first, end=reach, end_key=length, floor=to, floor_key=last)
    if to < start:
        return decay
    return Shape("ramp", to, last, warmup=reach, warmup_key=length, start=start, start_key=first)


def as_decay(ramp: Shape) -> Shape:
    """The same line, taken for a decay whose end lies above its start."""
    ends = Shape("decay", ramp.start or 0.0, ramp.start_key, end=ramp.warmup)
    return replace(ends, end_key=ramp.warmup_key, floor=ramp.peak, floor_key=ramp.peak_key)


def _one_cycle(total: int, rising: float, peak: float, key: str) -> Shape:
    return Shape("decay", peak, warmup=int(rising), end=total, end_key=key)


def _torch_one_cycle(a: Any, lr: float) -> Shape:
    total = a.total_steps or (a.epochs or 0) * (a.steps_per_epoch or 0)
    return _one_cycle(total, a.pct_start * total - 1, a.max_lr, "total_steps")


def _optax_one_cycle(a: Any, lr: float) -> Shape:
    total = a.transition_steps
    return _one_cycle(total, a.pct_start * total, a.peak_value, "transition_steps")


def _deepspeed_one_cycle(a: Any, lr: float) -> Shape:
    up = a.cycle_first_step_size
    return _one_cycle(up + (a.cycle_second_step_size or up), up, a.cycle_max_lr, "")


def _keras_cosine(a: Any, lr: float) -> Shape:
    first = "initial_learning_rate"
    keys = {"peak": "warmup_target", "warmup": "warmup_steps", "start": first}
    shape = _with(Shape("decay"), a, **({"peak": first} if a.warmup_target is None else keys))
    shape = _with(shape, a, floor="alpha", end="decay_steps")
    return replace(shape, end=shape.warmup + a.decay_steps)


def _keras_polynomial(a: Any, lr: float) -> Shape:
    line = _line(a, "initial_learning_rate", "end_learning_rate", "decay_steps")
    if not a.cycle:
        return line
    return replace(as_decay(line) if line.kind == "ramp" else line, kind="cycles", end=None)


def _by_factor(peak: str, period: str, **keys: str) -> Callable[[Any, float], Shape]:
    def read(a: Any, lr: float) -> Shape:
        shape = Shape("endless", factor_key="decay_rate")
        shape = _with(shape, a, peak=peak, period=period, **keys)
        if getattr(a, "end_value", None) and a.decay_rate < 1:
            shape = _with(shape, a, floor="end_value")
        return replace(shape, milestone=shape.warmup + int(shape.period) if a.staircase else 0)

    return read


def _drops(milestones: Any, peak: float, peak_key: str, factor_key: str) -> Shape:
    last = max(map(int, milestones or ()), default=0)
    return Shape("drops", peak, peak_key, milestone=last, factor_key=factor_key)


def _optax_piecewise(a: Any, lr: float) -> Shape:
    shape = _drops(a.boundaries_and_scales, a.init_value, "init_value", "boundaries_and_scales")
    if hasattr(a, "interpolate_type") and shape.milestone:
        return replace(shape, kind="decay", end=shape.milestone, milestone=0)
    return shape


def _sgdr(a: Any, lr: float) -> Shape:
    lengths = [cycle["decay_steps"] for cycle in a.cosine_kwargs]
    first = a.cosine_kwargs[0]
    shape = Shape("restarts", first["peak_value"], warmup=first["warmup_steps"], end=sum(lengths))
    return replace(shape, period=lengths[0] - shape.warmup)


def _pyannote(a: Any, lr: float) -> Shape:
    shape = Shape("restarts", period=a.patience * a.num_batches_per_epoch, period_key="patience")
    return _with(shape, a, peak="max_lr", floor="min_lr")


def _deepspeed_warmup(a: Any, lr: float) -> Shape:
    shape = Shape("flat", a.warmup_max_lr or lr, "warmup_max_lr")
    shape = _with(shape, a, warmup="warmup_num_steps", start="warmup_min_lr", floor="warmup_min_lr")
    if hasattr(a, "total_num_steps"):
        return _with(replace(shape, kind="decay"), a, end="total_num_steps")
    return shape


def _transformers(kind: str) -> Callable[[Any, float], Shape]:
    def read(a: Any, lr: float) -> Shape:
        shape = _with(Shape(kind, lr), a, warmup="num_warmup_steps")
        for key in ("lr_end", "min_lr", "min_lr_rate", "min_lr_ratio"):
            if getattr(a, key, None):
                shape = _with(shape, a, floor=key)
        if getattr(a, "num_stable_steps", None) is not None:
            end = shape.warmup + a.num_stable_steps + a.num_decay_steps
            return replace(shape, end=end, end_key="num_stable_steps")
        if kind in ("decay", "restarts"):
            shape = _with(shape, a, end="num_training_steps")
        if kind == "restarts":
            period = ((shape.end or 0) - shape.warmup) / max(a.num_cycles, 1)
            return replace(shape, period=period, period_key="num_cycles")
        return replace(shape, kind="cycles") if getattr(a, "num_cycles", 0) > 0.5 else shape

    return read


def _custom(a: Any, lr: float) -> Shape:
    """A function, or a warmup that hands over to a real schedule."""
    pattern = (
        r"if (\w+) < (\d+):\s+return (\d+(?:\.\d*)?(?:e-?\d+)?) \* .*"
        r"\s+return schedule_1\(\1 - \2\)\s*$"
    )
    if found := re.search(pattern, a.rate_at["function"]):
        return Shape("ramp", float(found[3]), warmup=int(found[2]), warmup_key="rate_at", start=0)
    return Shape("function")


_FIRST = "initial_learning_rate"
_OPTAX_WARMUP = {"warmup": "warmup_steps", "start": "init_value"}
_TRANSFORMERS_KINDS = {
    "cosine_with_restarts": "restarts",
    "constant_with_warmup": "flat",
    "inverse_sqrt": "endless",
}
_PLATEAU = _reads("plateau", floor="min_lr")

# By the last part of a constructor's name, or by all of it where that is ambiguous.
SHAPES: dict[str, Callable[[Any, float], Shape]] = {
    **{
        builder: _transformers(_TRANSFORMERS_KINDS.get(name, "decay"))
        for name, builder in TRANSFORMERS_TYPES.items()
    },
    TRANSFORMERS_TYPES["constant"]: _reads("flat"),
    TRANSFORMERS_TYPES["reduce_lr_on_plateau"]: _PLATEAU,
    TRANSFORMERS_TYPES["greedy"]: _reads("plateau"),
    "ReduceLROnPlateau": _PLATEAU,
    "LinearLR": lambda a, lr: _line(a, "start_factor", "end_factor", "total_iters", lr),
    "CosineAnnealingLR": _reads("decay", end="T_max", floor="eta_min"),
    "CosineAnnealingWarmRestarts": _reads("restarts", period="T_0", floor="eta_min"),
    "StepLR": lambda a, lr: Shape(
        "endless", lr, milestone=a.step_size, period=a.step_size, factor_key="gamma"
    ),
    "MultiStepLR": lambda a, lr: _drops(a.milestones, lr, "", "gamma"),
    "ExponentialLR": lambda a, lr: Shape("endless", lr, period=1, factor_key="gamma"),
    "MultiplicativeLR": lambda a, lr: Shape("endless", lr, period=1, factor_key="lr_lambda"),
    "PolynomialLR": _reads("decay", end="total_iters"),
    "OneCycleLR": _torch_one_cycle,
    "CyclicLR": _reads("cycles", peak="max_lr", floor="base_lr"),
    "LambdaLR": _reads("function"),
    "LearningRateScheduler": _reads("function"),
    "KerasSchedule": _custom,
    "optax_schedule": _custom,
    "CosineDecay": _keras_cosine,
    "CosineDecayRestarts": _reads(
        "restarts", peak=_FIRST, period="first_decay_steps", floor="alpha"
    ),
    "ExponentialDecay": _by_factor(_FIRST, "decay_steps"),
    "InverseTimeDecay": _by_factor(_FIRST, "decay_steps"),
    "PiecewiseConstantDecay": lambda a, lr: _drops(
        a.boundaries, max(a.values, default=0), "", "values"
    ),
    "PolynomialDecay": _keras_polynomial,
    "linear_schedule": lambda a, lr: _line(a, "init_value", "end_value", "transition_steps"),
    "polynomial_schedule": lambda a, lr: _line(a, "init_value", "end_value", "transition_steps"),
    "cosine_decay_schedule": _reads("decay", peak="init_value", end="decay_steps", floor="alpha"),
    "exponential_decay": _by_factor("init_value", "transition_steps"),
    "piecewise_constant_schedule": _optax_piecewise,
    "piecewise_interpolate_schedule": _optax_piecewise,
    "linear_onecycle_schedule": _optax_one_cycle,
    "cosine_onecycle_schedule": _optax_one_cycle,
    "sgdr_schedule": _sgdr,
    "warmup_constant_schedule": _reads("ramp", peak="peak_value", **_OPTAX_WARMUP),
    "warmup_cosine_decay_schedule": _reads(
        "decay", peak="peak_value", end="decay_steps", floor="end_value", **_OPTAX_WARMUP
    ),
    "warmup_exponential_decay_schedule": _by_factor(
        "peak_value", "transition_steps", **_OPTAX_WARMUP
    ),
    "WarmupLR": _deepspeed_warmup,
    "WarmupDecayLR": _deepspeed_warmup,
    "WarmupCosineLR": _reads(
        "decay",
        warmup="warmup_num_steps",
        start="warmup_min_ratio",
        end="total_num_steps",
        floor="cos_min_ratio",
    ),
    "OneCycle": _deepspeed_one_cycle,
    "sagemakercv.Warmup": _reads("ramp", warmup="warmup_steps", start="warmup_ratio"),
    "modelscope.Warmup": _reads("ramp", warmup="warmup_iters", start="warmup_ratio"),
    "LinearWarmupPolyDecaySchedule": _reads(
        "decay",
        peak="max_learning_rate",
        warmup="warmup_steps",
        end="total_steps",
        floor="end_learning_rate",
    ),
    "pyannote.CosineAnnealingWarmRestarts": _pyannote,
    "UpDown": lambda a, lr: _one_cycle(
        a.total_steps, a.warmup_frac * a.total_steps, a.max_learning_rate, "total_steps"
    ),
}
