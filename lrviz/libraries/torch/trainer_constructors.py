"""The schedulers of two torch trainers: ModelScope and pyannote.audio."""

from functools import partial

from lrviz.libraries.torch.constructors import TORCH, scheduler
from lrviz.model.call import Call, call_of
from lrviz.model.catalog import OURS, constructor_of
from lrviz.model.constructor import Arguments, Fixes, Nesting, Porting, Sizes, always
from lrviz.model.fields import Data
from lrviz.model.shapes import Ramp, Shape, shaped
from lrviz.model.spans import restarts

_MODULE = f"{OURS}.torch.trainer_schedulers"
MODELSCOPE_SHAPES = {
    "LinearWarmup": "linear",
    "ConstantWarmup": "constant",
    "ExponentialWarmup": "exponential",
}


def _modelscope_opening(kind: str, s: Sizes) -> Data:
    base = call_of(f"{TORCH}.MultiStepLR", milestones=s.drops)
    return {"base_scheduler": base, "type": kind, "warmup_iters": s.warmup}


def _modelscope_quirks(call: Call) -> list[str]:
    base = call.args["base_scheduler"]
    if constructor_of(base).hides_step_count:
        return [
            f"ModelScope's warmup never ends around {base.short_name}, which does not count its "
            "steps: the whole run is scaled by the factor at step -1."
        ]
    if constructor_of(base).multiplies_rate:
        return [
            f"ModelScope's warmup resets the rate at each of its steps, so {base.short_name} "
            "forgets any decay that falls inside the warmup."
        ]
    return []


def _warmup_alone(a: Arguments) -> Data:
    ratio = a.warmup_ratio or 1e-3
    if a.type == "ConstantWarmup":
        return call_of(f"{TORCH}.ConstantLR", factor=ratio, total_iters=a.warmup_iters)
    return call_of(f"{TORCH}.LinearLR", start_factor=ratio, total_iters=a.warmup_iters)


def _with_period(a: Arguments, period: int) -> Data:
    epochs = period // a.num_batches_per_epoch
    return {"patience": epochs} if epochs else {"num_batches_per_epoch": period, "patience": 1}


CONSTRUCTORS = (
    scheduler(
        name="modelscope.Warmup",
        module=_MODULE,
        defined_as="ModelScopeWarmup",
        family="ModelScope",
        opening={kind: partial(_modelscope_opening, kind) for kind in MODELSCOPE_SHAPES},
        warmups=("warmup_iters",),
        fractions=("warmup_ratio",),
        nesting=Nesting("scale", "base_scheduler"),
        shape=shaped("ramp", warmup="warmup_iters", start="warmup_ratio"),
        quirks=_modelscope_quirks,
        porting=Porting(
            ramp=lambda a: Ramp(a.warmup_iters, MODELSCOPE_SHAPES[a.type], a.warmup_ratio)
        ),
        fixes=Fixes(warmup_alone=_warmup_alone),
    ),
    scheduler(
        name="pyannote.CosineAnnealingWarmRestarts",
        module=_MODULE,
        defined_as="DoublingRestarts",
        family="pyannote",
        opening=lambda s: {"max_lr": s.peak, "min_lr": s.rate(1e-5), "patience": 1},
        lengths=("num_batches_per_epoch",),
        from_run={"num_batches_per_epoch": "epoch_steps"},
        shape=lambda a, lr: Shape(
            "restarts", period=a.patience * a.num_batches_per_epoch, period_key="patience", growth=2
        ).reading(a, peak="max_lr", floor="min_lr"),
        spans=lambda a, lr, n: restarts(
            a.max_lr, a.min_lr, n, a.patience * a.num_batches_per_epoch, period_mult=2
        ),
        turns=lambda a: [(0, a.patience * a.num_batches_per_epoch, 2)],
        can_preview=always,
        fixes=Fixes(with_period=_with_period),
        sets_own_rate=True,
        overwrites_rate=True,
        hides_step_count=True,
        is_cosine=True,
    ),
)
