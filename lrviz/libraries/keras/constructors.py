"""Keras's schedules, and its two callbacks that change the rate."""

from dataclasses import replace
from functools import partial

from lrviz.libraries.functional import custom_function, stairs_come_late
from lrviz.libraries.torch.constructors import PLATEAU, plateau_opening
from lrviz.model import shapes
from lrviz.model.call import Call
from lrviz.model.catalog import OURS
from lrviz.model.constructor import Arguments, Constructor, Fixes, Porting, always
from lrviz.model.errors import Inexpressible
from lrviz.model.fields import Data
from lrviz.model.metric import direction_of
from lrviz.model.quantities import format_number
from lrviz.model.shapes import IgnoredWarmup, Shape, Stairs
from lrviz.model.signatures import arguments_of
from lrviz.model.spans import Span, geometric, levels, no_equivalent, power, restarts, staircase

KERAS = "keras.optimizers.schedules"
_KERAS_PLATEAU = "keras.callbacks.ReduceLROnPlateau"
_FIRST = "initial_learning_rate"

_keras = partial(Constructor, backend="keras", aliases=("tf.keras", "tensorflow.keras"))
_schedule = partial(
    _keras, module="keras.src.optimizers.schedules.learning_rate_schedule", can_preview=always
)
_callback = partial(_keras, works_from_lr=True, is_callback=True)


def _cosine_shape(a: Arguments, lr: float) -> Shape:
    keys = {"peak": "warmup_target", "warmup": "warmup_steps", "start": _FIRST}
    shape = Shape("decay").reading(a, **({"peak": _FIRST} if a.warmup_target is None else keys))
    shape = shape.reading(a, floor="alpha", end="decay_steps")
    return replace(shape, end=shape.warmup + a.decay_steps)


def _cosine_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    peak = a.initial_learning_rate if a.warmup_target is None else a.warmup_target
    length = 0 if a.warmup_target is None else a.warmup_steps
    warmup = Span("linear", length, a.initial_learning_rate, peak)
    return [warmup, Span("cosine", a.decay_steps, peak, peak * a.alpha)]


def _warmup_without_target(a: Arguments, shape: Shape, count: int) -> IgnoredWarmup | None:
    if shape.warmup or not a.warmup_steps:
        return None
    length = a.warmup_steps if a.warmup_steps < count else shapes.usual_warmup(count)
    args = {"warmup_target": shape.peak or shapes.USUAL_PEAK, "warmup_steps": length, _FIRST: 0.0}
    return IgnoredWarmup(a.warmup_steps, "CosineDecay has no warmup_target", args)


def _restarts_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    if a.t_mul != int(a.t_mul):
        raise no_equivalent("cycles that grow by a factor that is not whole (t_mul)")
    first = a.initial_learning_rate
    growth = {"period_mult": int(a.t_mul), "peak_mult": a.m_mul}
    return restarts(first, first * a.alpha, count, a.first_decay_steps, **growth)


def _polynomial_shape(a: Arguments, lr: float) -> Shape:
    line = shapes.line_shape(a, _FIRST, "end_learning_rate", "decay_steps")
    if not a.cycle:
        return line
    return replace(line.as_decay() if line.kind == "ramp" else line, kind="cycles", end=None)


def _polynomial_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    if a.cycle and count > a.decay_steps + 1:
        raise no_equivalent("a polynomial that starts over (cycle)")
    return [power(a.decay_steps, a.initial_learning_rate, a.end_learning_rate, a.power)]


def _to_stairs(a: Arguments, lr: float) -> Stairs | None:
    return Stairs(a.initial_learning_rate, a.decay_steps, a.decay_rate) if a.staircase else None


def _from_stairs(stairs: Stairs, count: int) -> Data | None:
    args = {_FIRST: stairs.first, "decay_steps": stairs.period, "decay_rate": stairs.factor}
    return None if stairs_come_late(stairs.period, count) else args | {"staircase": True}


def _to_plateau(call: Call) -> Call:
    a = arguments_of(call)
    args = {
        "mode": "max" if direction_of(a.monitor, a.mode) == "max" else "min",
        "factor": a.factor,
        "patience": max(a.patience - 1, 0),
        "threshold": abs(a.min_delta),
        "threshold_mode": "abs",
        "cooldown": max(a.cooldown - 1, 0),
        "min_lr": a.min_lr,
        "eps": 0.0,
    }
    notes = {
        "patience": "one lower: torch cuts after more than this many bad epochs",
        "threshold_mode": "Keras's min_delta is absolute",
        "cooldown": "one lower: Keras counts the cooldown's last epoch as a bad one"
        * bool(a.cooldown),
        "eps": "Keras makes every cut, however small",
    }
    return Call(PLATEAU, args, notes)


def _from_plateau(call: Call, step_every: str) -> Call:
    if step_every != "epoch":
        raise Inexpressible(
            f"Keras's ReduceLROnPlateau only acts once an epoch, and this steps every {step_every}."
        )
    a = arguments_of(call)
    args = {
        "monitor": "val_loss" if a.mode == "min" else "val_accuracy",
        "mode": a.mode,
        "factor": a.factor,
        "patience": a.patience + 1,
        "min_delta": a.threshold,
        "cooldown": a.cooldown + bool(a.cooldown),
        "min_lr": float(a.min_lr),
    }
    is_relative = a.threshold_mode == "rel"
    notes = {
        "patience": "one higher: Keras cuts at this many bad epochs, torch after more",
        "min_delta": "absolute, where torch's is relative: they can differ on another metric"
        * is_relative,
        "cooldown": "one higher: Keras counts its last epoch as a bad one" * bool(a.cooldown),
    }
    return Call(_KERAS_PLATEAU, args, notes)


CONSTRUCTORS = (
    _schedule(
        name=f"{KERAS}.CosineDecay",
        opening=lambda s: {
            _FIRST: 0.0,
            "decay_steps": s.rest,
            "alpha": 0.1,
            "warmup_target": s.peak,
            "warmup_steps": s.warmup,
        },
        totals=("decay_steps",),
        warmups=("warmup_steps",),
        fractions=("alpha",),
        shape=_cosine_shape,
        spans=_cosine_spans,
        fixes=Fixes(ignored_warmup=_warmup_without_target),
        is_cosine=True,
    ),
    _schedule(
        name=f"{KERAS}.CosineDecayRestarts",
        opening=lambda s: {_FIRST: s.peak, "first_decay_steps": s.first_cycle},
        lengths=("first_decay_steps",),
        fractions=("alpha",),
        shape=lambda a, lr: Shape("restarts", growth=a.t_mul).reading(
            a, peak=_FIRST, period="first_decay_steps", floor="alpha"
        ),
        spans=_restarts_spans,
        turns=lambda a: [(0, a.first_decay_steps, a.t_mul)],
        fixes=Fixes(slower_decay=lambda a, aim: {"alpha": aim.share} if a.m_mul < 1 else None),
        needs_compiling=True,
        is_cosine=True,
    ),
    _schedule(
        name=f"{KERAS}.ExponentialDecay",
        opening=lambda s: {_FIRST: s.peak, "decay_steps": s.total, "decay_rate": 0.01},
        totals=("decay_steps",),
        shape=shapes.by_factor(peak=_FIRST, period="decay_steps"),
        spans=lambda a, lr, n: (staircase if a.staircase else geometric)(
            a.initial_learning_rate, a.decay_rate, a.decay_steps, n
        ),
        turns=lambda a: [(0, a.decay_steps, 1)] if a.staircase else [],
        porting=Porting(to_stairs=_to_stairs, from_stairs=_from_stairs),
    ),
    _schedule(
        name=f"{KERAS}.InverseTimeDecay",
        opening=lambda s: {_FIRST: s.peak, "decay_steps": s.share(0.1), "decay_rate": 1.0},
        totals=("decay_steps",),
        shape=shapes.by_factor(peak=_FIRST, period="decay_steps"),
        turns=lambda a: [(0, a.decay_steps, 1)] if a.staircase else [],
        fixes=Fixes(
            slower_decay=lambda a, aim: {
                "decay_rate": float(format_number(1 / aim.share / aim.times, 3))
            }
        ),
    ),
    _schedule(
        name=f"{KERAS}.PiecewiseConstantDecay",
        opening=lambda s: {"boundaries": s.drops, "values": [s.peak, s.rate(0.1), s.rate(0.01)]},
        lengths=("boundaries",),
        kinds={"boundaries": "counts", "values": "numbers"},
        shape=lambda a, lr: shapes.drops_shape(
            a.boundaries, max(a.values, default=0), "", "values"
        ),
        spans=lambda a, lr, n: levels([0, *(step + 1 for step in a.boundaries)], a.values, n),
        fixes=Fixes(slower_decay=lambda a, aim: {"values": [max(v, aim.floor) for v in a.values]}),
    ),
    _schedule(
        name=f"{KERAS}.PolynomialDecay",
        opening=lambda s: {
            _FIRST: s.peak,
            "decay_steps": s.total,
            "end_learning_rate": s.rate(0.1),
        },
        totals=("decay_steps",),
        shape=_polynomial_shape,
        spans=_polynomial_spans,
        turns=lambda a: [(0, a.decay_steps, 1)] if a.cycle else [],
        is_meant_to_fall=True,
    ),
    _callback(
        name=_KERAS_PLATEAU,
        module="keras.src.callbacks.reduce_lr_on_plateau",
        opening=plateau_opening,
        choices={"mode": ("auto", "min", "max")},
        shape=shapes.shaped("plateau", floor="min_lr"),
        porting=Porting(to_plateau=_to_plateau, from_plateau=_from_plateau),
        watches_metric=True,
    ),
    _callback(
        name="keras.callbacks.LearningRateScheduler",
        module="keras.src.callbacks.learning_rate_scheduler",
        opening=lambda s: {
            "schedule": {"function": f"lambda epoch: {s.peak} * {s.gamma} ** epoch"}
        },
        function_key="schedule",
        shape=shapes.shaped("function"),
    ),
    custom_function(
        name="custom.KerasSchedule",
        backend="keras",
        module=f"{OURS}.keras.schedulers",
        defined_as="CustomSchedule",
        ops="keras.ops",
    ),
)
