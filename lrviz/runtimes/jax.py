"""Calls real optax schedules on JAX."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import optax

from lrviz.model.call import PlanData
from lrviz.model.curve import Rates, Steps
from lrviz.runtimes.common import Constructors, build

_CHUNK = 250_000
_PREVIEW_SIZE = 2048


class JaxRunner:
    """Calls a schedule on whole arrays of steps."""

    def __init__(self, constructors: Constructors, needs_compiling: Callable[[Any], bool]) -> None:
        self._constructors, self._needs_compiling = constructors, needs_compiling
        jax.config.update("jax_enable_x64", False)  # whatever this user's environment says

    def trace(self, plan: PlanData, steps: int) -> Iterator[Rates]:
        """As a compiled training step would see the rates. It acts out the plan's resume."""
        schedule = build(plan, self._constructors)
        if not (resume := plan["resume"]):
            yield from _called(schedule, 0, steps)
            return
        yield from _called(schedule, 0, resume["step"])
        parameters = np.zeros(1, np.float32)
        state = optax.sgd(schedule).init(parameters)
        saved = optax.tree_utils.tree_set(state, count=resume["step"])
        schedule = build(resume["script"] or plan, self._constructors)
        state = optax.sgd(schedule).init(parameters)
        if resume["way"] != "no-optimizer":
            state = jax.tree.unflatten(jax.tree.structure(state), jax.tree.leaves(saved))
        count = int(optax.tree_utils.tree_get(state, "count"))
        yield from _called(schedule, count, steps - resume["step"])

    def preview(self, plan: PlanData, positions: Steps) -> Iterator[Rates]:
        """Uncompiled, where that gives the same rates."""
        rates_at = jax.vmap(build(plan, self._constructors))
        if self._needs_compiling(plan):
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
