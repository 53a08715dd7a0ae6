"""The optimizers, schedules and callbacks of a program on Keras or optax.

There a rate is a function of the step, which training compiles. So it is compiled here too, and
called on a block of steps at a time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lrviz.model.curve import Rates, Steps
from lrviz.model.metric import direction_of
from lrviz.model.subset import OPTIMIZERS, OTHER_OPTIMIZERS, backend_of
from lrviz.runtimes.program.observer import Method, Observer
from lrviz.runtimes.program.sandbox import FILE, Held

_BLOCK = 8192


def listed_object(name: str, real: Any, observer: Observer) -> Any:
    """What a program gets under a listed name."""
    if name in OPTIMIZERS:
        return lambda *args, **kwargs: _Optimizer(name, real, observer, *args, **kwargs)
    if name.startswith("keras.callbacks."):
        wrappers = {"set_model": _attaching, "on_epoch_end": lambda m: _with_logs(m, observer)}
        wrappers["on_epoch_begin"] = observer.stepping
        return observer.constructor(name, real, "callback", wrappers)
    compiler = _keras_compiled if backend_of(name) == "keras" else _jax_compiled
    return observer.constructor(
        name, real, "schedule", {"__call__": lambda m: _blocks(m, compiler)}
    )


def _keras_compiled(schedule: Method) -> Callable[[Steps], Any]:
    from lrviz.runtimes.tensorflow import compiled_call

    call: Callable[[Steps], Any] = compiled_call(schedule)
    return call


def _jax_compiled(schedule: Method) -> Callable[[Steps], Any]:
    import jax

    call = jax.jit(jax.vmap(schedule))
    return lambda steps: call(steps.astype(np.int32))


def _blocks(method: Method, compiler: Callable[[Method], Callable[[Steps], Any]]) -> Method:
    """Wraps a schedule's `__call__`. The program's own are plain Python, and are just called."""
    is_plain = getattr(getattr(method, "__code__", None), "co_filename", "") == FILE

    def block_of(schedule: Any, number: int) -> Rates | None:
        fields = vars(schedule)
        if "__blocks__" not in fields:
            fields["__blocks__"] = {}
            fields["__compiled__"] = compiler(lambda step: method(schedule, step))
        blocks: dict[int, Rates | None] = fields["__blocks__"]
        if number not in blocks:
            blocks.clear()
            try:
                rates = fields["__compiled__"](np.arange(_BLOCK) + number * _BLOCK)
                blocks[number] = np.asarray(rates, dtype=np.float64)
            except Exception:  # it calls a plain function, or else will raise again
                blocks[number] = None
        return blocks[number]

    def call(schedule: Any, step: Any) -> Any:
        schedule.__note__.is_used = True
        if is_plain or not isinstance(step, int | float | np.number):
            return method(schedule, step)
        block = block_of(schedule, int(step) // _BLOCK) if step == int(step) else None
        return float(method(schedule, step) if block is None else block[int(step) % _BLOCK])

    call.__wrapped__ = method  # type: ignore[attr-defined]
    return call


class _Model(Held):
    def __init__(self, optimizer: Any) -> None:
        self.optimizer = optimizer


def _attaching(method: Method) -> Method:
    def set_model(callback: Any, model: Any) -> Any:
        model = _Model(model) if isinstance(model, _Optimizer) else model
        note = callback.__note__
        note.is_used, note.optimizer = True, model.optimizer
        as_written = float(str(np.float32(model.optimizer.learning_rate)))
        note.built.rates = note.built.rates or [as_written]
        if getattr(callback, "mode", "") == "auto":
            callback.mode = direction_of(callback.monitor, "auto")
        return method(callback, model)

    return set_model


def _with_logs(method: Method, observer: Observer) -> Method:
    def on_epoch_end(callback: Any, epoch: int, logs: Any = None) -> Any:
        if logs is None and isinstance(monitor := getattr(callback, "monitor", None), str):
            rises = direction_of(monitor, "auto") == "max" or (
                direction_of(monitor, "auto") == "auto" and getattr(callback, "mode", "") == "max"
            )
            logs = {monitor: observer.recorder.metric("accuracy" if rises else "loss")}
        return method(callback, epoch, logs or {})

    on_epoch_end.__wrapped__ = method  # type: ignore[attr-defined]
    return on_epoch_end


class _Optimizer(Held):
    """Counts steps as the real optimizer does. Keras's real one says what rates it takes."""

    def __init__(self, name: str, real: Any, observer: Observer, /, *args: Any, **given: Any):
        is_other = name in OTHER_OPTIMIZERS
        self.__name, self.__observer = given.pop("name", "") if is_other else name, observer
        self.__given = given | dict(zip(["learning_rate"], args, strict=False))
        observer.last_optimizer = self.__name, self.__given, []
        self.__batches, self.__every = 0, given.get("gradient_accumulation_steps") or 1
        self.__rate: Any = self.__given.get("learning_rate")
        self.__real: Any = None
        if name.startswith("keras"):
            rate = {} if self.__rate is None else {"learning_rate": self.__rate}
            self.__real = real(**rate)
            self.__take_rate()

    def __take_rate(self) -> None:
        rate = self.__real._learning_rate
        self.__rate = rate if callable(rate) else float(rate.numpy())

    @property
    def iterations(self) -> int:
        return int(self.__batches // self.__every)

    @property
    def learning_rate(self) -> float:
        rate = self.__rate
        if not callable(rate):
            return float(rate)
        return float(rate(self.__batches))

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if self.__real is None:
            self.__rate = rate
        elif callable(rate) or callable(self.__rate):
            self.__real.learning_rate = rate
            self.__take_rate()
        else:  # what assigning to its variable gives, which would take a millisecond each time
            self.__rate = float(np.float32(rate))

    def step(self) -> None:
        if not self.__batches:
            self.__trains__ = True
            self.__observer.begin_training((self.__name, self.__given, []))
        if (self.__batches + 1) % self.__every == 0:
            self.__observer.recorder.update([self.learning_rate])
        self.__batches += 1
