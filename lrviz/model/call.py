"""The Call tree: a real constructor and its arguments. Workers build it and exports print it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

import numpy as np

from lrviz.model.curve import Steps
from lrviz.model.metric import Metric
from lrviz.model.term import Constants, Term

# A Call, Function, PerGroup or Term; a number or text; or a list or dict of these.
Argument: TypeAlias = Any


@dataclass(frozen=True)
class Function:
    """A Python expression for a callable, and the `def` that it relies on, if any."""

    expression: str
    definition: str = ""
    is_users: bool = False  # then a worker checks it again, and runs it within bounds
    ops: str = ""  # the module that a user's function is rewritten for, if it is compiled

    @property
    def source(self) -> str:
        return self.definition or self.expression


@dataclass(frozen=True)
class PerGroup:
    """One value for the parameters in no group, then one for each group."""

    values: tuple[Argument, ...]


@dataclass(frozen=True)
class Call:
    """A constructor's name and its arguments, which may be calls too."""

    name: str
    args: Mapping[str, Argument]
    notes: Mapping[str, str] = field(default_factory=dict)  # on the arguments that were translated

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    def walk(self) -> Iterator[Argument]:
        """This call and everything inside it."""
        pending: list[Argument] = [self]
        while pending:
            yield (node := pending.pop())
            if isinstance(node, Call):
                pending.extend(reversed(list(node.args.values())))
            elif isinstance(node, list | PerGroup):
                pending.extend(reversed(node.values if isinstance(node, PerGroup) else node))

    def calls(self) -> list["Call"]:
        """This call and those nested in it."""
        return [node for node in self.walk() if isinstance(node, Call)]


def call_of(name: str, /, **args: object) -> dict[str, Any]:
    """A nested scheduler, as a workspace file spells it."""
    return {"call": name, "args": args}


def with_leaves(node: Argument, change: Callable[[Argument], Argument]) -> Argument:
    """The tree with `change` applied to all that is no call, list or dict."""
    if isinstance(node, Call):
        return replace(node, args=with_leaves(dict(node.args), change))
    if isinstance(node, dict):
        return {change(key): with_leaves(value, change) for key, value in node.items()}
    return [with_leaves(x, change) for x in node] if isinstance(node, list) else change(node)


@dataclass(frozen=True)
class Loop:
    """A training loop that steps the scheduler otherwise than once after each update."""

    every: int = 1  # updates from one round of steps to the next
    times: int = 1  # steps in a round
    lead: int = 0  # steps before the first update
    skipped: tuple[int, ...] = ()  # the updates that no step follows, in order

    def positions(self, updates: Steps) -> Steps:
        """How often the scheduler has been stepped when each of these updates is made."""
        made: Steps = updates - np.searchsorted(self.skipped, updates)
        return made // self.every * self.times + self.lead


Way: TypeAlias = Literal[
    "right", "wrong-order", "no-optimizer", "no-scheduler", "last-epoch", "no-initial-epoch"
]


class ResumeData(TypedDict):
    """A `Resume` as a worker gets it."""

    step: int
    way: Way
    total: int
    script: "PlanData | None"


class PlanData(TypedDict):
    """A `Plan` as a worker gets it. Its call is in the workspace file's notation."""

    call: str
    args: dict[str, Any]
    lr: Any  # a number, or None for a function of the step
    scale: float
    updates_per_step: int
    steps_per_update: int
    metric: Metric | None
    loop: dict[str, Any] | None  # the fields of a Loop
    resume: ResumeData | None
    read: NotRequired[str]  # the optimizer's setting to trace, if not its rate


@dataclass(frozen=True)
class Resume:
    """The run is saved before update `step`, and goes on with rebuilt objects."""

    step: int
    way: Way
    total: int  # of the run that was saved
    script: "Plan | None" = None  # what is rebuilt, if the script has changed since

    def to_data(self) -> ResumeData:
        """Plain data for a worker."""
        script = self.script.to_data() if self.script else None
        return {"step": self.step, "way": self.way, "total": self.total, "script": script}


@dataclass(frozen=True)
class Plan:
    """How one library builds and steps one curve."""

    call: Call
    constants: Constants
    lr: Term | None = None  # the optimizer's own rate, for schedulers that work from it
    scale: float = 1.0  # on that rate, for the traced parameter group
    group_index: int = 0
    # For a scheduler that the training loop steps: how often, and with what.
    updates_per_step: int = 1
    steps_per_update: int = 1
    metric: Metric | None = None
    # A fault or a resume to simulate: one of these at most.
    loop: Loop | None = None
    resume: Resume | None = None

    def to_data(self) -> PlanData:
        """Plain data for a worker."""
        call = self.plain(self.call)
        return {
            "call": call["call"],
            "args": call["args"],
            "lr": self.lr and self.lr.value,
            "scale": self.scale,
            "updates_per_step": self.updates_per_step,
            "steps_per_update": self.steps_per_update,
            "metric": self.metric,
            "loop": asdict(self.loop) if self.loop else None,
            "resume": self.resume.to_data() if self.resume else None,
        }

    def plain(self, node: Argument) -> Any:
        """An argument as JSON data, for the traced parameter group."""
        if isinstance(node, Call):
            return {"call": node.name, "args": {k: self.plain(v) for k, v in node.args.items()}}
        if isinstance(node, Function) and node.is_users:
            return {"function": node.source, "ops": node.ops}
        if isinstance(node, Function):
            return {"planned": self.constants.inlined(f"{node.definition}\n{node.expression}")}
        if isinstance(node, PerGroup):
            return self.plain(node.values[self.group_index])
        if isinstance(node, list):
            return [self.plain(item) for item in node]
        if isinstance(node, dict):
            # As pairs, since JSON would turn a step used as a key into text.
            return {"pairs": [[self.plain(key), self.plain(value)] for key, value in node.items()]}
        return node.value if isinstance(node, Term) else node
