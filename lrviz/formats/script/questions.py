"""Closes the holes of a sliced program: by an assumption, by an answer, or with a question."""

from collections.abc import Iterable

from lrviz.formats.context import Missing, ask_for_epoch, ask_for_steps, unanswered
from lrviz.formats.script import assumptions
from lrviz.formats.script.knowledge import IS_THE_DEVICES, IS_THE_EPOCH, last_word
from lrviz.formats.script.lengths import Lengths, training_in
from lrviz.formats.script.machine import Machine
from lrviz.formats.script.tree import Def, If, Line, Node, exits, holes_in, lines, walk
from lrviz.formats.script.values import Built, Cause, Unknown
from lrviz.model.errors import InputError, Question


class Holes:
    """What a sliced program still lacks."""

    def __init__(self, m: Machine, nodes: list[Node]) -> None:
        self.m, self.nodes, self.knowledge = m, nodes, m.knowledge
        self.training = list(training_in(nodes))
        self.tests: dict[If, None] = {}  # on something unknown, in the order that they were met
        self.uses: dict[Cause, list[Node]] = {}
        for node, path in walk(nodes):
            if isinstance(node, If) and node.unknown:
                self._add([Cause("test", node.about, node.place, node)], node)
            elif not any(isinstance(each, If) and each.unknown for each in path):
                self._add([cause for hole in holes_in(node) for cause in m.holes[hole]], node)

    def _add(self, causes: Iterable[Cause], user: Node) -> None:
        for cause in causes:
            if cause.kind != "test":
                self.uses.setdefault(cause, []).append(user)
            elif (test := cause.detail) not in self.tests:
                self.tests[test] = None
                if not (assumptions.is_assumed(test) or assumptions.is_early_stopping(test)):
                    waits = test.unknown.has("test")  # its data may go once that is decided
                    self._add(
                        (c for c in test.unknown.causes if c.kind != "data" or not waits), test
                    )

    def close(self) -> bool:
        """Whether something was settled, so that another pass is due. Raises for what cannot be."""
        tests = list(filter(assumptions.is_assumed, self.tests))
        if tests := tests or list(filter(assumptions.is_early_stopping, self.tests)):
            inside = {n for n, _ in walk([each.loop for each in self.training if not each.outer])}
            steps = len(lines(self.nodes, "step"))
            for test in tests:
                assumptions.decide(self.knowledge, test, test in inside, steps)
            return True
        before = len(self.knowledge.answers)
        lacking = list(Lengths(self.knowledge, self.training, self.uses).settle())
        for key, optimizer in self.m.stand_ins.items():
            is_open = any(isinstance(each.args["lr"], Unknown) for each in optimizer.of)
            if is_open and _is_overwritten(self.nodes, optimizer.of):
                self.knowledge.answers["rate", key] = 1.0, None
        if len(self.knowledge.answers) > before:
            return True
        self._refuse()
        self._ask(lacking)
        return False

    def _refuse(self) -> None:
        outermost = [each.loop for each in self.training if not each.outer]
        for cause in sorted(self.uses, key=lambda each: each.kind != "refusal"):
            what, _, advice = cause.text.partition(". ")
            if cause.kind == "data" and any(each not in outermost for each in self.uses[cause]):
                what, advice = f"{cause.text}, which only a real run can give", _advice(cause)
            elif cause.kind != "refusal":
                continue
            subject, comma, rest = what.partition(",")
            message = f"The rate depends on {subject} on {cause.place}{comma}{rest}. {advice}"
            raise InputError(f"{message.strip('. ')}.")

    def _ask(self, lacking: list[Missing]) -> None:
        plain = []
        for cause in (each for each in self.uses if each.kind == "setting"):
            name, last = cause.text, last_word(cause.text.removesuffix("()"))
            if name == "step_every":
                about = "update, batch or epoch, to draw it as if it were simply stepped after each"
                lacking.append(Missing(cause.detail[0], Question(name, about)))
            elif name == "steps":
                lacking.append(ask_for_steps(cause.detail if type(cause.detail) is int else None))
            elif IS_THE_EPOCH.fullmatch(last):
                lacking.append(ask_for_epoch("It counts in epochs"))
            elif IS_THE_DEVICES.fullmatch(last):
                plain.append(Question("devices", f"the number of processes, used on {cause.place}"))
            else:
                origin = f"; it comes from {cause.detail}, which was not found" * bool(cause.detail)
                plain.append(Question(name, f"used on {cause.place}{origin}"))
        is_endless = any(t.loop.count is None and not exits([t.loop]) for t in self.training)
        if (is_endless and not self.knowledge.run.length) or any(
            c.kind == "data" for c in self.uses
        ):
            lacking.append(ask_for_steps())
        listed = [each for each in lacking if each.reason == unanswered(each.questions[:1]).reason]
        plain += [each.questions[0] for each in listed]
        reasons = [unanswered(plain).reason] if plain else []
        reasons += dict.fromkeys(each.reason for each in lacking if each not in listed)
        if reasons:
            raise Missing(" ".join(reasons), *plain, *(q for e in lacking for q in e.questions))


def _advice(data: Cause) -> str:
    if data.detail:
        return f"Open {data.detail} together with this file"
    return "Put a number in its place, or open its source too"


def _is_overwritten(nodes: list[Node], optimizer: frozenset[Built]) -> bool:
    """Whether the first rate of an optimizer that cannot be seen is replaced before any use."""
    everything = [node for node, _ in walk(nodes)]
    headers = [each.text for each in everything if isinstance(each, Def) and "," in each.text]
    # A Keras callback's function gets the rate as its second parameter.
    reads = ["lr'", ".learning_rate", "Plateau", *(h.rpartition(", ")[2][:-1] for h in headers)]
    for node in (each for each in everything if isinstance(each, Line | If)):
        is_line = isinstance(node, Line)
        text = node.text.partition(" = ")[2] if getattr(node, "role", "") == "set" else node.text
        is_driven = is_line and any(each.optimizers & optimizer for each in getattr(node, "of", ()))
        if is_driven or any(each in text for each in reads):
            return False
    acts = lines(nodes, "set", "update", "step")
    acts = [
        (line, path) for line, path in acts if line.of & optimizer or "epoch_begin" in line.text
    ]
    around = next((path for line, path in acts if line.role == "update"), ())
    is_first = bool(acts) and acts[0][0].role != "update"
    return is_first and all(each in around for each in acts[0][1] if isinstance(each, If))
