"""The schedulers of torch.optim.lr_scheduler."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

from lrviz.model import spans
from lrviz.model.call import call_of
from lrviz.model.catalog import BY_TARGET, OURS
from lrviz.model.constructor import Arguments, Constructor, Fixes, Nesting, Porting, Sizes, always
from lrviz.model.fields import Data
from lrviz.model.shapes import Ramp, Shape, Stairs, drops_shape, line_shape, shaped
from lrviz.model.spans import Span, hold, no_equivalent

TORCH = "torch.optim.lr_scheduler"
PLATEAU = f"{TORCH}.ReduceLROnPlateau"
STRETCHED = "custom.StretchedLR"

# Past T_max, stepping multiplies the rounding error at the cosine's foot by about T_max squared.
_LONGEST_EXACT_REBOUND = 5_000
_LARGEST_EXPONENT = 700  # a power raises where repeated products become infinite

scheduler = partial(
    Constructor, backend="torch", module=TORCH, works_from_lr=True, is_restored=True
)


def plateau_opening(s: Sizes) -> Data:
    """The opening values that all plateau schedulers share."""
    return {"factor": 0.5, "patience": s.share(0.15)}


def _warmup(s: Sizes) -> Data:
    return call_of(f"{TORCH}.LinearLR", start_factor=0.01, total_iters=s.warmup)


def _one_cycle_shape(a: Arguments, lr: float) -> Shape:
    total = int(a.total_steps or (a.epochs or 0) * (a.steps_per_epoch or 0))
    shape = Shape("decay", a.max_lr, warmup=int(a.pct_start * total - 1), share_key="pct_start")
    return replace(shape, end=total, end_key="total_steps")


def _one_cycle_ending_after(count: int) -> Data:
    return {"total_steps": max(count, 2), "epochs": None, "steps_per_epoch": None}


def _one_cycle_corners(a: Arguments) -> tuple[str, list[float], list[float]]:
    total = a.total_steps or a.epochs * a.steps_per_epoch
    first, top = a.max_lr / a.div_factor, a.pct_start * total - 1
    middle = [(2 * top, first)] if a.three_phase else []
    corners = [(0.0, first), (top, a.max_lr), *middle, (total - 1.0, first / a.final_div_factor)]
    shape = "cosine" if a.anneal_strategy == "cos" else "linear"
    return shape, [round(step, 6) for step, _ in corners], [rate for _, rate in corners]


def _cyclic_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    if a.mode == "exp_range" and a.gamma != 1:
        raise no_equivalent("cycles that shrink at every step (exp_range)")
    up = Span("linear", a.step_size_up, a.base_lr, a.max_lr)
    down = Span("linear", a.step_size_down or a.step_size_up, a.max_lr, a.base_lr)
    return spans.swings([up, down], count, 0.5 if a.mode == "triangular2" else 1.0)


# A preview uses the closed forms, which differ from stepping at odd arguments: a length of 0.
def _are_steps(values: Any, least: int = 0) -> bool:
    return isinstance(values, list) and all(isinstance(v, int) and v >= least for v in values)


def _has_length(args: Data, key: str = "total_iters") -> bool:
    return _are_steps([args.get(key, 1)], least=1)


def _stays_finite(args: Data, times: int) -> bool:
    return times * math.log(max(1, abs(args.get("gamma", 0.1)))) < _LARGEST_EXPONENT


def _can_preview_members(args: Data, last: int) -> bool:
    members, milestones = args.get("schedulers", []), args.get("milestones", [])
    if len(members) != len(milestones) + 1 or not _are_steps(milestones):
        return False

    def can_preview(member: Data, start: int, stop: int) -> bool:
        own = BY_TARGET.get(member["call"])
        if not own or own.sets_own_rate or own.nesting:
            return False
        is_fresh = member["args"].get("last_epoch", -1) == -1
        return is_fresh and own.can_preview(member["args"], min(stop - 1, last) - start)

    turns = zip(members, pairwise([0, *milestones, last + 1]), strict=True)
    return milestones == sorted(milestones) and all(can_preview(m, *turn) for m, turn in turns)


CONSTRUCTORS = (
    scheduler(
        name=f"{TORCH}.CosineAnnealingLR",
        opening=lambda s: {"T_max": s.total, "eta_min": s.rate(0.1)},
        totals=("T_max",),
        shape=shaped("decay", end="T_max", floor="eta_min"),
        spans=lambda a, lr, n: spans.bouncing_cosine(lr, a.eta_min, a.T_max, n),
        can_preview=lambda args, last: (
            _has_length(args, "T_max") and not _LONGEST_EXACT_REBOUND < args.get("T_max", 1) < last
        ),
        multiplies_rate=True,
        is_cosine=True,
    ),
    scheduler(
        name=f"{TORCH}.CosineAnnealingWarmRestarts",
        opening=lambda s: {"T_0": s.first_cycle, "T_mult": 2},
        lengths=("T_0",),
        shape=lambda a, lr: Shape("restarts", lr, growth=a.T_mult).reading(
            a, period="T_0", floor="eta_min"
        ),
        spans=lambda a, lr, n: spans.restarts(lr, a.eta_min, n, a.T_0, period_mult=a.T_mult),
        turns=lambda a: [(0, a.T_0, a.T_mult)],
        can_preview=lambda args, last: _has_length(args, "T_0"),
        overwrites_rate=True,
        hides_step_count=True,
        is_cosine=True,
    ),
    scheduler(
        name=f"{TORCH}.OneCycleLR",
        opening=lambda s: {"max_lr": s.peak, "total_steps": s.total},
        totals=("total_steps",),
        lengths=("epochs",),
        shape=_one_cycle_shape,
        spans=lambda a, lr, n: spans.through(*_one_cycle_corners(a)),
        can_preview=always,
        porting=Porting(corners=_one_cycle_corners),
        fixes=Fixes(ending_after=_one_cycle_ending_after),
        sets_own_rate=True,
        overwrites_rate=True,
        moves_momentum=True,
        raises_past_end=True,
    ),
    scheduler(
        name=f"{TORCH}.CyclicLR",
        opening=lambda s: {
            "base_lr": s.rate(0.1),
            "max_lr": s.peak,
            "step_size_up": s.share(1 / 8),
        },
        lengths=("step_size_up", "step_size_down"),
        function_key="scale_fn",
        shape=shaped("cycles", peak="max_lr", floor="base_lr"),
        spans=_cyclic_spans,
        turns=lambda a: [
            (first, a.step_size_up + (a.step_size_down or a.step_size_up), 1)
            for first in (a.step_size_up, 0)
        ],
        can_preview=always,
        fixes=Fixes(slower_decay=lambda a, aim: {"base_lr": aim.floor}),
        sets_own_rate=True,
        overwrites_rate=True,
        moves_momentum=True,
    ),
    scheduler(
        name=f"{TORCH}.StepLR",
        opening=lambda s: {"step_size": -(-s.total // 3), "gamma": 0.3},
        lengths=("step_size",),
        shape=lambda a, lr: Shape(
            "endless", lr, milestone=a.step_size, period=a.step_size, factor_key="gamma"
        ),
        spans=lambda a, lr, n: spans.staircase(lr, a.gamma, a.step_size, n),
        turns=lambda a: [(0, a.step_size, 1)],
        can_preview=lambda args, last: (
            _has_length(args, "step_size") and _stays_finite(args, last // args.get("step_size", 1))
        ),
        porting=Porting(
            to_stairs=lambda a, lr: Stairs(lr, a.step_size, a.gamma),
            from_stairs=lambda stairs, n: {"step_size": stairs.period, "gamma": stairs.factor},
        ),
        multiplies_rate=True,
    ),
    scheduler(
        name=f"{TORCH}.MultiStepLR",
        opening=lambda s: {"milestones": s.drops, "gamma": 0.1},
        lengths=("milestones",),
        kinds={"milestones": "counts"},
        shape=lambda a, lr: drops_shape(a.milestones, lr, "", "gamma"),
        spans=lambda a, lr, n: spans.drops(lr, a.milestones, a.gamma, n),
        can_preview=lambda args, last: (
            _are_steps(args.get("milestones")) and _stays_finite(args, len(args["milestones"]))
        ),
        multiplies_rate=True,
    ),
    scheduler(
        name=f"{TORCH}.ExponentialLR",
        opening=lambda s: {"gamma": s.gamma},
        shape=lambda a, lr: Shape("endless", lr, period=1, factor_key="gamma"),
        spans=lambda a, lr, n: spans.geometric(lr, a.gamma, 1, n),
        can_preview=_stays_finite,
        multiplies_rate=True,
    ),
    scheduler(
        name=f"{TORCH}.PolynomialLR",
        opening=lambda s: {"total_iters": s.total, "power": 2.0},
        totals=("total_iters",),
        shape=shaped("decay", end="total_iters"),
        spans=lambda a, lr, n: [spans.power(a.total_iters, lr, 0.0, a.power)],
        can_preview=lambda args, last: _has_length(args) and args.get("power", 1) > 0,
        multiplies_rate=True,
    ),
    scheduler(
        name=f"{TORCH}.LinearLR",
        opening=lambda s: {"start_factor": 1.0, "end_factor": 0.1, "total_iters": s.total},
        totals=("total_iters",),
        factors=("start_factor", "end_factor"),
        shape=lambda a, lr: line_shape(a, "start_factor", "end_factor", "total_iters", lr),
        spans=lambda a, lr, n: [
            Span("linear", a.total_iters, lr * a.start_factor, lr * a.end_factor)
        ],
        can_preview=lambda args, last: _has_length(args),
        porting=Porting(ramp=lambda a: Ramp(a.total_iters, "linear", a.start_factor)),
        fixes=Fixes(without_error=lambda a, _: None if a.start_factor else {"start_factor": 1e-3}),
        multiplies_rate=True,
    ),
    scheduler(
        name=f"{TORCH}.ConstantLR",
        opening=lambda s: {"factor": 0.25, "total_iters": s.warmup},
        totals=("total_iters",),
        spans=lambda a, lr, n: [hold(lr * a.factor, a.total_iters), hold(lr, n)],
        can_preview=lambda args, last: (
            _has_length(args) and (args.get("factor") != 0 or last < args.get("total_iters", 5))
        ),
        porting=Porting(ramp=lambda a: Ramp(a.total_iters, "constant", a.factor)),
        multiplies_rate=True,
    ),
    scheduler(
        name=f"{TORCH}.LambdaLR",
        opening=lambda s: {"lr_lambda": {"function": f"lambda step: {s.inverse_sqrt}"}},
        function_key="lr_lambda",
        shape=shaped("function"),
        can_preview=always,
        overwrites_rate=True,
        returns_factor=True,
    ),
    scheduler(
        name=f"{TORCH}.MultiplicativeLR",
        opening=lambda s: {"lr_lambda": {"function": f"lambda step: {s.gamma}"}},
        function_key="lr_lambda",
        shape=lambda a, lr: Shape("endless", lr, period=1, factor_key="lr_lambda"),
        fixes=Fixes(
            slower_decay=lambda a, aim: {"lr_lambda": {"function": f"lambda step: {aim.factor}"}}
        ),
        multiplies_rate=True,
    ),
    scheduler(
        name=f"{TORCH}.SequentialLR",
        opening=lambda s: {
            "schedulers": [_warmup(s), call_of(f"{TORCH}.CosineAnnealingLR", T_max=s.rest)],
            "milestones": [s.warmup],
        },
        lengths=("milestones",),
        nesting=Nesting("sequence", "schedulers", "milestones"),
        spans=lambda a, lr, n: spans.in_turn(a.schedulers, a.milestones, lr, n),
        can_preview=_can_preview_members,
    ),
    scheduler(
        name=f"{TORCH}.ChainedScheduler",
        opening=lambda s: {
            "schedulers": [_warmup(s), call_of(f"{TORCH}.ExponentialLR", gamma=s.gamma)]
        },
        nesting=Nesting("chain", "schedulers"),
        optimizer_by_keyword=True,
    ),
    scheduler(
        name=PLATEAU,
        opening=plateau_opening,
        shape=shaped("plateau", floor="min_lr"),
        porting=Porting(to_plateau=lambda call: call),
        watches_metric=True,
    ),
    scheduler(name=STRETCHED, module=f"{OURS}.torch.schedulers", kinds={"base_scheduler": "call"}),
)
