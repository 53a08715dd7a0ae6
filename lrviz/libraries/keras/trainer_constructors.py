"""The schedules of three Keras trainers: SageMakerCV, AWS's BERT and Graphcore's."""

from functools import partial

from lrviz.libraries.keras.constructors import KERAS
from lrviz.model.call import call_of
from lrviz.model.catalog import OURS
from lrviz.model.constructor import Arguments, Constructor, Nesting, Porting, Sizes, always
from lrviz.model.fields import Data
from lrviz.model.shapes import Ramp, one_cycle, shaped
from lrviz.model.spans import Span, no_equivalent, power

_schedule = partial(
    Constructor,
    backend="keras",
    module=f"{OURS}.keras.trainer_schedulers",
    can_preview=always,
    needs_compiling=True,
)


def _sagemaker_opening(s: Sizes) -> Data:
    args = {"initial_learning_rate": s.peak, "decay_steps": s.total, "alpha": 0.02}
    return {"base_schedule": call_of(f"{KERAS}.CosineDecay", **args), "warmup_steps": s.warmup}


def _sagemaker_ramp(a: Arguments) -> Ramp:
    return Ramp(a.warmup_steps, a.warmup_type, a.warmup_ratio, "overlap" if a.overlap else "before")


def _aws_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    peak, length = a.max_learning_rate, a.total_steps - a.warmup_steps
    if not a.warmup_steps:
        raise no_equivalent("a decay whose first step alone is 0 (warmup_steps of 0)")
    return [
        Span("linear", a.warmup_steps, 0.0, peak),
        power(length, peak, a.end_learning_rate, a.power),
    ]


def _graphcore_spans(a: Arguments, lr: float, count: int) -> list[Span]:
    peak, warmup = a.max_learning_rate, int(a.warmup_frac * a.total_steps)
    length = a.total_steps - warmup
    if not warmup or length < 3:
        raise no_equivalent("an up_down that only goes one way")
    # The way down skips one step's worth of rate after the peak.
    below = peak * (length - 2) / length
    down = [Span("linear", 1, peak, below), Span("linear", length - 2, below, 0.0)]
    return [Span("linear", warmup, 0.0, peak), *down]


CONSTRUCTORS = (
    _schedule(
        name="sagemakercv.Warmup",
        defined_as="SageMakerWarmup",
        family="SageMakerCV",
        opening=_sagemaker_opening,
        warmups=("warmup_steps",),
        fractions=("warmup_ratio",),
        nesting=Nesting("warmup", "base_schedule"),
        shape=shaped("ramp", warmup="warmup_steps", start="warmup_ratio"),
        porting=Porting(ramp=_sagemaker_ramp),
    ),
    _schedule(
        name="aws.LinearWarmupPolyDecaySchedule",
        family="AWS",
        opening=lambda s: {
            "max_learning_rate": s.peak,
            "end_learning_rate": s.rate(0.02),
            "warmup_steps": s.warmup,
        },
        optimizer="lamb",
        totals=("total_steps",),
        warmups=("warmup_steps",),
        from_run={"total_steps": "total"},
        shape=shaped(
            "decay",
            peak="max_learning_rate",
            warmup="warmup_steps",
            end="total_steps",
            floor="end_learning_rate",
        ),
        spans=_aws_spans,
    ),
    _schedule(
        name="graphcore.UpDown",
        family="Graphcore",
        opening={"up_down": lambda s: {"max_learning_rate": s.peak, "warmup_frac": 0.1}},
        optimizer="lamb",
        totals=("total_steps",),
        from_run={"total_steps": "total"},
        shape=one_cycle("total_steps", "warmup_frac", "max_learning_rate"),
        spans=_graphcore_spans,
        porting=Porting(least_rate=1e-7),
    ),
)
