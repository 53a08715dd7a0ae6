"""Calls a real Keras schedule. Only a worker process imports this module."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lrviz.backends.runner import build, constructors_for, per_update, step_count
from lrviz.model.curve import Rates
from lrviz.model.metric import direction_of, metric_values
from lrviz.schedulers import keras_schedules, keras_trainers

_CHUNK = 250_000
_CONSTRUCTORS = constructors_for("keras", keras, keras_schedules, keras_trainers)


def prepare() -> None:
    tf.config.set_visible_devices([], "GPU")
    keras.config.set_floatx("float32")  # whatever this user's keras.json says
    args = {"initial_learning_rate": 1.0, "decay_steps": 1}
    list(_called({"call": "keras.optimizers.schedules.CosineDecay", "args": args}, 1))


def trace(plan: dict[str, Any], steps: int) -> Iterator[Rates]:
    if plan["lr"] is None:
        return _called(plan, steps)
    return per_update(_through_callback(plan, step_count(plan, steps)), plan, steps)


def _through_callback(plan: dict[str, Any], epochs: int) -> Iterator[Rates]:
    model = keras.Sequential()
    model.compile(keras.optimizers.SGD(plan["lr"] * plan["scale"]))
    callback = build(plan, _CONSTRUCTORS)
    if plan["metric"] is not None:
        callback.mode = direction_of(callback.monitor, callback.mode)
    callback.set_model(model)
    callback.on_train_begin()
    metrics = metric_values(plan["metric"] or "flat", epochs)
    for epoch in range(epochs):
        callback.on_epoch_begin(epoch)
        yield np.array([float(model.optimizer.learning_rate.numpy())])
        callback.on_epoch_end(epoch, {getattr(callback, "monitor", "loss"): float(metrics[epoch])})


def _called(plan: dict[str, Any], steps: int) -> Iterator[Rates]:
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
