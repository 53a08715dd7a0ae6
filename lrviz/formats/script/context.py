"""What is known while a script is followed: its place, its events, and the user's answers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from lrviz.formats.context import ABSENT, Question, Reading, Report, shown
from lrviz.formats.script.arithmetic import apply
from lrviz.formats.script.budget import Budget
from lrviz.formats.script.memory import Change, Memory
from lrviz.formats.script.values import (
    Class,
    Closure,
    Condition,
    Event,
    Invocation,
    Loop,
    Optimizer,
    Scope,
    Selector,
    Sym,
    Thing,
    Unknown,
    depending_on,
    is_number,
    is_optimizer,
    named_unknown,
    unknowns_in,
)
from lrviz.model.fields import Data

_SELECTS = re.compile(
    r"(?i)(?!.*(interval|step|warm)).*(sched|policy|(lr|decay)_?(type|mode|style))"
)
_BEARS_ON_THE_RATE = re.compile(
    r"(?i)(?<![a-z])lr|learning.?rate|warm|sched|epochs|steps|iters|gamma|milestone|accum|world_size"
)
IS_THE_TOTAL = re.compile(
    r"(?i)(total|max|num)_(train(ing)?_)?(steps|iters|updates)|estimated_stepping_batches"
)
_MOST_WATCHED = 20  # optimizers
_IS_HELD_OUT = re.compile(r"(?i)val|test|dev(?!ice)")


class Context:
    def __init__(
        self, reading: Reading, budget: Budget, forced: dict[str, str], accumulation: int
    ) -> None:
        self.reading, self.budget, self.forced = reading, budget, forced
        self.accumulation = accumulation  # as an earlier reading found it
        self.report, self.memory, self.module = Report(), Memory(), Scope()
        self.events: list[Event] = []
        self.loops: list[Loop] = []
        self.conditions: list[Condition] = []
        self.frames: list[Scope] = []
        self.active: list[Closure] = []
        self.called: list[Thing] = []
        self.being_read: list[Thing] = []
        self.instances: dict[Class, Thing] = {}
        self.parsed: Thing | None = None  # the command line's arguments
        self.rate_function = ""  # the last that gave a value which depends on the step
        self.compiled: Optimizer | None = None  # the optimizer of a Keras model
        self.moving: list[Change] = []  # the variables that a training loop changes
        self.bound: dict[Sym, Any] = {}  # what the variables that loops carry come to
        self.filled_in: dict[str, Any] = {}  # what the script sets on objects that are unknown
        self.optimizers: list[Optimizer] = []
        self.appended_groups: dict[int, list[Data]] = {}  # by line, to lists that are unknown
        self.group_lines: list[int] = []  # where a parameter group is written with its own rate
        self.imported: dict[str, str] = {}  # names from unknown packages, with their origins
        self.reached: set[object] = set()  # the syntax nodes of the calls and functions followed
        self.selectors: dict[str, list[str]] = {}  # each with the texts that it is compared with
        self.open_selectors: set[str] = set()
        self.texts: dict[object, str] = {}  # of the syntax nodes, which are slow to write
        self.epoch_batches: int | None = None
        self.counts_batches_from_run = False

    def call(self, callee: Any, call: Invocation) -> Any:
        raise NotImplementedError

    def attribute(self, owner: Any, name: str, line: int) -> Any:
        raise NotImplementedError

    def call_method(self, owner: Any, call: Invocation) -> Any:
        raise NotImplementedError

    def member(self, thing: Thing, name: str, after: Class | None = None) -> Any:
        raise NotImplementedError

    def size_of(self, source: Any, line: int) -> Any:
        raise NotImplementedError

    def put(self, owner: Any, key: Any, value: Any, line: int, text: str) -> None:
        raise NotImplementedError

    def superclass(self) -> Any:
        raise NotImplementedError

    def record(self, kind: str, subject: Any, line: int, value: Any = None) -> None:
        function = getattr(self.active[-1].node, "name", "") if self.active else ""
        where = tuple(self.loops), tuple(self.conditions), function
        self.events.append(Event(kind, subject, value, line, *where))

    def events_of(self, *kinds: str) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]

    @staticmethod
    @contextmanager
    def within(stack: list[Any], entry: Any) -> Iterator[None]:
        stack.append(entry)
        try:
            yield
        finally:
            stack.pop()

    def given(self, name: str) -> Any:
        """The user's value for a name, with or without the `args.` in front, or ABSENT."""
        if name in self.forced:
            return self.selector(name, self.forced[name])
        names = [name, *re.findall(r"""[.\["'](\w+)["'\]]*$""", name)]
        if (value := self.reading.values.get(*names)) is not ABSENT:
            self.report.find(name, value)
        return value

    def selector(self, name: str, value: Any) -> Any:
        if type(value) is not str or not _SELECTS.match(name.rpartition(".")[2]):
            return value
        selector = Selector(value)
        selector.name = name
        return selector

    def note_comparison(self, value: Any, others: list[Any]) -> None:
        is_open = isinstance(value, Unknown) and [q.name for q in value.needs] == [value.name]
        is_open = is_open and bool(_SELECTS.match(value.name.rpartition(".")[2]))
        texts = [other for other in others if isinstance(other, str)]
        if texts and (is_open or isinstance(value, Selector)):
            self.selectors.setdefault(value.name, []).extend(texts)
            self.open_selectors |= {value.name} if is_open else set()

    def setting(self, name: str, value: Any, origin: str = "") -> Any:
        """A value that the script sets, unless the user gives another. `origin` marks a default."""
        is_the_runs = name in ("steps", "steps_per_epoch")  # a total that the file gives stays
        if not is_the_runs and (given := self.given(name)) is not ABSENT:
            return given
        if origin and value is not None and _BEARS_ON_THE_RATE.search(name):
            is_plain = isinstance(value, int | float | str | list) and not unknowns_in(value)
            self.report.assumed += [f"{name} is {shown(value)}, {origin}."] * is_plain
        return self.selector(name, value)

    def unknown(self, name: str, line: int) -> Any:
        """What the script does not say: the user's answer, or else the question."""
        if (given := self.given(name)) is not ABSENT:
            return given
        run, last = self.reading.run, re.findall(r"\w+", f"_ {name}")[-1]
        if name.startswith("self.trainer.") and (told := self._from_lightning(last)):
            return told
        if IS_THE_TOTAL.fullmatch(last) and run.steps:
            self.report.assumed.append(f"{name} is the run's length, {run.steps:,}.")
            return run.steps
        if last.lower() == "steps_per_epoch" and run.epoch_steps:
            return run.epoch_steps
        return named_unknown(name, line)

    def told(self) -> Data:
        """What the script gives its trainer for the run: steps, epochs, batches, accumulation."""
        pairs = (pair for event in self.events_of("run") for pair in event.value.items())
        return {key: value for key, value in pairs if value is not None and value != -1}

    def _from_lightning(self, name: str) -> Any:
        steps, epochs = self.told().get("steps"), self.told().get("epochs")
        total = epochs and apply("*", epochs, self.unknown("steps_per_epoch", 1))
        if steps:
            total = apply("min", steps, total) if is_number(total) else steps
        total = total if is_number(total) or not self.reading.run.steps else None
        known = {"max_steps": steps, "max_epochs": epochs, "estimated_stepping_batches": total}
        return known.get(name)

    def opaque(self, call: Invocation) -> Any:
        """The result of a call that is not followed."""
        if depending_on(*call.values).varies:
            return Unknown(why=f"{call.text}() on line {call.line}", varies=True, is_opaque=True)
        is_short = len(call.source) < 50 and "=" not in call.source
        value = self.unknown(call.source if is_short else f"{call.text[-50:]}()", call.line)
        return replace(value, is_opaque=True) if isinstance(value, Unknown) else value

    def length_of(self, name: str, line: int, is_loader: bool = False) -> Any:
        """A training loader's length is an epoch's, which the run may give."""
        question, run = f"len({name})", self.reading.run
        is_loader |= bool(re.search(r"(?i)loader(s\[.*)?$|(?<![a-z])dl(?![a-z])|batches$", name))
        is_epoch = is_loader and not _IS_HELD_OUT.search(name)
        if (given := self.reading.values.get(question)) is not ABSENT:
            self.report.find(question, given)
            self.epoch_batches = given if is_epoch and is_number(given) else self.epoch_batches
            return given
        if is_epoch and run.epoch_steps:
            self.counts_batches_from_run = True
            batches = run.batches_per_epoch or run.epoch_steps * self.accumulation
            self.report.find(question, batches)
            return batches
        if run.dataset_size and name.endswith("set") and not _IS_HELD_OUT.search(name):
            return run.dataset_size
        about = "the batches in an epoch, which steps_per_epoch also gives; " * is_epoch
        return Unknown(needs=(Question(question, f"{about}used on line {line}"),))

    def add_optimizer(self, optimizer: Optimizer, groups: list[Data]) -> Optimizer:
        groups = [self.memory.new({"initial_lr": group["lr"]} | group) for group in groups]
        optimizer.attributes["param_groups"] = self.memory.new(groups)
        optimizer.loops = tuple(self.loops)
        self.optimizers.append(optimizer)
        if len(self.optimizers) == _MOST_WATCHED + 1:
            self.report.ignored.append(
                f"Rates set by hand in any but the last {_MOST_WATCHED} optimizers."
            )
        return optimizer

    def as_optimizer(self, value: Any, line: int) -> Optimizer:
        """One that the script does not show being built has an unknown rate."""
        if is_optimizer(value):
            return value
        name = getattr(value, "name", "") or "optimizer"
        if earlier := [each for each in self.optimizers if each.name == name]:
            return earlier[-1]
        rate = self.given("lr")
        if rate is ABSENT:
            needs = [q for q in getattr(value, "needs", ()) if q.name != name]
            rate = Unknown(needs=(*needs,) or (Question("lr", f"the rate of {name}, line {line}"),))
        return self.add_optimizer(
            Optimizer("optimizer", {"defaults": {"lr": rate}}, name, line), [{"lr": rate}]
        )

    def rates_now(self) -> dict[Thing, list[Any]]:
        return {
            optimizer: [group["lr"] for group in optimizer.attributes["param_groups"]]
            for optimizer in self.optimizers[-_MOST_WATCHED:]
        }
