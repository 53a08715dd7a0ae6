"""Calls real Keras schedules and callbacks on TensorFlow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from lrviz.model.call import PlanData
from lrviz.model.curve import Rates, Steps
from lrviz.model.metric import direction_of
from lrviz.runtimes import common
from lrviz.runtimes.common import Constructors, build, per_update, step_count, steps_before

_CHUNK = 65_536  # a few milliseconds, which is how long a preview may have to wait


class TensorFlowRunner:
    """Calls a schedule on whole arrays of steps, and a callback through its epoch hooks."""

    def __init__(self, constructors: Constructors, needs_compiling: Callable[[Any], bool]) -> None:
        self._constructors, self._needs_compiling = constructors, needs_compiling
        tf.config.set_visible_devices([], "GPU")
        keras.config.set_floatx("float32")  # whatever this user's keras.json says

    def trace(self, plan: PlanData, steps: int) -> Iterator[Rates]:
        """As `model.fit` would see the rates. It acts out the plan's resume."""
        return (self._of_schedule if plan["lr"] is None else self._of_callback)(plan, steps)

    def preview(self, plan: PlanData, positions: Steps) -> Iterator[Rates]:
        """One call on all the positions, eager where that gives the same rates."""
        schedule, rates = build(plan, self._constructors), None
        if not self._needs_compiling(plan):
            # Compiling takes some 25 times as long. If this fails, the compiled call decides.
            with suppress(Exception), _branching_by_element():
                rates = np.broadcast_to(schedule(tf.constant(positions)), positions.shape)
        if rates is None:
            rates = compiled_call(schedule)(positions).numpy()
        yield rates.astype(np.float64)

    def _of_schedule(self, plan: PlanData, steps: int) -> Iterator[Rates]:
        schedule = build(plan, self._constructors)
        if not (resume := plan["resume"]):
            yield from _called(schedule, 0, steps)
            return
        yield from _called(schedule, 0, resume["step"])
        saved = keras.optimizers.SGD(schedule)
        saved.iterations.assign(resume["step"])
        schedule = build(resume["script"] or plan, self._constructors)
        rebuilt = keras.optimizers.SGD(schedule)
        if resume["way"] != "no-optimizer":
            _restore(saved, rebuilt)
        yield from _called(schedule, int(rebuilt.iterations.numpy()), steps - resume["step"])

    def _of_callback(self, plan: PlanData, steps: int) -> Iterator[Rates]:
        model, metrics = _compiled(plan), common.metrics_of(plan, steps)
        script, start, initial_epoch = plan, 0, 0
        if resume := plan["resume"]:
            start, saved, script = resume["step"], model, resume["script"] or plan
            done = steps_before(plan, start)
            before = self._fitted(saved, plan, range(step_count(plan, start)), metrics[:done])
            yield from per_update(before, plan, start)
            model, metrics = _compiled(script), metrics[done:]
            if resume["way"] != "no-optimizer":
                _restore(saved.optimizer, model.optimizer)
            initial_epoch = 0 if resume["way"] == "no-initial-epoch" else done
        count = step_count(plan, steps) - steps_before(plan, start)
        epochs = range(initial_epoch, initial_epoch + count)
        yield from per_update(self._fitted(model, script, epochs, metrics), plan, steps, start)

    def _fitted(self, model: Any, plan: PlanData, epochs: range, metrics: Rates) -> Iterator[Rates]:
        """Each epoch's rate under a new callback. An epoch without a metric is cut off."""
        callback = build(plan, self._constructors)
        if plan["metric"] is not None:
            callback.mode = direction_of(callback.monitor, callback.mode)
        callback.set_model(model)
        callback.on_train_begin()
        monitor = getattr(callback, "monitor", "loss")
        for index, epoch in enumerate(epochs):
            callback.on_epoch_begin(epoch)
            yield np.array([float(model.optimizer.learning_rate.numpy())])
            if index < len(metrics):
                callback.on_epoch_end(epoch, {monitor: float(metrics[index])})


@contextmanager
def _branching_by_element() -> Iterator[None]:
    """Lets `cond` take a vector, as `tf.vectorized_map` does. CosineDecay's warmup uses it."""
    ops = keras.src.backend.ops
    original = ops.cond
    ops.cond = lambda condition, if_true, if_false: tf.where(condition, if_true(), if_false())
    try:
        yield
    finally:
        ops.cond = original


def _restore(saved: Any, rebuilt: Any) -> None:
    """Moves an optimizer's variables as `save_weights` and `load_weights` do."""
    store: dict[str, Any] = {}
    for optimizer in (saved, rebuilt):
        optimizer.build([keras.Variable(0.0)])
    saved.save_own_variables(store)
    rebuilt.load_own_variables(store)


def compiled_call(schedule: Any) -> Any:
    """The schedule as a compiled function of a vector of steps."""
    # This gives what the compiled call in `model.fit` gives. An eager call can differ at a
    # jump, and some schedules refuse a vector of steps.
    return tf.function(
        lambda chunk: tf.vectorized_map(schedule, chunk),
        input_signature=[tf.TensorSpec([None], tf.int64)],
        autograph=False,
    )


def _called(schedule: Any, first: int, count: int) -> Iterator[Rates]:
    rates_at = compiled_call(schedule)
    for start in range(first, first + count, _CHUNK):
        chunk = np.arange(start, min(start + _CHUNK, first + count), dtype=np.int64)
        yield rates_at(chunk).numpy().astype(np.float64)


def _compiled(plan: PlanData) -> Any:
    model = keras.Sequential()
    model.compile(keras.optimizers.SGD(plan["lr"] * plan["scale"]))
    return model
