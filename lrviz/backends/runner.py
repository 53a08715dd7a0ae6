"""What the runners share: building real objects from a Call tree's plain data, and stepping."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from lrviz.model.call import Loop
from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.curve import Rates, Steps
from lrviz.model.functions import bounded_function
from lrviz.model.metric import metric_values
from lrviz.model.tensor_functions import tensor_function

Constructors = Mapping[str, Callable[..., Any]]
Trace = Callable[[dict[str, Any], int], Iterator[Rates]]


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
            member: Any = package
            for part in name.split(".")[1:]:
                member = getattr(member, part, None)
            found[name] = member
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


def step_count(plan: dict[str, Any], updates: int) -> int:
    """How often the training loop steps the scheduler."""
    return int(-(-updates * plan["steps_per_update"] // plan["updates_per_step"]))


def steps_before(plan: dict[str, Any], update: int) -> int:
    """How often the training loop has stepped the scheduler before that update's first batch."""
    return int(update * plan["steps_per_update"] // plan["updates_per_step"])


def positions_of(plan: dict[str, Any], updates: Steps) -> Steps:
    """How often the scheduler has been stepped when each of these updates is made."""
    if plan.get("loop"):
        updates = Loop(**plan["loop"]).positions(updates)
    # An update comes with the last of its batches.
    positions: Steps = ((updates + 1) * plan["steps_per_update"] - 1) // plan["updates_per_step"]
    return positions


def metrics_of(plan: dict[str, Any], updates: int) -> Rates:
    """One for each of the scheduler's steps. Past the end of a saved run, the last one holds."""
    planned = step_count(plan, plan["resume"]["total"] if plan.get("resume") else updates)
    metrics = metric_values(plan["metric"] or "flat", planned)
    return np.pad(metrics, (0, max(0, step_count(plan, updates) - planned)), mode="edge")


def script_of(plan: dict[str, Any]) -> dict[str, Any]:
    """The plan that a resumed run rebuilds its objects from."""
    return plan["resume"]["script"] or plan


def per_update(
    chunks: Iterator[Rates], plan: dict[str, Any], stop: int, start: int = 0
) -> Iterator[Rates]:
    """From the rates before each of a scheduler's steps to the rates that the updates use."""
    batches, epoch, seen = plan["steps_per_update"], plan["updates_per_step"], 0
    reached = start - start % epoch
    for chunk in chunks:
        # An update comes with the last of its batches.
        rates = chunk[(batches - 1 - seen) % batches :: batches]
        if epoch > 1:
            edges = np.clip(reached + epoch * np.arange(len(rates) + 1), start, stop)
            reached, rates = reached + epoch * len(rates), np.repeat(rates, np.diff(edges))
        seen += len(chunk)
        yield rates


def through_loop(trace: Trace, plan: dict[str, Any], updates: int) -> Iterator[Rates]:
    """Steps the scheduler as often as the plan's loop would, and gives what each update gets."""
    if not plan.get("loop"):
        yield from trace(plan, updates)
        return
    positions = Loop(**plan["loop"]).positions(np.arange(updates))
    yield from picked(trace(plan, int(positions[-1]) + 1), positions)


def picked(chunks: Iterator[Rates], positions: Steps) -> Iterator[Rates]:
    """The rates at some sorted positions of a trace."""
    seen = 0
    for chunk in chunks:
        first, stop = np.searchsorted(positions, [seen, seen + len(chunk)])
        yield chunk[positions[first:stop] - seen]
        seen += len(chunk)
