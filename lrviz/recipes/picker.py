"""Every real scheduler that can be picked, with values that draw a sensible curve for a run."""

from collections.abc import Callable
from dataclasses import dataclass

from lrviz.model.arguments import watches_metric
from lrviz.model.catalog import (
    CONSTRUCTORS,
    CUSTOM,
    GET_SCHEDULER,
    KERAS,
    TORCH,
    TRANSFORMERS_TYPES,
)
from lrviz.model.fields import Data
from lrviz.model.native import scheduler_steps
from lrviz.model.quantities import format_number
from lrviz.model.run import Run
from lrviz.model.signatures import signature_of

_EPOCHS_WHEN_UNKNOWN = 50


@dataclass(frozen=True)
class Sizes:
    """What opening values are worked out from: the scheduler's steps, and a peak."""

    total: int
    peak: float

    def share(self, fraction: float) -> int:
        return max(1, round(fraction * self.total))

    def rate(self, fraction: float) -> float:
        return float(format_number(self.peak * fraction, 3))

    @property
    def warmup(self) -> int:
        return self.share(0.05)

    @property
    def rest(self) -> int:
        return max(1, self.total - self.warmup)

    @property
    def drops(self) -> list[int]:
        return [self.share(0.6), self.share(0.6) + self.share(0.25)]

    @property
    def gamma(self) -> float:
        """The factor per step that ends at about a hundredth."""
        return 1 - float(format_number(1 - 0.01 ** (1 / self.total), 2))

    @property
    def first_cycle(self) -> int:
        """Three doubling cycles fill the run."""
        return -(-self.total // 7)


@dataclass(frozen=True)
class Entry:
    family: str
    title: str
    call: str
    opening: Callable[[Sizes], Data]

    @property
    def label(self) -> str:
        return f"{self.family} · {self.title}"

    @property
    def backend(self) -> str:
        return CONSTRUCTORS[self.call].backend

    @property
    def summary(self) -> str:
        is_typed = self.call == GET_SCHEDULER
        signature = signature_of(
            f"transformers.{TRANSFORMERS_TYPES[self.title]}" if is_typed else self.call
        )
        return signature.summary if signature else ""

    def schedule(self, run: Run, peak: float) -> Data:
        """A schedule for `run`. One that works in epochs assumes some until the run has its own."""
        constructor, sample = CONSTRUCTORS[self.call], self.opening(Sizes(run.total, peak))
        per_epoch = constructor.is_callback or watches_metric(self.call, sample)
        schedule: Data = {"name": self.title}
        if (per_epoch or self.family == "pyannote") and not run.epoch_steps:
            epochs = _EPOCHS_WHEN_UNKNOWN if per_epoch else 7
            schedule["run"] = {"assumed_steps_per_epoch": -(-run.total // epochs)}
            run = Run.from_data(schedule["run"]).over(run)
        if constructor.works_from_lr and not constructor.sets_own_rate:
            schedule["lr"] = peak
        if per_epoch:
            schedule["step_every"] = "epoch"
        sizes = Sizes(scheduler_steps(run, "epoch" if per_epoch else "update"), peak)
        schedule |= {"call": self.call, "args": self.opening(sizes)}
        if self.family == "pyannote" and (run.epoch_steps or 0) >= run.total:
            # Its first cycle is an epoch, which would leave no room for a restart.
            schedule["args"]["num_batches_per_epoch"] = sizes.first_cycle
        if self.family in ("AWS", "Graphcore"):
            schedule["optimizer"] = {"name": "lamb"}
        return schedule


def _call(name: str, **args: object) -> Data:
    return {"call": name, "args": args}


def _function(source: str) -> Data:
    return {"function": source}


def _plateau(s: Sizes) -> Data:
    return {"factor": 0.5, "patience": s.share(0.15)}


def _torch_warmup(s: Sizes) -> Data:
    return _call(f"{TORCH}.LinearLR", start_factor=0.01, total_iters=s.warmup)


_TORCH: dict[str, Callable[[Sizes], Data]] = {
    "CosineAnnealingLR": lambda s: {"T_max": s.total, "eta_min": s.rate(0.1)},
    "CosineAnnealingWarmRestarts": lambda s: {"T_0": s.first_cycle, "T_mult": 2},
    "OneCycleLR": lambda s: {"max_lr": s.peak, "total_steps": s.total},
    "CyclicLR": lambda s: {
        "base_lr": s.rate(0.1),
        "max_lr": s.peak,
        "step_size_up": s.share(1 / 8),
    },
    "StepLR": lambda s: {"step_size": -(-s.total // 3), "gamma": 0.3},
    "MultiStepLR": lambda s: {"milestones": s.drops, "gamma": 0.1},
    "ExponentialLR": lambda s: {"gamma": s.gamma},
    "PolynomialLR": lambda s: {"total_iters": s.total, "power": 2.0},
    "LinearLR": lambda s: {"start_factor": 1.0, "end_factor": 0.1, "total_iters": s.total},
    "ConstantLR": lambda s: {"factor": 0.25, "total_iters": s.warmup},
    "LambdaLR": lambda s: {
        "lr_lambda": _function(
            f"lambda step: min((step + 1) / {s.warmup}, math.sqrt({s.warmup} / (step + 1)))"
        )
    },
    "MultiplicativeLR": lambda s: {"lr_lambda": _function(f"lambda step: {s.gamma}")},
    "SequentialLR": lambda s: {
        "schedulers": [_torch_warmup(s), _call(f"{TORCH}.CosineAnnealingLR", T_max=s.rest)],
        "milestones": [s.warmup],
    },
    "ChainedScheduler": lambda s: {
        "schedulers": [_torch_warmup(s), _call(f"{TORCH}.ExponentialLR", gamma=s.gamma)]
    },
    "ReduceLROnPlateau": _plateau,
}
_KERAS: dict[str, Callable[[Sizes], Data]] = {
    "CosineDecay": lambda s: {
        "initial_learning_rate": 0.0,
        "decay_steps": s.rest,
        "alpha": 0.1,
        "warmup_target": s.peak,
        "warmup_steps": s.warmup,
    },
    "CosineDecayRestarts": lambda s: {
        "initial_learning_rate": s.peak,
        "first_decay_steps": s.first_cycle,
    },
    "ExponentialDecay": lambda s: {
        "initial_learning_rate": s.peak,
        "decay_steps": s.total,
        "decay_rate": 0.01,
    },
    "InverseTimeDecay": lambda s: {
        "initial_learning_rate": s.peak,
        "decay_steps": s.share(0.1),
        "decay_rate": 1.0,
    },
    "PiecewiseConstantDecay": lambda s: {
        "boundaries": s.drops,
        "values": [s.peak, s.rate(0.1), s.rate(0.01)],
    },
    "PolynomialDecay": lambda s: {
        "initial_learning_rate": s.peak,
        "decay_steps": s.total,
        "end_learning_rate": s.rate(0.1),
    },
}
_KERAS_CALLBACKS: dict[str, Callable[[Sizes], Data]] = {
    "ReduceLROnPlateau": _plateau,
    "LearningRateScheduler": lambda s: {
        "schedule": _function(f"lambda epoch: {s.peak} * {s.gamma} ** epoch")
    },
}
_TRANSFORMERS_OPTIONS: dict[str, Callable[[Sizes], Data]] = {
    "cosine_with_restarts": lambda s: {"num_cycles": 2},
    "polynomial": lambda s: {"lr_end": s.rate(0.1), "power": 2.0},
    "cosine_with_min_lr": lambda s: {"min_lr_rate": 0.1},
    "cosine_warmup_with_min_lr": lambda s: {"min_lr_rate": 0.1},
    "warmup_stable_decay": lambda s: {"num_decay_steps": s.share(0.2)},
    "reduce_lr_on_plateau": _plateau,
    "greedy": lambda s: {
        "factor": 0.7,
        "patience": s.share(0.08),
        "min_lr": s.rate(0.1),
        "max_lr": s.rate(2),
    },
}


def _optax_cycle(s: Sizes, fraction: float) -> Data:
    steps = max(2, s.share(fraction))
    return {
        "init_value": 0.0,
        "peak_value": s.peak,
        "warmup_steps": max(1, steps // 20),
        "decay_steps": steps,
    }


def _optax_line(s: Sizes) -> Data:
    return {"init_value": s.peak, "end_value": s.rate(0.1), "transition_steps": s.total}


def _optax_warmup(s: Sizes) -> Data:
    return {"init_value": 0.0, "peak_value": s.peak, "warmup_steps": s.warmup}


_OPTAX: dict[str, Callable[[Sizes], Data]] = {
    "warmup_cosine_decay_schedule": lambda s: _optax_cycle(s, 1) | {"end_value": s.rate(0.1)},
    "cosine_decay_schedule": lambda s: {"init_value": s.peak, "decay_steps": s.total, "alpha": 0.1},
    "constant_schedule": lambda s: {"value": s.peak},
    "linear_schedule": _optax_line,
    "polynomial_schedule": lambda s: _optax_line(s) | {"power": 2.0},
    "exponential_decay": lambda s: {
        "init_value": s.peak,
        "transition_steps": s.total,
        "decay_rate": 0.01,
    },
    "piecewise_constant_schedule": lambda s: {
        "init_value": s.peak,
        "boundaries_and_scales": dict.fromkeys(s.drops, 0.1),
    },
    "piecewise_interpolate_schedule": lambda s: {
        "interpolate_type": "linear",
        "init_value": s.peak,
        "boundaries_and_scales": {s.share(0.5): 1.0, s.total: 0.1},
    },
    "linear_onecycle_schedule": lambda s: {"transition_steps": s.total, "peak_value": s.peak},
    "cosine_onecycle_schedule": lambda s: {"transition_steps": s.total, "peak_value": s.peak},
    "sgdr_schedule": lambda s: {"cosine_kwargs": [_optax_cycle(s, 1 / 3), _optax_cycle(s, 2 / 3)]},
    "warmup_constant_schedule": _optax_warmup,
    "warmup_exponential_decay_schedule": lambda s: (
        _optax_warmup(s) | {"transition_steps": s.rest, "decay_rate": 0.01}
    ),
    "join_schedules": lambda s: {
        "schedules": [
            _call(
                "optax.linear_schedule", init_value=0.0, end_value=s.peak, transition_steps=s.warmup
            ),
            _call("optax.cosine_decay_schedule", init_value=s.peak, decay_steps=s.rest),
        ],
        "boundaries": [s.warmup],
    },
}


_DEEPSPEED: dict[str, Callable[[Sizes], Data]] = {
    "WarmupCosineLR": lambda s: {
        "total_num_steps": s.total,
        "warmup_num_steps": s.warmup,
        "cos_min_ratio": 0.1,
    },
    "WarmupDecayLR": lambda s: {
        "total_num_steps": s.total,
        "warmup_max_lr": s.peak,
        "warmup_num_steps": s.warmup,
    },
    "WarmupLR": lambda s: {"warmup_max_lr": s.peak, "warmup_num_steps": s.warmup},
    "OneCycle": lambda s: {
        "cycle_min_lr": s.rate(0.1),
        "cycle_max_lr": s.peak,
        "cycle_first_step_size": s.share(0.3),
        "cycle_second_step_size": max(1, s.total - s.share(0.3)),
    },
    "LRRangeTest": lambda s: {
        "lr_range_test_min_lr": s.rate(0.1),
        "lr_range_test_step_size": s.share(0.1),
    },
}


def _custom(s: Sizes) -> Data:
    shape = f"min((step + 1) / {s.warmup}, math.sqrt({s.warmup} / (step + 1)))"
    return {"rate_at": _function(f"lambda step: {s.peak} * {shape}")}


def _transformers(name: str) -> Entry:
    def opening(s: Sizes) -> Data:
        args: Data = {"name": name}
        if name not in ("constant", "reduce_lr_on_plateau", "greedy"):
            args |= {"num_warmup_steps": s.warmup, "num_training_steps": s.total}
        if name == "cosine_with_restarts":
            args["num_warmup_steps"] += s.rest % 2  # so that the restart falls on a whole step
        if name in _TRANSFORMERS_OPTIONS:
            args["scheduler_specific_kwargs"] = _TRANSFORMERS_OPTIONS[name](s)
        return args

    return Entry("transformers", name, GET_SCHEDULER, opening)


def _modelscope(kind: str) -> Entry:
    def opening(s: Sizes) -> Data:
        base = _call(f"{TORCH}.MultiStepLR", milestones=s.drops)
        return {"base_scheduler": base, "type": kind, "warmup_iters": s.warmup}

    return Entry("ModelScope", kind, "modelscope.Warmup", opening)


_ENTRIES = [
    *(Entry("torch", name, f"{TORCH}.{name}", each) for name, each in _TORCH.items()),
    *(Entry("Keras", name, f"{KERAS}.{name}", each) for name, each in _KERAS.items()),
    *(
        Entry("Keras", name, f"keras.callbacks.{name}", each)
        for name, each in _KERAS_CALLBACKS.items()
    ),
    *map(_transformers, TRANSFORMERS_TYPES),
    *(Entry("optax", name, f"optax.{name}", each) for name, each in _OPTAX.items()),
    *(Entry("DeepSpeed", name, f"deepspeed.{name}", each) for name, each in _DEEPSPEED.items()),
    Entry("Keras", "custom function", CUSTOM["keras"], _custom),
    Entry("optax", "custom function", CUSTOM["optax"], _custom),
    Entry(
        "SageMakerCV",
        "Warmup",
        "sagemakercv.Warmup",
        lambda s: {
            "base_schedule": _call(
                f"{KERAS}.CosineDecay",
                initial_learning_rate=s.peak,
                decay_steps=s.total,
                alpha=0.02,
            ),
            "warmup_steps": s.warmup,
        },
    ),
    *map(_modelscope, ("LinearWarmup", "ConstantWarmup", "ExponentialWarmup")),
    Entry(
        "AWS",
        "LinearWarmupPolyDecaySchedule",
        "aws.LinearWarmupPolyDecaySchedule",
        lambda s: {
            "max_learning_rate": s.peak,
            "end_learning_rate": s.rate(0.02),
            "warmup_steps": s.warmup,
        },
    ),
    Entry(
        "pyannote",
        "CosineAnnealingWarmRestarts",
        "pyannote.CosineAnnealingWarmRestarts",
        lambda s: {"max_lr": s.peak, "min_lr": s.rate(1e-5), "patience": 1},
    ),
    Entry(
        "Graphcore",
        "up_down",
        "graphcore.UpDown",
        lambda s: {"max_learning_rate": s.peak, "warmup_frac": 0.1},
    ),
]
ENTRIES = {entry.label: entry for entry in _ENTRIES}
