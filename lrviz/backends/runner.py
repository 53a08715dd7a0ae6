"""What the runners share: building real objects from a Call tree's plain data."""

import ast
import math
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any


def constructors_in(modules: Mapping[str, ModuleType], base: type) -> dict[str, type]:
    """The public subclasses of `base`, by dotted name. A Call can build nothing else."""
    return {
        f"{prefix}.{name}": member
        for prefix, module in modules.items()
        for name, member in vars(module).items()
        if isinstance(member, type) and issubclass(member, base) and not name.startswith("_")
    }


def build(node: Any, constructors: Mapping[str, type], **shared: Any) -> Any:
    """The object that `node` describes. Every call in it also gets the `shared` arguments."""
    if isinstance(node, list):
        return [build(item, constructors, **shared) for item in node]
    if not isinstance(node, dict):
        return node
    if "function" in node:
        return _function(node["function"])
    args = {key: build(value, constructors, **shared) for key, value in node["args"].items()}
    return constructors[node["call"]](**shared, **args)


def _function(source: str) -> Callable[[int], float]:
    """Runs a planner's source, which is made of numbers only. Never pass it a user's text."""
    *definitions, expression = ast.parse(source).body
    namespace: dict[str, Any] = {"math": math}
    exec(compile(ast.Module(definitions, []), "<schedule>", "exec"), namespace)
    function: Callable[[int], float] = eval(ast.unparse(expression), namespace)
    return function
