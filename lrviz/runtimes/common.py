"""What the runners share: building real objects from a Call tree's plain data, and stepping."""

import ast
import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from lrviz.model.call import Loop, PlanData
from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.curve import Rates, Steps
from lrviz.model.functions import bounded_function
from lrviz.model.metric import metric_values
from lrviz.model.tensor_functions import tensor_function

_BLOCK = 250_000  # updates: one step of a scheduler may stand for millions

Constructors = Mapping[str, Callable[..., Any]]


class Runner(Protocol):
    """What a library's `runner` module holds as RUNNER."""

    def trace(self, plan: PlanData, steps: int) -> Iterator[Rates]:
        """The rate of every update, in chunks that take a few milliseconds each."""

    def preview(self, plan: PlanData, positions: Steps) -> Iterator[Rates]:
        """The rates after the scheduler has been stepped that often, without stepping it there."""


def constructors_for(backend: str, package: ModuleType, *ours: ModuleType) -> Constructors:
    """The listed constructors of a framework, and our own. A Call can build nothing else."""
    found = {
        f"{module.__name__}.{name}": member
        for module in ours
        for name, member in vars(module).items()
        if getattr(member, "__module__", None) == module.__name__
    }
    for name, constructor in CONSTRUCTORS.items():
        if constructor.backend == backend and constructor.target == name:
            with suppress(AttributeError):  # an older version lacks it
                found[name] = attrgetter(name.partition(".")[2])(package)
    return found


def build(node: Any, constructors: Constructors, **shared: Any) -> Any:
    """The object that `node` describes. Every call in it also gets the `shared` arguments."""
    if isinstance(node, list):
        return [build(item, constructors, **shared) for item in node]
    if not isinstance(node, dict):
        return node
    if "pairs" in node:
        return dict(node["pairs"])
    if node.get("ops"):
        return tensor_function(node["function"], node["ops"])
    if "function" in node:
        return bounded_function(node["function"])
    if "planned" in node:
        return _planned_function(node["planned"])
    args = {key: build(value, constructors, **shared) for key, value in node["args"].items()}
    return constructors[node["call"]](**shared, **args)


def _planned_function(source: str) -> Callable[[int], float]:
    """Runs a planner's source, which is made of numbers only. Never pass it a user's text."""
    *definitions, expression = ast.parse(source).body
    namespace: dict[str, Any] = {"math": math}
    exec(compile(ast.Module(definitions, []), "<schedule>", "exec"), namespace)
    function: Callable[[int], float] = eval(ast.unparse(expression), namespace)
    return function


def step_count(plan: PlanData, updates: int) -> int:
    """How often the training loop steps the scheduler."""
    return int(-(-updates * plan["steps_per_update"] // plan["updates_per_step"]))


def steps_before(plan: PlanData, update: int) -> int:
    """How often the training loop has stepped the scheduler before that update's first batch."""
    return int(update * plan["steps_per_update"] // plan["updates_per_step"])


def positions_of(plan: PlanData, updates: Steps) -> Steps:
    """How often the scheduler has been stepped when each of these updates is made."""
    if loop := plan["loop"]:
        updates = Loop(**loop).positions(updates)
    # An update comes with the last of its batches.
    positions: Steps = ((updates + 1) * plan["steps_per_update"] - 1) // plan["updates_per_step"]
    return positions


def metrics_of(plan: PlanData, updates: int) -> Rates:
    """One for each of the scheduler's steps. Past the end of a saved run, the last one holds."""
    planned = step_count(plan, plan["resume"]["total"] if plan["resume"] else updates)
    metrics = metric_values(plan["metric"] or "flat", planned)
    beyond = step_count(plan, updates) - planned
    return np.pad(metrics, (0, beyond), mode="edge") if beyond > 0 else metrics


def per_update(
    chunks: Iterator[Rates], plan: PlanData, stop: int, start: int = 0
) -> Iterator[Rates]:
    """From the rates before each of a scheduler's steps to the rates that the updates use."""
    batches, epoch, seen = plan["steps_per_update"], plan["updates_per_step"], 0
    reached = start - start % epoch
    for chunk in chunks:
        # An update comes with the last of its batches.
        rates = chunk[(batches - 1 - seen) % batches :: batches]
        seen += len(chunk)
        if epoch == 1:
            yield rates
            continue
        first, reached = reached, reached + epoch * len(rates)
        for updates in _blocks(max(first, start), min(reached, stop)):
            yield rates[(updates - first) // epoch]


def _blocks(start: int, stop: int) -> Iterator[Steps]:
    """At least one, though it be empty: a worker turns to other jobs only between them."""
    for first in range(start, max(stop, start + 1), _BLOCK):
        yield np.arange(first, min(first + _BLOCK, stop))


def through_loop(runner: Runner, plan: PlanData, updates: int) -> Iterator[Rates]:
    """Steps the scheduler as often as the plan's loop would, and gives what each update gets."""
    if not plan["loop"]:
        yield from runner.trace(plan, updates)
        return
    skipped: Any = np.array(plan["loop"]["skipped"], dtype=np.int64)  # converted only once
    loop = Loop(**plan["loop"] | {"skipped": skipped})

    def position_of(update: int) -> int:
        return int(loop.positions(np.array(update)))

    seen = done = 0
    for chunk in runner.trace(plan, position_of(updates - 1) + 1):
        reached = bisect_left(range(updates), seen + len(chunk), lo=done, key=position_of)
        for block in _blocks(done, reached):
            yield chunk[loop.positions(block) - seen]
        seen, done = seen + len(chunk), reached


def picked(chunks: Iterator[Rates], positions: Steps) -> Iterator[Rates]:
    """The rates at some sorted positions of a trace."""
    seen = 0
    for chunk in chunks:
        first, stop = np.searchsorted(positions, [seen, seen + len(chunk)])
        yield chunk[positions[first:stop] - seen]
        seen += len(chunk)
