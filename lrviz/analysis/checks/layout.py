"""A native schedule's Call tree laid out in time: which member acts when, and how to edit it."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

from lrviz.analysis.checks.shapes import FRACTIONS, SHAPES, Shape, as_decay
from lrviz.model.catalog import CONSTRUCTORS, GET_SCHEDULER, TRANSFORMERS_TYPES
from lrviz.model.errors import Path
from lrviz.model.fields import Data
from lrviz.model.native import scheduler_steps
from lrviz.model.quantities import format_number
from lrviz.model.run import Run
from lrviz.model.signatures import signature_of

Edits = dict[Path, Any]  # new values by their path in a schedule's data; None removes one

# For those that run their members in turn: the argument that lists them, and where each takes over.
SEQUENCES = {
    "SequentialLR": ("schedulers", "milestones"),
    "join_schedules": ("schedules", "boundaries"),
}
_OUTSIDE_OPTIONS = ("name", "num_warmup_steps", "num_training_steps")


def edited(data: Data, edits: Mapping[Path, Any]) -> Data:
    data = deepcopy(data)
    for (*parents, key), value in edits.items():
        node: Any = data
        for parent in parents:
            node = node.setdefault(parent, {}) if isinstance(node, dict) else node[parent]
        if value is None:
            node.pop(key, None)
        else:
            node[key] = value
    return data


@dataclass(frozen=True, eq=False)
class Member:
    """One call of the tree. Its steps are those of the whole scheduler."""

    call: str  # for get_scheduler, the function that it hands over to
    path: Path
    node: Data  # as written
    args: Any  # as attributes, with defaults and what the run supplies
    shape: Shape
    start: int  # its own step 0
    stop: int  # where another takes over, or the run ends
    parent: "Member | None" = field(repr=False)
    is_last: bool  # nothing takes over from it

    @property
    def name(self) -> str:
        return self.call.rpartition(".")[2]

    @property
    def label(self) -> str:
        is_typed = self.node["call"] == GET_SCHEDULER
        return f"The {self.args.name} schedule" if is_typed else self.name

    @property
    def end(self) -> int | None:
        return self.start + self.shape.end if self.shape.end else None

    def at(self, key: str) -> Path:
        is_option = self.node["call"] == GET_SCHEDULER and key not in _OUTSIDE_OPTIONS
        return (*self.path, "args", *["scheduler_specific_kwargs"] * is_option, key)

    def written(self, key: str) -> Any:
        args = self.node["args"]
        return args.get(key, (args.get("scheduler_specific_kwargs") or {}).get(key))

    def setting(self, **values: Any) -> Edits:
        return {self.at(key): value for key, value in values.items()}

    def replaced_by(self, node: Data) -> Edits:
        return {(*self.path, key): node[key] for key in ("call", "args")}

    def value_for(self, key: str, rate: float, peak: float) -> float:
        """What to write for `key` to get `rate`."""
        return float(format_number(rate / peak if key in FRACTIONS else rate, 6))


@dataclass(frozen=True, eq=False)
class Layout:
    """For one parameter group. A designed schedule has no members."""

    data: Data
    run: Run
    group_index: int = 0
    scale: float = 1.0

    def edited(self, edits: Edits) -> "Layout":
        return replace(self, data=edited(self.data, edits))

    @property
    def step_every(self) -> str:
        is_callback = "call" in self.data and CONSTRUCTORS[self.data["call"]].is_callback
        return self.data.get("step_every") or ("epoch" if is_callback else "update")

    @cached_property
    def count(self) -> int:
        """How often the run steps the scheduler."""
        return scheduler_steps(self.run, self.step_every)

    @property
    def base_rate(self) -> float:
        """The group's rate in the optimizer, or 1 for a schedule that holds its own rates."""
        return float(self.data["lr"] * self.scale) if self.data.get("lr") else 1.0

    @cached_property
    def members(self) -> list[Member]:
        if not self.data.get("call"):
            return []
        return list(self._walk(self.data, (), 0, self.count, None, is_last=True))

    @property
    def closing(self) -> Member | None:
        """The member whose end is the schedule's."""
        ending = [each for each in self.members if each.is_last and each.end]
        return max(ending, key=lambda each: each.end or 0, default=None)

    @property
    def warming(self) -> Member | None:
        """The member that warms up from the first step."""
        return next((each for each in self.members if each.shape.warmup and not each.start), None)

    def children(self, member: Member) -> list[Member]:
        return [each for each in self.members if each.parent is member]

    def _walk(
        self, node: Data, path: Path, start: int, stop: int, parent: Member | None, is_last: bool
    ) -> Iterator[Member]:
        call, args = self._arguments(node)
        name = call.rpartition(".")[2]
        reader = SHAPES.get(call) or SHAPES.get(name)
        shape = reader(args, self.base_rate) if reader else Shape("flat", self.base_rate)
        if call.startswith("transformers.get_") and shape.floor_key in ("min_lr", "lr_end"):
            # It becomes a share of the optimizer's default rate, so each group scales it.
            shape = replace(shape, floor=shape.floor * (self.scale if shape.end else 1))
        if is_last and _is_meant_to_fall(name, shape, node["args"], stop - start):
            shape = as_decay(shape)
        start -= getattr(args, "last_batch_iteration", -1) + 1
        yield (member := Member(call, path, node, args, shape, start, stop, parent, is_last))
        if name in SEQUENCES:
            key, turns = SEQUENCES[name]
            windows = pairwise([start, *(start + each for each in getattr(args, turns)), stop])
            inner = node["args"][key]
            for index, (child, (first, last)) in enumerate(zip(inner, windows, strict=False)):
                where, closes = (*path, "args", key, index), is_last and index == len(inner) - 1
                yield from self._walk(child, where, first, min(last, stop), member, closes)
        elif name == "ChainedScheduler" or (shape.warmup_key == "rate_at"):
            key = "schedulers" if name == "ChainedScheduler" else "schedules"
            for index, child in enumerate(node["args"][key]):
                where = (*path, "args", key, index)
                yield from self._walk(child, where, start + shape.warmup, stop, member, is_last)
        elif name == "Warmup":
            key = "base_schedule" if hasattr(args, "base_schedule") else "base_scheduler"
            first = start if getattr(args, "overlap", True) else start + shape.warmup
            child, where = node["args"][key], (*path, "args", key)
            yield from self._walk(child, where, first, stop, member, is_last)

    def _arguments(self, node: Data) -> tuple[str, Any]:
        call, written = node["call"], dict(node["args"])
        supplied = {"total": self.count, "epoch_steps": self.run.epoch_steps}
        args: Data = {key: supplied[what] for key, what in CONSTRUCTORS[call].from_run.items()}
        if call == GET_SCHEDULER:
            call = f"transformers.{TRANSFORMERS_TYPES[written['name']]}"
            written |= written.pop("scheduler_specific_kwargs", None) or {}
        signature = signature_of(call)
        for key, parameter in signature.parameters.items() if signature else ():
            args.setdefault(key, None if parameter.is_required else parameter.default)
            if parameter.takes_one_per_group and isinstance(written.get(key), list):
                written[key] = written[key][min(self.group_index, len(written[key]) - 1)]
        return call, SimpleNamespace(**args | written)


def _is_meant_to_fall(name: str, shape: Shape, written: Data, room: int) -> bool:
    """Whether a line that rises is a decay with its ends mixed up, and not a warmup."""
    if name not in ("PolynomialDecay", "linear_schedule", "polynomial_schedule"):
        return False
    is_long = shape.warmup >= room / 2 or shape.peak_key not in written
    return shape.kind == "ramp" and bool(shape.start) and is_long
