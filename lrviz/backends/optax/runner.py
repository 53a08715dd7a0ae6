"""Calls a real optax schedule. Only a worker process imports this module."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax

from lrviz.backends.runner import build, constructors_for
from lrviz.model.curve import Rates
from lrviz.schedulers import optax_schedules

_CHUNK = 250_000
_CONSTRUCTORS = constructors_for("optax", optax, optax_schedules)


def prepare() -> None:
    jax.config.update("jax_enable_x64", False)  # whatever this user's environment says
    list(trace({"call": "optax.constant_schedule", "args": {"value": 1.0}}, 1))


def trace(plan: dict[str, Any], steps: int) -> Iterator[Rates]:
    # Compiled, as in a training step. Every chunk has one size, so it is compiled once.
    rates_at, size = jax.jit(jax.vmap(build(plan, _CONSTRUCTORS))), min(_CHUNK, steps)
    for start in range(0, steps, size):
        chunk = np.arange(start, start + size, dtype=np.int32)
        yield np.asarray(rates_at(chunk), dtype=np.float64)[: steps - start]
