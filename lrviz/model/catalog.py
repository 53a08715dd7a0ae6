"""The constructors that a native schedule may call. Nothing else can be called."""

from dataclasses import dataclass, field

TORCH = "torch.optim.lr_scheduler"
KERAS = "keras.optimizers.schedules"
OURS = "lrviz.libraries"
GET_SCHEDULER = "transformers.get_scheduler"
# Schedules made of a user's function, for the frameworks that compile theirs.
CUSTOM = {"keras": "custom.KerasSchedule", "optax": "custom.optax_schedule"}
STRETCHED = "custom.StretchedLR"

# Each lr_scheduler_type, and the function of transformers that builds it.
TRANSFORMERS_TYPES = {
    "linear": "get_linear_schedule_with_warmup",
    "cosine": "get_cosine_schedule_with_warmup",
    "cosine_with_restarts": "get_cosine_with_hard_restarts_schedule_with_warmup",
    "polynomial": "get_polynomial_decay_schedule_with_warmup",
    "constant": "get_constant_schedule",
    "constant_with_warmup": "get_constant_schedule_with_warmup",
    "inverse_sqrt": "get_inverse_sqrt_schedule",
    "reduce_lr_on_plateau": "get_reduce_on_plateau_schedule",
    "cosine_with_min_lr": "get_cosine_with_min_lr_schedule_with_warmup",
    "cosine_warmup_with_min_lr": "get_cosine_with_min_lr_schedule_with_warmup_lr_rate",
    "warmup_stable_decay": "get_wsd_schedule",
    "greedy": "get_greedy_schedule",
}
METRIC_TYPES = ("reduce_lr_on_plateau", "greedy")

_ALIASES = {
    "optax.schedules.": "optax.",
    "transformers.optimization.": "transformers.",
    "tf.keras.": "keras.",
    "deepspeed.runtime.lr_schedules.": "deepspeed.",
    "tensorflow.keras.": "keras.",
}


@dataclass(frozen=True)
class Constructor:
    name: str  # as a workspace file spells it
    backend: str
    module: str  # where its source is
    attribute: str
    # Arguments that the run supplies when they are left out: "total" or "epoch_steps".
    from_run: dict[str, str] = field(default_factory=dict)

    @property
    def target(self) -> str:
        """The name that a Call has for it."""
        return f"{self.module}.{self.attribute}" if self.module.startswith(OURS) else self.name

    @property
    def is_callback(self) -> bool:
        return self.name.startswith("keras.callbacks.")

    @property
    def sets_own_rate(self) -> bool:
        if self.backend == "deepspeed":
            return self.attribute != "WarmupCosineLR"
        return self.attribute in ("OneCycleLR", "CyclicLR", "DoublingRestarts")

    @property
    def works_from_lr(self) -> bool:
        """Whether it changes an optimizer's rate, instead of being a function of the step."""
        return self.backend in ("torch", "transformers", "deepspeed") or self.is_callback

    @property
    def ops(self) -> str:
        """The module that its function is rewritten for, or nothing if that runs as Python."""
        is_custom = self.name in CUSTOM.values()
        return {"keras": "keras.ops", "optax": "jnp"}[self.backend] if is_custom else ""


def _family(prefix: str, backend: str, module: str, names: str) -> list[Constructor]:
    return [Constructor(f"{prefix}.{name}", backend, module, name) for name in names.split()]


_TRANSFORMERS = "transformers.optimization"
_TORCH_TRAINERS = f"{OURS}.torch.trainer_schedulers"
_KERAS_TRAINERS = f"{OURS}.keras.trainer_schedulers"
_CONSTRUCTORS = [
    *_family(
        TORCH,
        "torch",
        TORCH,
        "ConstantLR LinearLR CosineAnnealingLR CosineAnnealingWarmRestarts StepLR MultiStepLR "
        "ExponentialLR PolynomialLR OneCycleLR CyclicLR LambdaLR MultiplicativeLR SequentialLR "
        "ChainedScheduler ReduceLROnPlateau",
    ),
    *_family(
        KERAS,
        "keras",
        "keras.src.optimizers.schedules.learning_rate_schedule",
        "CosineDecay CosineDecayRestarts ExponentialDecay InverseTimeDecay PiecewiseConstantDecay "
        "PolynomialDecay",
    ),
    *_family(
        "keras.callbacks", "keras", "keras.src.callbacks.reduce_lr_on_plateau", "ReduceLROnPlateau"
    ),
    *_family(
        "keras.callbacks",
        "keras",
        "keras.src.callbacks.learning_rate_scheduler",
        "LearningRateScheduler",
    ),
    Constructor(
        GET_SCHEDULER,
        "transformers",
        _TRANSFORMERS,
        "get_scheduler",
        {"num_training_steps": "total"},
    ),
    *_family("transformers", "transformers", _TRANSFORMERS, " ".join(TRANSFORMERS_TYPES.values())),
    *_family(
        "optax",
        "optax",
        "optax.schedules._schedule",
        "constant_schedule linear_schedule polynomial_schedule cosine_decay_schedule "
        "exponential_decay piecewise_constant_schedule piecewise_interpolate_schedule "
        "linear_onecycle_schedule cosine_onecycle_schedule sgdr_schedule warmup_constant_schedule "
        "warmup_cosine_decay_schedule warmup_exponential_decay_schedule",
    ),
    *_family("optax", "optax", "optax.schedules._join", "join_schedules"),
    *_family(
        "deepspeed",
        "deepspeed",
        "deepspeed.runtime.lr_schedules",
        "WarmupLR WarmupDecayLR WarmupCosineLR OneCycle LRRangeTest",
    ),
    Constructor(CUSTOM["keras"], "keras", f"{OURS}.keras.schedulers", "CustomSchedule"),
    Constructor(CUSTOM["optax"], "optax", f"{OURS}.optax.schedulers", "custom_schedule"),
    Constructor(STRETCHED, "torch", f"{OURS}.torch.schedulers", "StretchedLR"),
    Constructor("sagemakercv.Warmup", "keras", _KERAS_TRAINERS, "SageMakerWarmup"),
    Constructor("modelscope.Warmup", "torch", _TORCH_TRAINERS, "ModelScopeWarmup"),
    Constructor(
        "aws.LinearWarmupPolyDecaySchedule",
        "keras",
        _KERAS_TRAINERS,
        "LinearWarmupPolyDecaySchedule",
        {"total_steps": "total"},
    ),
    Constructor(
        "pyannote.CosineAnnealingWarmRestarts",
        "torch",
        _TORCH_TRAINERS,
        "DoublingRestarts",
        {"num_batches_per_epoch": "epoch_steps"},
    ),
    Constructor("graphcore.UpDown", "keras", _KERAS_TRAINERS, "UpDown", {"total_steps": "total"}),
]
CONSTRUCTORS = {each.name: each for each in _CONSTRUCTORS}
BY_TARGET = {each.target: each for each in _CONSTRUCTORS}


def canonical(name: str) -> str:
    for alias, prefix in _ALIASES.items():
        if name.startswith(alias):
            return prefix + name.removeprefix(alias)
    return name
