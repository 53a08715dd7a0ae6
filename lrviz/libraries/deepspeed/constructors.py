"""The schedulers of DeepSpeed."""

import math
from functools import partial

from lrviz.model.constructor import Arguments, Constructor, Sizes, always
from lrviz.model.fields import Data
from lrviz.model.shapes import Shape, shaped
from lrviz.model.spans import Span, hold, no_equivalent, through

_scheduler = partial(
    Constructor,
    backend="deepspeed",
    module="deepspeed.runtime.lr_schedules",
    can_preview=always,
    works_from_lr=True,
    sets_own_rate=True,
)
_warmup = partial(
    _scheduler, warmups=("warmup_num_steps",), choices={"warmup_type": ("log", "linear")}
)


def _opening(s: Sizes, **rates: float) -> Data:
    return {"total_num_steps": s.total, "warmup_num_steps": s.warmup, **rates}


def _warmup_shape(a: Arguments, lr: float, kind: str = "flat") -> Shape:
    shape = Shape(kind, a.warmup_max_lr or lr, "warmup_max_lr")
    return shape.reading(a, warmup="warmup_num_steps", start="warmup_min_lr", floor="warmup_min_lr")


def _warmup_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    if a.warmup_min_lr == a.warmup_max_lr and a.last_batch_iteration == -1:
        return [hold(a.warmup_min_lr, count)]
    low, warmup = a.warmup_min_lr, max(2, a.warmup_num_steps)
    peak = lr if a.warmup_max_lr is None else a.warmup_max_lr
    if hasattr(a, "total_num_steps") and a.last_batch_iteration == warmup and lr == peak:
        return [Span("linear", a.total_num_steps - warmup, peak, low)]
    if a.warmup_type != "linear":
        raise no_equivalent("a logarithmic warmup")
    starts_low = math.isclose(lr, low, abs_tol=1e-7 * max(low, peak))
    is_on_time = a.last_batch_iteration == 0 and starts_low
    if a.last_batch_iteration != -1 and not is_on_time:
        raise no_equivalent("a warmup that starts midway (last_batch_iteration)")
    spans = [hold(low, 0 if is_on_time else 1), Span("linear", warmup, low, peak)]
    if hasattr(a, "total_num_steps"):
        spans.append(Span("linear", a.total_num_steps - warmup, peak, low))
    return spans


def _cosine_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    warmup = max(2, a.warmup_num_steps)
    if a.last_batch_iteration != warmup - 1:
        raise no_equivalent("a warmup that stops short of its peak (WarmupCosineLR)")
    return [Span("cosine", a.total_num_steps - warmup, lr, lr * a.cos_min_ratio)]


def _cycle_shape(a: Arguments, lr: float) -> Shape:
    up = a.cycle_first_step_size
    return Shape("decay", a.cycle_max_lr, warmup=int(up), end=up + (a.cycle_second_step_size or up))


def _cycle_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    up, down = a.cycle_first_step_size, a.cycle_second_step_size or a.cycle_first_step_size
    if a.cycle_first_stair_count or a.cycle_second_stair_count:
        raise no_equivalent("a cycle in stairs")
    if a.decay_step_size and a.decay_lr_rate and count > up + down:
        raise no_equivalent("the decay after its cycle")
    return through("linear", [0, up, up + down], [a.cycle_min_lr, a.cycle_max_lr, a.cycle_min_lr])


def _range_test_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    if a.lr_range_test_staircase:
        raise no_equivalent("a range test in stairs")
    growth = a.lr_range_test_step_rate * count / a.lr_range_test_step_size
    return [Span("linear", count, a.lr_range_test_min_lr, a.lr_range_test_min_lr * (1 + growth))]


CONSTRUCTORS = (
    _warmup(
        name="deepspeed.WarmupCosineLR",
        opening=lambda s: _opening(s, cos_min_ratio=0.1),
        totals=("total_num_steps",),
        fractions=("warmup_min_ratio", "cos_min_ratio"),
        shape=shaped(
            "decay",
            warmup="warmup_num_steps",
            start="warmup_min_ratio",
            end="total_num_steps",
            floor="cos_min_ratio",
        ),
        spans=_cosine_spans,
        sets_own_rate=False,
        is_cosine=True,
    ),
    _warmup(
        name="deepspeed.WarmupDecayLR",
        opening=lambda s: _opening(s, warmup_max_lr=s.peak),
        totals=("total_num_steps",),
        rates=("warmup_min_lr", "warmup_max_lr"),
        shape=lambda a, lr: _warmup_shape(a, lr, "decay").reading(a, end="total_num_steps"),
        spans=_warmup_spans,
    ),
    _warmup(
        name="deepspeed.WarmupLR",
        opening=lambda s: {"warmup_max_lr": s.peak, "warmup_num_steps": s.warmup},
        rates=("warmup_min_lr", "warmup_max_lr"),
        shape=_warmup_shape,
        spans=_warmup_spans,
        shortest_warmup=2,
    ),
    _scheduler(
        name="deepspeed.OneCycle",
        opening=lambda s: {
            "cycle_min_lr": s.rate(0.1),
            "cycle_max_lr": s.peak,
            "cycle_first_step_size": s.share(0.3),
            "cycle_second_step_size": max(1, s.total - s.share(0.3)),
        },
        lengths=("cycle_first_step_size", "cycle_second_step_size", "decay_step_size"),
        rates=("cycle_min_lr", "cycle_max_lr"),
        shape=_cycle_shape,
        spans=_cycle_spans,
        moves_momentum=True,
    ),
    _scheduler(
        name="deepspeed.LRRangeTest",
        opening=lambda s: {
            "lr_range_test_min_lr": s.rate(0.1),
            "lr_range_test_step_size": s.share(0.1),
        },
        lengths=("lr_range_test_step_size",),
        rates=("lr_range_test_min_lr",),
        spans=_range_test_spans,
    ),
)
