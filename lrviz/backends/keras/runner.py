"""Calls a real Keras schedule. Only a worker process imports this module."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lrviz.backends.runner import build, constructors_in
from lrviz.model.curve import Rates
from lrviz.schedulers import keras_schedules

_CHUNK = 250_000
_CONSTRUCTORS = constructors_in(
    {
        "keras.optimizers.schedules": keras.optimizers.schedules,
        keras_schedules.__name__: keras_schedules,
    },
    keras.optimizers.schedules.LearningRateSchedule,
)


def prepare() -> None:
    tf.config.set_visible_devices([], "GPU")
    keras.config.set_floatx("float32")  # whatever this user's keras.json says
    args = {"initial_learning_rate": 1.0, "decay_steps": 1}
    list(trace({"call": "keras.optimizers.schedules.CosineDecay", "args": args}, 1))


def trace(plan: dict[str, Any], steps: int) -> Iterator[Rates]:
    schedule = build(plan, _CONSTRUCTORS)
    # This gives what the compiled call in `model.fit` gives. An eager call can differ at a
    # jump, and some schedules refuse a vector of steps.
    rates_at = tf.function(
        lambda chunk: tf.vectorized_map(schedule, chunk),
        input_signature=[tf.TensorSpec([None], tf.int64)],
        autograph=False,
    )
    for start in range(0, steps, _CHUNK):
        chunk = np.arange(start, min(start + _CHUNK, steps), dtype=np.int64)
        yield rates_at(chunk).numpy().astype(np.float64)
