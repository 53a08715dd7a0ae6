"""Closes the holes of a sliced program: by an assumption, by an answer, or with a question."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from lrviz.formats.context import ABSENT, Missing, ask_for_epoch, ask_for_steps, unanswered
from lrviz.formats.script import loaders
from lrviz.formats.script.knowledge import IS_THE_DEVICES, IS_THE_EPOCH, last_word
from lrviz.formats.script.machine import Machine
from lrviz.formats.script.tree import Block, Def, If, Leave, Line, Loop, Node, lines, loops_in, walk
from lrviz.formats.script.values import Assumption, Cause, Period, Unknown, Value, is_number
from lrviz.model.errors import InputError, Question

_IS_EARLY_STOPPING = re.compile(r"(?i)patien|early|stop|bad|wait|improv|count|trigger|best|stale")
_IS_ABOUT_RESUMING = re.compile(
    r"(?i)resum|checkpoint|ckpt|restore|exists|is_?file|is_?dir|pretrain"
)
_IS_ABOUT_OVERFLOW = re.compile(r"(?i)scale|skip|finite|nan|inf|overflow|success")
_IS_HELD_OUT = re.compile(r"(?i)val|test|dev(?!ice)")
_IS_THE_DATASET = re.compile(r"(?i)train|set$|(?<![a-z])ds$")


def causes_in(m: Machine, node: Node) -> list[Cause]:
    """Of the unknown values in one statement."""
    numbers = re.findall(r"¿(\d+)¿", getattr(node, "text", ""))
    return [cause for number in numbers for cause in m.holes[int(number)]]


@dataclass
class Holes:
    """What a sliced program still lacks."""

    m: Machine
    nodes: list[Node]

    def __post_init__(self) -> None:
        self.knowledge, self.run = self.m.knowledge, self.m.knowledge.run
        self.updates = lines(self.nodes, "update")
        self.tests: dict[If, None] = {}  # those that are to be assumed
        self.late: dict[If, None] = {}  # but only once the others are
        self.uses: dict[Cause, list[Node]] = {}
        self._seen: set[If] = set()
        self.questions: dict[str, Question] = {}
        self.reasons: list[str] = []
        for node, path in walk(self.nodes):
            if isinstance(node, If) and node.unknown:
                self._test(node)
            elif not any(isinstance(each, If) and each.unknown for each in path):
                self._add(causes_in(self.m, node), node)

    def _add(self, causes: Value, node: Node) -> None:
        for cause in causes:
            if cause.kind == "test":
                self._test(cause.detail)
            else:
                self.uses.setdefault(cause, []).append(node)

    def _test(self, test: If) -> None:
        unknown = test.unknown
        if test in self._seen or not unknown:
            return
        self._seen.add(test)
        if unknown.operands and unknown.has("test"):
            others = [each.detail for each in unknown.causes if each.kind == "test"]
            if _IS_EARLY_STOPPING.search(test.about) and any(map(_depends_on_data, others)):
                self.late[test] = None
                return
        elif unknown.operands:
            is_resuming = _IS_ABOUT_RESUMING.search(test.about)
            is_fixed = not unknown.varies and not unknown.has("length")
            if unknown.has("data") or is_resuming or (is_fixed and _only_guards(test)):
                self.tests[test] = None
                return
        self._add([c for c in unknown.causes if c.kind != "data" or not unknown.has("test")], test)

    def close(self) -> bool:
        """Whether something was settled, so that another pass is due. Raises for what cannot be."""
        if tests := self.tests or self.late:
            for test in tests:
                self._decide(test)
            return True
        before = len(self.knowledge.answers)
        self._size_loops()
        for cause, nodes in self.uses.items():
            if cause.kind == "length":
                self._size_loader(cause.detail, nodes)
        self._replace_unseen_rates()
        if len(self.knowledge.answers) > before:
            return True
        self._complain()
        return False

    def _decide(self, test: If) -> None:
        assert test.unknown
        operands, taken = test.unknown.operands, _side_to_take(test)
        if taken is None:  # then what is tested for is absent: a checkpoint, a new best loss
            texts = [self.knowledge.text(each.node) for each in operands]
            choices = [bool(re.search(r" is None| == (None|0)$| not in ", each)) for each in texts]
        else:
            choices = [each.for_true if taken else each.for_false for each in operands]
        training = {
            n for loop, outer, _ in self._training_loops() if not outer for n, _ in walk([loop])
        }
        for operand, choice in zip(operands, choices, strict=True):
            text = self.knowledge.text(operand.node)
            if (answer := self.knowledge.reading.values.get(text)) is not ABSENT:
                choice = bool(answer)
            is_routine = _IS_ABOUT_RESUMING.search(text) or _IS_ABOUT_OVERFLOW.search(text)
            is_routine = is_routine or (_exits([test]) and test not in training)
            is_doubtful = test.unknown.has("data") and not is_routine and answer is ABSENT
            note = f"`{text}` on {test.place} is {'always' if choice else 'never'} true."
            self.knowledge.decisions[operand.node] = choice, Assumption(note, is_doubtful)

    def _training_loops(self) -> Iterator[tuple[Loop, list[Loop], int | None]]:
        """Each loop around an update, with those around it and the batches that make an update."""
        for _, path in self.updates:
            loops = loops_in(path)
            for depth, loop in enumerate(loops):
                yield loop, loops[:depth], _period(loop, path) if loop is loops[-1] else None

    def _size_loops(self) -> None:
        """Loops whose count need not be asked for, or is an epoch's."""
        for loop, outer, period in self._training_loops():
            count, key = loop.count, ("count", loop.place, loop.about)
            if not isinstance(count, Unknown) or count.has("test") or count.has("refusal"):
                continue
            source = count.length_of
            elsewhere = {
                c for c in count.causes if any(n is not loop for n in self.uses.get(c, ()))
            }
            known = source and self._answered(source, period)
            if not outer and (assumption := self._goes_on(loop, count, bool(known), elsewhere)):
                self.knowledge.answers[key] = math.inf, assumption[0]
            elif outer and not (known or elsewhere) and self._needs_no_epoch(loop, outer):
                self.knowledge.answers[key] = math.inf, None
            elif not outer and "zip" in loop.source and self._outlast(loop, count):
                continue
            elif outer and not source and period == 1 and not count.has("setting"):
                if self.run.epoch_steps:
                    self.knowledge.answers[key] = self.run.epoch_steps, None
                elif not elsewhere and not any(
                    self._answered(c.detail, None) for c in count.causes if c.kind == "length"
                ):
                    self.uses = {
                        c: nodes for c, nodes in self.uses.items() if c not in count.causes
                    }
                    self._ask_for_epoch()

    def _goes_on(
        self, loop: Loop, count: Unknown, is_known: bool, elsewhere: Value
    ) -> list[Assumption | None]:
        """For an outermost loop that something else ends. Holds the assumption, if there is one."""
        source = count.length_of
        is_ended = _has_an_exit(loop)
        if source and is_ended and not elsewhere and not (is_known and source.batching):
            name = loaders.name_of(source)
            if self.knowledge.reading.values.get(f"len({name})") is ABSENT:
                return [
                    Assumption(f"{name} does not run out before the loop on {loop.place} ends.")
                ]
        is_sized = is_known or any(
            c.kind == "length" and self._answered(c.detail, None) for c in count.causes
        )
        return (
            [None]
            if self.run.length and not elsewhere and not is_sized and "zip" not in loop.source
            else []
        )

    def _outlast(self, loop: Loop, count: Unknown) -> bool:
        """In zip(range(n), batches), the batches are taken to last."""
        for cause in count.causes:
            source = cause.detail
            is_open = cause.kind == "length" and self.uses.get(cause) == [loop]
            if is_open and loaders.name_of(source) in loop.source and " and " not in loop.source:
                if not (source.batching and self._answered(source, 1)):
                    note = Assumption(f"{loaders.name_of(source)} does not run out.")
                    self.knowledge.answers[source.key] = math.inf, note
        return True

    def _needs_no_epoch(self, loop: Loop, outer: list[Loop]) -> bool:
        """If nothing happens between epochs, and they do not decide when the run ends."""
        inside = {node for node, _ in walk([loop])}
        between = [
            n for n, _ in walk(outer[-1].body) if n not in inside and isinstance(n, Line | Loop)
        ]
        texts = " ".join(getattr(node, "text", "") for node, _ in walk(outer[-1].body))
        is_counted = loop.target in texts or outer[-1].target in texts
        has_other_end = self.run.steps or (outer[-1].count is None and _has_an_exit(loop))
        return bool(has_other_end and not (outer[1:] or between or is_counted))

    def _answered(
        self, source: Unknown, period: int | None
    ) -> tuple[Value, Assumption | None] | None:
        """A loader's length from what the user gave. With `period`, a training loop goes through it."""
        values, run = self.knowledge.reading.values, self.run
        names = [f"len({each})" for each in (*source.aliases, source.name)]
        names += [
            f"{each}.{end}"
            for each in (*source.aliases, source.name)
            for end in ("shape[0]", "num_examples")
        ]
        if (given := values.get(*names)) is not ABSENT:
            self.knowledge.reading.report.find(names[0], given)
            return given, None
        split = source.split if is_number(source.split) else 1
        if period and run.epoch_steps and (period == 1 or not run.dataset_size):
            count = run.epoch_steps * period
            note = f"An epoch has {count:,} batches: {run.epoch_steps:,} updates of {period} each."
            return count * split, Assumption(note, True) if period > 1 else None
        if not run.dataset_size or _IS_HELD_OUT.search(
            loaders.name_of(source).replace("train", "")
        ):
            return None
        if (batching := source.batching) and is_number(batching.size):
            shards = source.shards if is_number(source.shards) else run.devices
            return shards and (
                loaders.batches(math.ceil(run.dataset_size / shards), batching),
                None,
            )
        if period and run.batches_per_epoch:
            return run.batches_per_epoch * split, None
        return (run.dataset_size, None) if self._is_the_dataset(source) else None

    def _is_the_dataset(self, source: Unknown) -> bool:
        name = loaders.name_of(source)
        is_named = _IS_THE_DATASET.search(name) and not _IS_HELD_OUT.search(
            name.replace("train", "")
        )
        return bool(is_named and not loaders.is_loader(source))

    def _size_loader(self, source: Unknown, nodes: list[Node]) -> None:
        name, place = loaders.name_of(source), nodes[0].place
        counted = {
            loop.count.length_of.key: period
            for loop, _, period in self._training_loops()
            if isinstance(loop.count, Unknown) and loop.count.length_of
        }
        is_likely = loaders.is_loader(source) and not _IS_HELD_OUT.search(name.replace("train", ""))
        period = counted.get(source.key)
        if source.key not in counted and is_likely and set(counted) <= {"an epoch"}:
            period = 1
        if len(set(counted) - {"an epoch"}) > 1 and not self.run.epoch_steps:
            period = None
        if answer := self._answered(source, period):
            self.knowledge.answers[source.key] = answer
        elif period == 1:
            self._ask_for_epoch()
        elif (
            self.run.dataset_size
            and source.batching
            and not is_number(source.shards)
            and not self.run.devices
        ):
            self._ask("devices", f"the number of processes that share {name}")
        elif source.key not in counted and self._is_the_dataset(source):
            self._ask("dataset_size", f"the number of examples in {name}, used on {place}")
        else:
            about = (
                f"the number of batches in {name}"
                if loaders.is_loader(source) or source.key in counted
                else "its length"
            )
            self._ask(f"len({name})", f"{about}, used on {place}", bool(period))
            if period:
                self._ask("steps_per_epoch", "or instead, the optimizer updates in one epoch", True)

    def _ask(self, name: str, about: str, may_be_empty: bool = False) -> None:
        self.questions.setdefault(name, Question(name, about, may_be_empty=may_be_empty))

    def _ask_for_epoch(self) -> None:
        self._also(ask_for_epoch("It counts in epochs"))

    def _also(self, missing: Missing) -> None:
        self.reasons += [missing.reason] * (missing.reason not in self.reasons)
        self.questions |= {each.name: each for each in missing.questions}

    def _replace_unseen_rates(self) -> None:
        """The first rate of an optimizer that cannot be seen may never be used."""
        for key, code in self.m.stand_ins.items():
            is_open = any(isinstance(each.args["lr"], Unknown) for each in code.of)
            if is_open and _is_overwritten(self.nodes, code.of):
                self.knowledge.answers["rate", key] = 1.0, None

    def _complain(self) -> None:
        for cause in self.uses:
            if cause.kind == "refusal":
                what, _, advice = cause.text.partition(". ")
                what = (
                    what.replace(",", f" on {cause.place},", 1)
                    if "," in what
                    else f"{what}, on {cause.place}"
                )
                raise InputError(f"The rate depends on {what}. {advice}".strip(". ") + ".")
        for cause in self.uses:
            if cause.kind == "data" and self._explains_an_open_length(cause):
                self._also(ask_for_steps())
            elif cause.kind == "data":
                advice = (
                    f"Open {cause.detail} together with this file"
                    if cause.detail
                    else "Put a number in its place, or open its source too"
                )
                raise InputError(
                    f"The rate depends on {cause.text} on {cause.place}, which only a real run can give. {advice}."
                )
            elif cause.kind == "setting":
                self._ask_for_setting(cause)
        is_endless = any(
            loop.count is None and not _has_an_exit(loop)
            for loop, outer, _ in self._training_loops()
        )
        if is_endless and not self.run.length:
            self._also(ask_for_steps())
        plain = [
            q
            for q in self.questions.values()
            if q.name not in ("steps", "step_every") and not any(q.name in r for r in self.reasons)
        ]
        reasons = ([unanswered(plain).reason] if plain else []) + self.reasons
        if self.questions:
            raise Missing(" ".join(reasons), *self.questions.values())

    def _explains_an_open_length(self, cause: Cause) -> bool:
        outermost = [loop for loop, outer, _ in self._training_loops() if not outer]
        return not self.run.length and all(each in outermost for each in self.uses[cause])

    def _ask_for_setting(self, cause: Cause) -> None:
        name, last = cause.text, last_word(cause.text.removesuffix("()"))
        if name == "step_every":
            about = "update, batch or epoch, to draw it as if it were simply stepped after each"
            self._also(Missing(cause.detail[0], Question(name, about)))
        elif name == "steps":
            self._also(ask_for_steps(cause.detail if type(cause.detail) is int else None))
        elif IS_THE_EPOCH.fullmatch(last):
            self._ask_for_epoch()
        elif IS_THE_DEVICES.fullmatch(last):
            self._ask("devices", f"the number of processes, used on {cause.place}")
        else:
            origin = f"; it comes from {cause.detail}, which was not found" * bool(cause.detail)
            self._ask(name, f"used on {cause.place}{origin}")


def _depends_on_data(test: If, depth: int = 0) -> bool:
    causes = test.unknown.causes if test.unknown and depth < 4 else ()
    return any(
        c.kind == "data" or (c.kind == "test" and _depends_on_data(c.detail, depth + 1))
        for c in causes
    )


def _exits(nodes: list[Node]) -> list[Leave]:
    inside = [node for node, _ in walk(nodes)]
    blocks = {node for node in inside if isinstance(node, Block)}
    return [node for node in inside if isinstance(node, Leave) and node.block not in blocks]


def _has_an_exit(loop: Loop) -> bool:
    return bool(_exits([loop]))


def _side_to_take(test: If) -> bool | None:
    """The one that trains, or that does not jump away."""
    sides = test.body, test.orelse
    is_routine = _IS_ABOUT_OVERFLOW.search(test.about)
    for prefers in (
        lambda side: bool(lines(side, "update", "train")),
        lambda side: (
            not any(lines(each.block.body, "update", "step", "build") for each in _exits(side))
        ),
        lambda side: bool(is_routine and lines(side, "step")),
        lambda side: bool(_IS_ABOUT_RESUMING.search(test.about) and lines(side, "build")),
    ):
        if prefers(sides[0]) != prefers(sides[1]):
            return prefers(sides[0])
    return None


def _only_guards(test: If) -> bool:
    """Whether one side of it does not train at all, so that there is nothing to ask."""
    for side, other in ((test.body, test.orelse), (test.orelse, test.body)):
        has_the_loop = any(loops_in(path) for _, path in lines(other, "update"))
        jumps = any(lines(each.block.body, "update") for each in _exits(side))
        if not lines(side, "update", "step", "set", "build") and (has_the_loop or jumps):
            return True
    return False


def _period(loop: Loop, path: tuple[Node, ...]) -> int | None:
    """The turns of a loop that make one update, if a test such as `i % 4 == 0` says so."""
    inner = path[path.index(loop) :]
    guards = [each for each in inner if isinstance(each, If)]
    blocks = {each for each in inner if isinstance(each, Block)}
    for node, _ in walk(loop.body):
        if isinstance(node, Line) and node.role == "update":
            break
        if isinstance(node, If) and any(each.block in blocks for each in _exits([node])):
            guards.append(node)
    periods = {o.length for each in guards for o in each.origins if isinstance(o, Period)}
    return 1 if not guards else periods.pop() if len(periods) == 1 else None


def _is_overwritten(nodes: list[Node], of: Value) -> bool:
    """Whether the rate is written before the first update, and never read."""
    everything = [node for node, _ in walk(nodes)]
    own = [
        (line, path)
        for line, path in lines(nodes, "set", "update", "step")
        if line.of & of or "on_epoch_begin" in line.text
    ]
    functions = [n for n in everything if isinstance(n, Def) and n.text.count(",") == 1]
    rates = [each.text.rpartition(", ")[2].rstrip(")") for each in functions]
    for node in everything:
        text = getattr(node, "text", "")
        read = text.partition(" = ")[2] if isinstance(node, Line) and node.role == "set" else text
        is_built_on_it = isinstance(node, Line) and any(b.optimizers & of for b in node.of)
        is_function = isinstance(node, Def) or "Optimizer(" in text
        if (
            is_built_on_it
            or "Plateau" in text
            or (not is_function and any(each in read for each in ("lr'", ".learning_rate", *rates)))
        ):
            return False
    if not own or own[0][0].role == "update":
        return False
    first, update = own[0][1], next((path for line, path in own if line.role == "update"), ())
    return not any(isinstance(each, If) and each not in update for each in first)
