"""A port as the keys of a workspace file."""

from typing import Any

from lrviz.analysis.porting.design import design_of
from lrviz.model.call import Call, Function
from lrviz.model.catalog import BY_TARGET
from lrviz.model.errors import Inexpressible
from lrviz.model.fields import Data
from lrviz.model.quantities import tidy
from lrviz.model.term import Term
from lrviz.model.timeline import Timeline


def stored(original: Timeline, port: Timeline) -> Data:
    """The keys that keep a port in a workspace: its own call if it is listed, else a design."""
    native = port.native
    assert native
    nodes = list(native.call.walk())
    is_planned = any(isinstance(node, Function) and not node.is_users for node in nodes)
    if not is_planned and all(call.name in BY_TARGET for call in native.call.calls()):
        keys = {"lr": native.lr, "step_every": native.step_every, "metric": native.metric}
        return {**{key: value for key, value in keys.items() if value}, **call_data(native.call)}
    if native.step_every != "update" or native.call.short_name.lower() == "interpolated":
        raise Inexpressible(
            "This port needs a class that a workspace cannot name, so it cannot be added. "
            "Choose that backend to draw it, or that format to export it."
        )
    return design_of(original)[0]


def call_data(node: Any) -> Any:
    """A Call tree of listed constructors, as a workspace file spells it."""
    if isinstance(node, Call):
        return {"call": BY_TARGET[node.name].name, "args": call_data(dict(node.args))}
    if isinstance(node, Function):
        return {"function": node.definition or node.expression}
    if isinstance(node, dict):
        return {call_data(key): call_data(value) for key, value in node.items()}
    if isinstance(node, list):
        return [call_data(item) for item in node]
    value = node.value if isinstance(node, Term) else node
    return tidy(value) if isinstance(node, Term) and isinstance(value, float) else value
