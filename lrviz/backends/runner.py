"""What the runners share: building real objects from a Call tree's plain data, and stepping."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.curve import Rates
from lrviz.model.functions import bounded_function
from lrviz.model.tensor_functions import tensor_function

Constructors = Mapping[str, Callable[..., Any]]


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


def per_update(chunks: Iterator[Rates], plan: dict[str, Any], updates: int) -> Iterator[Rates]:
    """From the rates before each of a scheduler's steps to the rates that the updates use."""
    batches, epoch, seen, given = plan["steps_per_update"], plan["updates_per_step"], 0, 0
    for chunk in chunks:
        # An update comes with the last of its batches.
        rates = chunk[(batches - 1 - seen) % batches :: batches]
        counts = np.clip(updates - given - epoch * np.arange(len(rates)), 0, epoch)
        seen, given = seen + len(chunk), given + int(counts.sum())
        yield rates if epoch == 1 else np.repeat(rates, counts)
