"""Writes the sliced statements as Python that reads like the user's own."""

import ast
import keyword
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from lrviz.formats.script.privacy import without_secrets
from lrviz.formats.script.slice import VARIABLE
from lrviz.formats.script.tree import Block, Def, If, Leave, Line, Loop, Node, children, walk
from lrviz.formats.script.values import Place
from lrviz.model.errors import InputError
from lrviz.model.program import Program

_TAKEN = "math numpy bisect itertools functools collections torch transformers deepspeed timm "
_TAKEN += "diffusers keras optax metric min max abs round float int pow self"
_RESERVED = {*keyword.kwlist, *_TAKEN.split()}
_LONGEST_INLINED = 160


def program_of(nodes: list[Node], names: Mapping[int, str]) -> Program:
    """The program, with each line's place in the user's files. `names` are its variables'."""
    names = dict(names)
    whole = Block(Place("", 0), frozenset(), nodes)
    program = _Jumps(names).lower([whole], frozenset(), None)
    _Inliner(program).run(program)
    rows: list[tuple[str, Place]] = []
    _write(program, "", rows, _names_for(program, names, {}), names)
    places = [f"{place.file}:{place.line}" * bool(place.line) for _, place in rows]
    source = without_secrets("\n".join(text for text, _ in rows))
    try:
        return Program.from_data({"source": source, "lines": places})
    except InputError as error:
        raise InputError(f"What the rate depends on is more than lrviz can run. {error}") from None


@dataclass
class _Jumps:
    """Turns each `Leave` into break, continue or else, and only failing those into a flag."""

    names: dict[int, str]
    flags: dict[Block, str] = field(default_factory=dict)
    open: list[Block] = field(default_factory=list)

    def lower(self, nodes: list[Node], ends: frozenset[Block], loop: "_In | None") -> list[Node]:
        """`ends` are the blocks whose end is reached by running off the end of these statements."""
        done: list[Node] = []
        for index, node in enumerate(nodes):
            rest = nodes[index + 1 :]
            if isinstance(node, Leave):
                return done + self._jump(node, ends, loop)
            if isinstance(node, If) and rest and (joined := _with_else(node, rest, loop)):
                node, rest = joined, []
            done += self._statement(node, frozenset() if rest else ends, loop)
            escaped = [
                block
                for block in dict.fromkeys(n.block for n, _ in walk([node]) if isinstance(n, Leave))
                if block in self.flags and block in self.open
            ]
            if loop and isinstance(node, Loop):
                for block in (each for each in escaped if each in loop.outside):
                    stop = Line(node.place, node.origins, "break")
                    done.append(If(node.place, node.origins, self.flags[block], body=[stop]))
            inner = [self.flags[b] for b in escaped if not (loop and b in loop.outside)]
            if inner and rest:
                test = f"not ({' or '.join(inner)})"
                body = self.lower(rest, ends, loop)
                return [*done, If(node.place, node.origins, test, body=body)]
            if not rest:
                break
        return done

    def _statement(self, node: Node, ends: frozenset[Block], loop: "_In | None") -> list[Node]:
        match node:
            case Block():
                self.open.append(node)
                body = self.lower(node.body, ends | {node}, loop)
                self.open.pop()
                flag = self.flags.get(node)
                return [Line(node.place, node.origins, "False", flag), *body] if flag else body
            case If():
                body, orelse = (
                    self.lower(node.body, ends, loop),
                    self.lower(node.orelse, ends, loop),
                )
                return [replace(node, body=body, orelse=orelse)]
            case Loop():
                inside = _In(ends, frozenset(self.open), node.body[0] if node.body else None)
                return [replace(node, body=self.lower(node.body, frozenset(), inside))]
            case Def():
                return [replace(node, body=self.lower(node.body, frozenset(), None))]
        return [replace(node)]

    def _jump(self, node: Leave, ends: frozenset[Block], loop: "_In | None") -> list[Node]:
        def line(text: str, target: str = "") -> list[Node]:
            return [Line(node.place, node.origins, text, target)]

        if node.block in ends:
            return []
        if loop and node.block is loop.body:
            return line("continue")
        if loop and node.block in loop.ends:
            return line("break")
        if node.block not in self.flags:
            number = max(self.names, default=0) + 1
            self.names[number], self.flags[node.block] = "done", f"§{number}§"
        leaves_loop = bool(loop and node.block in loop.outside)
        return line("True", self.flags[node.block]) + line("break") * leaves_loop


@dataclass(frozen=True)
class _In:
    """The innermost loop."""

    ends: frozenset[Block]  # the blocks that end where it does
    outside: frozenset[Block]
    body: Node | None


def _with_else(node: If, rest: list[Node], loop: _In | None) -> If | None:
    """`if c: return a` and what follows, as an if and an else."""

    def returns(body: list[Node]) -> bool:
        match body[-1:]:
            case [Leave(block=block)]:
                return not (loop and (block is loop.body or block in loop.outside))
            case [If() as last]:
                return returns(last.body) and returns(last.orelse)
        return False

    if returns(node.body):
        return replace(node, orelse=node.orelse + rest)
    return replace(node, body=node.body + rest) if returns(node.orelse) else None


class _Inliner:
    """Removes the variables that inlining made: copies, and results that are used just once."""

    def __init__(self, program: list[Node]) -> None:
        self.reads = _reads(program)
        self.writes = Counter(getattr(node, "target", "") for node, _ in walk(program))
        functions: list[Node] = [node for node, _ in walk(program) if isinstance(node, Def)]
        self.changed = {name for each in functions for name in getattr(each, "changes", ())}

    def run(self, nodes: list[Node], in_loop: bool = False) -> None:
        index = 0
        while index < len(nodes):
            node = nodes[index]
            if isinstance(node, Line) and (
                self._rename(node, nodes[index - 1 : index])
                or self._inline(node, nodes[index + 1 :], in_loop)
            ):
                del nodes[index]
                index -= bool(index and isinstance(nodes[index - 1], Line))
                continue
            for body in children(node):
                self.run(body, in_loop or isinstance(node, Loop))
            index += 1

    def _rename(self, copy: Line, before: list[Node]) -> bool:
        """For `b = a`, where the statement before has just made `a` for nothing else."""
        if copy.text == copy.target:
            self.reads[copy.text] -= 1
            self.writes[copy.text] -= 1
            return True
        inside = [node for node, _ in walk(before)]
        makers = [n for n in inside if isinstance(n, Line) and n.target == copy.text]
        if (
            not (copy.target and makers)
            or copy.is_partial
            or copy.role
            or self.reads[copy.text] > 1
        ):
            return False
        is_used = any(
            copy.target in getattr(n, "text", "") + getattr(n, "target", "") for n in inside
        )
        if (
            is_used
            or len(makers) != self.writes[copy.text]
            or any(isinstance(n, Def) for n in inside)
        ):
            return False
        for maker in makers:
            maker.target = copy.target
        self.writes[copy.target] += len(makers) - 1
        return True

    def _inline(self, line: Line, rest: list[Node], in_loop: bool) -> bool:
        name = line.target
        if not (name and rest) or line.is_partial or line.role or self.writes[name] != 1:
            return False
        if VARIABLE.fullmatch(line.text):
            users = self._users(name, line.text, rest, in_loop)
            if users is None:
                return False
            self.reads[line.text] += self.reads[name] - 1
        else:
            users = rest[:1]
            is_next = not isinstance(rest[0], Def) and name in getattr(rest[0], "text", "")
            is_short = len(line.text) + len(getattr(rest[0], "text", "")) < _LONGEST_INLINED
            if not (self.reads[name] == 1 and is_next and is_short):
                return False
        for user in users:
            if isinstance(user, Line | If | Loop):
                user.text = user.text.replace(name, line.text)
        return True

    def _users(
        self, copy: str, original: str, rest: list[Node], in_loop: bool
    ) -> list[Node] | None:
        """The statements that read a copy, if the original stays as it is up to the last."""
        users: list[Node] = []
        left = self.reads[copy]
        for statement in rest if original not in self.changed else ():
            for node, path in walk([statement]):
                count = getattr(node, "text", "").count(copy)
                is_lasting = in_loop or self.writes[original] > 1
                if count and is_lasting and any(isinstance(each, Def) for each in path):
                    return None
                users += [node] * bool(count)
                left -= count
                is_last = node is statement and isinstance(node, Line) and not left
                is_whole = not getattr(node, "is_partial", False)
                if getattr(node, "target", "") == original and is_whole and not is_last:
                    return None
            if not left:
                return users
        return None


def _reads(nodes: list[Node]) -> Counter[str]:
    texts = (getattr(node, "text", "") for node, _ in walk(nodes))
    return Counter(VARIABLE.findall(" ".join(texts)))


def _names_for(
    nodes: list[Node], hints: Mapping[int, str], outer: dict[str, str], own: str = ""
) -> dict[str, str]:
    """A distinct name for each variable. A function's may repeat those that it does not use."""
    texts = [own] + [
        f"{getattr(node, 'target', '')} {getattr(node, 'text', '')}"
        for node, path in walk(nodes)
        if own or not any(isinstance(each, Def) for each in path)
        if own or not isinstance(node, Def)
    ]
    texts += [node.target for node, _ in walk(nodes) if isinstance(node, Def)]
    text = " ".join(texts)
    variables = dict.fromkeys(VARIABLE.findall(text))
    names = {each: outer[each] for each in variables if each in outer}
    everywhere = " ".join(getattr(node, "text", "") for node, _ in walk(nodes))
    taken = {*_RESERVED, *re.findall(r"(?<![\w.§])(\w+)\(", everywhere), *names.values()}
    for variable in (each for each in variables if each not in names):
        hint = re.sub(r"\W+|^[\W\d_]+", "_", hints[int(variable[1:-1])], flags=re.ASCII)
        name = hint = hint.strip("_")[:40] or "value"
        number = 1
        while name in taken:
            name = f"{hint}_{(number := number + 1)}"
        taken.add(name)
        names[variable] = name
    return outer | names


def _write(
    nodes: list[Node],
    indent: str,
    rows: list[tuple[str, Place]],
    names: dict[str, str],
    hints: Mapping[int, str],
) -> None:
    def named(text: str) -> str:
        return VARIABLE.sub(lambda variable: names[variable[0]], text)

    def header(text: str) -> str:
        return ast.unparse(ast.parse(f"{named(text)}: pass")).rpartition("\n")[0].strip()

    def suite(first: str, body: list[Node], place: Place) -> None:
        rows.append((indent + first, place))
        _write(body or [Line(place, frozenset(), "pass")], f"{indent}    ", rows, names, hints)

    outer = names
    for node in nodes:
        names = outer
        match node:
            case Line():
                target = f"{node.target} = " if node.target and not node.is_partial else ""
                rows.append(
                    (indent + ast.unparse(ast.parse(named(target + node.text))), node.place)
                )
            case If() if not node.body:
                suite(header(f"if not {node.text}"), node.orelse, node.place)
            case If():
                suite(header(f"if {node.text}"), node.body, node.place)
                while len(rest := node.orelse) == 1 and isinstance(rest[0], If) and rest[0].body:
                    node = rest[0]
                    suite(f"el{header(f'if {node.text}')}", node.body, node.place)
                if rest:
                    suite("else:", rest, node.place)
            case Loop():
                first = f"for {node.target} in {node.text}" if node.text else "while True"
                suite(header(first), node.body, node.place)
            case Def():
                names = _names_for(node.body, hints, outer, node.text)
                targets = (n.target for n, _ in walk(node.body) if isinstance(n, Line))
                shared = ", ".join(sorted(node.changes.intersection(targets) & outer.keys()))
                declared: list[Node] = [Line(node.place, node.origins, f"global {shared}")]
                suite(header(node.text), declared * bool(shared) + node.body, node.place)
