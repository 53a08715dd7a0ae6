"""The Call tree: a real constructor and its arguments. Workers build it and exports print it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lrviz.model.term import Constants, Term

Argument: TypeAlias = "Call | Function | Term | float | Sequence[Argument]"


@dataclass(frozen=True)
class Function:
    """A Python expression for a callable, and the `def` that it relies on."""

    expression: str
    definition: str


@dataclass(frozen=True)
class Call:
    name: str
    args: Mapping[str, Argument]
    notes: Mapping[str, str] = field(default_factory=dict)  # on the arguments that were translated

    def walk(self) -> Iterator[Argument]:
        """This call and everything inside it."""
        pending: list[Argument] = [self]
        while pending:
            yield (node := pending.pop())
            if isinstance(node, Call):
                pending.extend(reversed(list(node.args.values())))
            elif isinstance(node, Sequence):
                pending.extend(reversed(node))


@dataclass(frozen=True)
class Plan:
    """How one backend builds one curve."""

    call: Call
    constants: Constants
    lr: Term | None = None  # the optimizer's own rate, for schedulers that work from it

    def to_data(self) -> dict[str, Any]:
        """Plain data for a worker, in the workspace file's notation for calls."""
        data: dict[str, Any] = self._plain(self.call)
        return data if self.lr is None else {"lr": self.lr.value, **data}

    def _plain(self, node: Argument) -> Any:
        if isinstance(node, Call):
            return {"call": node.name, "args": {k: self._plain(v) for k, v in node.args.items()}}
        if isinstance(node, Function):
            return {"function": self.constants.inlined(f"{node.definition}\n{node.expression}")}
        if isinstance(node, Sequence):
            return [self._plain(item) for item in node]
        return node.value if isinstance(node, Term) else node
