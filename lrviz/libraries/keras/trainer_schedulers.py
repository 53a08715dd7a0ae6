"""The schedules of three Keras trainers, written from how they behave."""

from typing import Any, Literal

import keras


@keras.saving.register_keras_serializable(package="schedules")
class SageMakerWarmup(keras.optimizers.schedules.LearningRateSchedule):
    """SageMakerCV's warmup around any schedule.

    Args:
        base_schedule: The schedule to warm up to.
        warmup_steps: How long the warmup lasts.
        warmup_ratio: Where it starts, as a fraction of the base schedule's first rate.
        overlap: Whether the base schedule counts the warmup's steps too.
        warmup_type: How the rate rises.
    """

    def __init__(
        self,
        base_schedule: Any,
        warmup_steps: int = 500,
        warmup_ratio: float = 0.1,
        overlap: bool = True,
        warmup_type: Literal["linear", "exponential"] = "linear",
    ) -> None:
        if warmup_type == "exponential" and warmup_ratio <= 0:
            raise ValueError("An exponential warmup needs a warmup_ratio above 0.")
        self.base_schedule, self.warmup_steps = base_schedule, warmup_steps
        self.warmup_ratio, self.overlap, self.warmup_type = warmup_ratio, overlap, warmup_type

    def __call__(self, step: Any) -> Any:
        progress = keras.ops.cast(step, "float32") / max(self.warmup_steps, 1)
        if self.warmup_type == "exponential":
            factor = keras.ops.power(self.warmup_ratio, 1 - progress)
        else:
            factor = self.warmup_ratio + (1 - self.warmup_ratio) * progress
        after = self.base_schedule(step if self.overlap else step - self.warmup_steps)
        return keras.ops.where(step < self.warmup_steps, self.base_schedule(0) * factor, after)

    def get_config(self) -> dict[str, Any]:
        names = ("base_schedule", "warmup_steps", "warmup_ratio", "overlap", "warmup_type")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**keras.saving.deserialize_keras_object(config))


@keras.saving.register_keras_serializable(package="schedules")
class LinearWarmupPolyDecaySchedule(keras.optimizers.schedules.LearningRateSchedule):
    """The linear warmup and polynomial decay of AWS's deep-learning-models.

    Args:
        max_learning_rate: The rate at the warmup's end.
        end_learning_rate: The rate at total_steps. It does not hold past there.
        warmup_steps: How long the warmup from 0 lasts.
        total_steps: Where the decay ends, warmup included.
        power: The decay's exponent.
    """

    def __init__(
        self,
        max_learning_rate: float,
        end_learning_rate: float,
        warmup_steps: int,
        total_steps: int,
        power: float = 1.0,
    ) -> None:
        self.max_learning_rate, self.end_learning_rate = max_learning_rate, end_learning_rate
        self.warmup_steps, self.total_steps, self.power = warmup_steps, total_steps, power

    def __call__(self, step: Any) -> Any:
        rising = keras.ops.cast(step, "float32") / max(self.warmup_steps, 1)
        steps_left = keras.ops.cast(self.total_steps - step, "float32")
        left = keras.ops.power(
            steps_left / max(self.total_steps - self.warmup_steps, 1), self.power
        )
        falling = self.end_learning_rate + (self.max_learning_rate - self.end_learning_rate) * left
        return keras.ops.where(step <= self.warmup_steps, self.max_learning_rate * rising, falling)

    def get_config(self) -> dict[str, Any]:
        names = ("max_learning_rate", "end_learning_rate", "warmup_steps", "total_steps", "power")
        return {name: getattr(self, name) for name in names}


@keras.saving.register_keras_serializable(package="schedules")
class UpDown(keras.optimizers.schedules.LearningRateSchedule):
    """The up_down schedule of Graphcore's BERT: linear both ways, and never under 1e-7.

    Args:
        max_learning_rate: The rate at the warmup's end.
        warmup_frac: The warmup's share of total_steps.
        total_steps: The number of updates.
    """

    def __init__(self, max_learning_rate: float, warmup_frac: float, total_steps: int) -> None:
        if not 0 <= warmup_frac <= 1:
            raise ValueError(f"warmup_frac must lie between 0 and 1, not {warmup_frac}.")
        self.max_learning_rate, self.warmup_frac = max_learning_rate, warmup_frac
        self.total_steps = total_steps

    def __call__(self, step: Any) -> Any:
        warmup = int(self.warmup_frac * self.total_steps)
        up = keras.ops.cast(step, "float32") / max(warmup, 1)
        steps_left = keras.ops.cast(self.total_steps - step - 1, "float32")
        down = steps_left / max(self.total_steps - warmup, 1)
        rate = self.max_learning_rate * keras.ops.where(step <= warmup, up, down)
        return keras.ops.maximum(rate, 1e-7)

    def get_config(self) -> dict[str, Any]:
        names = ("max_learning_rate", "warmup_frac", "total_steps")
        return {name: getattr(self, name) for name in names}
