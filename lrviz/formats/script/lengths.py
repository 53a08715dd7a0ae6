"""How long the loops and loaders of a sliced program are, from what the user has said."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lrviz.formats.context import ABSENT, Missing, ask_for_epoch, ask_for_steps, unanswered
from lrviz.formats.script import loaders
from lrviz.formats.script.knowledge import Knowledge
from lrviz.formats.script.tree import Block, If, Line, Loop, Node, exits, lines, loops_in, walk
from lrviz.formats.script.values import Assumption, Cause, Period, Unknown, Value, is_number
from lrviz.model.errors import Question

_IS_HELD_OUT = re.compile(r"(?i)(?<!train)val|test|dev(?!ice)")
_IS_THE_DATASET = re.compile(r"(?i)train|set$|(?<![a-z])ds$")
_Answer = tuple[Value, Assumption | None]


class Training(NamedTuple):
    """A loop around an update."""

    loop: Loop
    outer: list[Loop]
    period: int | None  # for the loop over an epoch's batches: how many of them make an update


def training_in(nodes: list[Node]) -> Iterator[Training]:
    """Every loop around an update."""
    for _, path in lines(nodes, "update"):
        loops = loops_in(path)
        for depth, loop in enumerate(loops):
            is_an_epoch = depth < 2 or "epoch" in loops[depth - 1].about.lower()
            has_period = is_an_epoch and loop is loops[-1]
            yield Training(loop, loops[:depth], _period(loop, path) if has_period else None)


def _period(loop: Loop, path: tuple[Node, ...]) -> int | None:
    """As a test such as `i % 4 == 0` says, around the update or before it."""
    inner = path[path.index(loop) :]
    guards = [each for each in inner if isinstance(each, If)]
    blocks = {each for each in inner if isinstance(each, Block)}
    for node, _ in walk(loop.body):
        if isinstance(node, Line) and node.role == "update":
            break
        if isinstance(node, If) and any(each.block in blocks for each in exits([node])):
            guards.append(node)
    periods = {o.length for each in guards for o in each.origins if isinstance(o, Period)}
    return 1 if not guards else periods.pop() if len(periods) == 1 else None


@dataclass
class Lengths:
    """Answers for the next pass what can be answered, and gives the questions for the rest."""

    knowledge: Knowledge
    training: list[Training]
    uses: dict[Cause, list[Node]]  # the statements that need each unknown value

    def settle(self) -> Iterator[Missing]:
        """Loops first, since a loader's length may then not matter."""
        for each in self.training:
            count = each.loop.count
            if isinstance(count, Unknown) and not (count.has("test") or count.has("refusal")):
                yield from (self._inner if each.outer else self._outermost)(each, count)
        for cause, nodes in self.uses.items():
            if cause.kind == "length":
                yield from self._loader(cause.detail, nodes[0])

    def _count(self, loop: Loop, count: Value) -> None:
        self.knowledge.answers.setdefault(("count", loop.place, loop.about), (count, None))

    def _is_needed_elsewhere(self, loop: Loop, count: Unknown) -> bool:
        return any(node is not loop for cause in count.causes for node in self.uses.get(cause, ()))

    def _is_answered(self, count: Unknown, period: int | None) -> bool:
        sources = (each.detail for each in count.causes if each.kind == "length")
        return any(self._answer(each, period if count.length_of else None) for each in sources)

    def _outermost(self, training: Training, count: Unknown) -> Iterator[Missing]:
        """One that a break, a zip with a range or the user's `steps` ends need not be counted."""
        loop, is_zipped = training.loop, training.loop.source.startswith("zip")
        sources = [each.detail for each in count.causes if each.kind == "length"]
        for source in sources if is_zipped or (count.length_of and exits([loop])) else ():
            name = loaders.name_of(source)
            uses = [nodes for cause, nodes in self.uses.items() if cause.text == source.key]
            is_alone = uses == [[loop]] and " and " not in loop.source
            # steps_per_epoch says nothing of a stream, which may well repeat.
            is_known = self._answer(source, training.period if source.batching else None)
            if is_alone and not is_known and (name in loop.source or not is_zipped):
                note = Assumption(f"{name} does not run out before the loop on {loop.place} ends.")
                self.knowledge.answers[source.key] = math.inf, note
        is_open = not (self._is_needed_elsewhere(loop, count) or is_zipped)
        if not is_open or self._is_answered(count, training.period):
            return
        batching = count.length_of.batching if count.length_of else None
        if self.knowledge.run.length:
            self._count(loop, math.inf)
        elif count.length_of and training.period and not (batching and is_number(batching.size)):
            self.uses.pop(count.causes[0], None)  # a stream may hold any number of epochs
            yield ask_for_steps()

    def _inner(self, training: Training, count: Unknown) -> Iterator[Missing]:
        """One whose count is computed from the data's size is an epoch's."""
        loop, epoch = training.loop, self.knowledge.run.epoch_steps
        is_open = not (
            self._is_needed_elsewhere(loop, count) or self._is_answered(count, training.period)
        )
        if is_open and self._needs_no_epoch(training):
            self._count(loop, math.inf)
        elif training.period == 1 and not (count.length_of or count.has("setting")):
            if epoch:
                self._count(loop, epoch)
            elif is_open:
                for cause in count.causes:
                    self.uses.pop(cause, None)
                yield ask_for_epoch("It counts in epochs")

    def _needs_no_epoch(self, training: Training) -> bool:
        """If nothing happens between epochs, and they do not decide when the run ends."""
        loop, around = training.loop, training.outer[0]
        inside = {*training.outer, *(n for n, _ in walk([loop]))}
        nodes = [n for n, _ in walk(around.body)]
        between = [n for n in nodes if n not in inside and isinstance(n, Line | Loop)]
        texts = " ".join(getattr(node, "text", "") for node in nodes)
        is_counted = any(each.target in texts for each in (loop, *training.outer))
        has_another_end = self.knowledge.run.steps or (around.count is None and exits([loop]))
        return bool(has_another_end and not (between or is_counted))

    def _answer(self, source: Unknown, period: int | None) -> _Answer | None:
        """With `period`, an epoch goes through this loader."""
        reading, run = self.knowledge.reading, self.knowledge.run
        spellings = ("len({})", "{}.shape[0]", "{}")
        names = [s.format(name) for s in spellings for name in (*source.aliases, source.name)]
        names = [each for each in names if each not in source.aliases]
        if (given := reading.values.get(*names)) is not ABSENT:
            reading.report.find(f"len({loaders.name_of(source)})", given)
            return given, None
        split, batching = source.split if is_number(source.split) else 1, source.batching
        shards = source.shards if is_number(source.shards) else run.devices
        is_batched = run.dataset_size and batching and is_number(batching.size) and shards
        if period and run.batches_per_epoch and not batching:
            return run.batches_per_epoch * split, None
        if period and run.epoch_steps and (period == 1 or not is_batched):
            count = run.epoch_steps * period
            note = f"An epoch has {count:,} batches: {run.epoch_steps:,} updates of {period} each."
            return count * split, Assumption(note, True) if period > 1 else None
        if not run.dataset_size or _IS_HELD_OUT.search(loaders.name_of(source)):
            return None
        note = (
            f"dataset_size, {run.dataset_size:,}, counts the examples that are trained on, "
            "after the script has split, sliced or concatenated its data."
        )
        assumption = Assumption(note, True) if loaders.is_resized(source) else None
        if batching and is_batched and shards:
            share = (math.floor if source.drops_rest else math.ceil)(run.dataset_size / shards)
            return loaders.batches(share, batching), assumption
        return (run.dataset_size, assumption) if _is_the_dataset(source) else None

    def _loader(self, source: Unknown, user: Node) -> Iterator[Missing]:
        name, run = loaders.name_of(source), self.knowledge.run
        counts = ((each.loop.count, each.period) for each in self.training)
        periods = {c.length_of.key: p for c, p in counts if getattr(c, "length_of", None)}
        own, period = periods.keys() - {loaders.AN_EPOCH}, periods.get(source.key)
        if not own and loaders.is_loader(source) and not _IS_HELD_OUT.search(name):
            period = period or 1
        if len(own) > 1 and not run.epoch_steps:
            period = None
        if answer := self._answer(source, period):
            self.knowledge.answers.setdefault(source.key, answer)
        elif period == 1:
            yield ask_for_epoch("It counts in epochs")
        elif run.dataset_size and not (is_number(source.shards) or run.devices):
            yield unanswered([Question("devices", f"the number of processes that share {name}")])
        elif source.key not in periods and _is_the_dataset(source):
            about = (
                f"the number of training examples in {name}, after any split, used on {user.place}"
            )
            yield unanswered([Question("dataset_size", about)])
        else:
            is_loader = loaders.is_loader(source) or source.key in periods
            about = f"its number of {'batches' if is_loader else 'items'}, used on {user.place}"
            missing = unanswered([Question(f"len({name})", about, may_be_empty=bool(period))])
            other = Question("steps_per_epoch", "or else the updates in an epoch", "", True)
            yield Missing(missing.reason, *missing.questions, *[other] * bool(period))


def _is_the_dataset(source: Unknown) -> bool:
    name = loaders.name_of(source)
    is_named = _IS_THE_DATASET.search(name) and not _IS_HELD_OUT.search(name)
    return bool(is_named and not (loaders.is_loader(source) or source.was_split))
