"""Calls a real optax schedule. Only a worker process imports this module."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import optax

from lrviz.libraries.previewable import needs_compiling
from lrviz.model.curve import Rates, Steps
from lrviz.runtimes.common import build, constructors_for, script_of
from lrviz.schedulers import optax_schedules

_CHUNK = 250_000
_PREVIEW_SIZE = 2048
_CONSTRUCTORS = constructors_for("optax", optax, optax_schedules)


def prepare() -> None:
    jax.config.update("jax_enable_x64", False)  # whatever this user's environment says
    list(trace({"call": "optax.constant_schedule", "args": {"value": 1.0}}, 1))


def trace(plan: dict[str, Any], steps: int) -> Iterator[Rates]:
    schedule = build(plan, _CONSTRUCTORS)
    if not (resume := plan.get("resume")):
        yield from _called(schedule, 0, steps)
        return
    yield from _called(schedule, 0, resume["step"])
    parameters = np.zeros(1, np.float32)
    saved = optax.tree_utils.tree_set(optax.sgd(schedule).init(parameters), count=resume["step"])
    schedule = build(script_of(plan), _CONSTRUCTORS)
    state = optax.sgd(schedule).init(parameters)
    if resume["way"] != "no-optimizer":
        state = jax.tree.unflatten(jax.tree.structure(state), jax.tree.leaves(saved))
    count = int(optax.tree_utils.tree_get(state, "count"))
    yield from _called(schedule, count, steps - resume["step"])


def preview(plan: dict[str, Any], positions: Steps) -> Iterator[Rates]:
    rates_at = jax.vmap(build(plan, _CONSTRUCTORS))
    if needs_compiling(plan):
        rates_at = jax.jit(rates_at)
    # Uncompiled, JAX still compiles each operation, but only once for arrays of one size.
    for start in range(0, len(positions), _PREVIEW_SIZE):
        chunk = positions[start : start + _PREVIEW_SIZE].astype(np.int32)
        rates = rates_at(jax.numpy.asarray(np.resize(chunk, _PREVIEW_SIZE)))
        yield np.asarray(rates, dtype=np.float64)[: len(chunk)]


def _called(schedule: Any, first: int, count: int) -> Iterator[Rates]:
    # Compiled, as in a training step. Every chunk has one size, so it is compiled once.
    rates_at, size = jax.jit(jax.vmap(schedule)), min(_CHUNK, count)
    for start in range(0, count, size):
        chunk = np.arange(first + start, first + start + size, dtype=np.int32)
        yield np.asarray(rates_at(chunk), dtype=np.float64)[: count - start]
