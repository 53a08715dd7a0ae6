"""Writes what is left of a user's function, once its constants are filled in, as a plain `def`."""

import ast
import keyword
import math
from collections import Counter
from typing import Any

from lrviz.formats.script.values import Scheduler, Sym
from lrviz.model.errors import InputError
from lrviz.model.functions import MAX_FUNCTION_LENGTH, RESERVED, is_inner_schedule

_INFIX = {"+", "-", "*", "/", "//", "%", "**", "<", "<=", ">", ">=", "==", "!=", "and", "or"}
_LONGEST_EXPRESSION = 110


def nodes_in(result: Any) -> Counter[Sym]:
    """Each with the number of its uses."""
    uses: Counter[Sym] = Counter()
    pending = [result]
    while pending:
        if isinstance(node := pending.pop(), Sym):
            uses[node] += 1
            pending += reversed(node.args) if uses[node] == 1 else ()
    return uses


def function_source(
    name: str, parameters: dict[Sym, str], result: Any
) -> tuple[str, list[Scheduler]]:
    """The source, and the real schedules that it calls as schedule_1, schedule_2 and so on."""
    writer = _Writer(nodes_in(result))
    writer.finish("return ", result, dict(parameters), 1)
    names = [*parameters.values(), *(f"schedule_{n + 1}" for n in range(len(writer.inner)))]
    return "\n".join([f"def {name}({', '.join(names)}):", *writer.lines]), writer.inner


class _Writer:
    """A value is only given a line of its own where the original would have computed it too."""

    def __init__(self, uses: Counter[Sym]) -> None:
        self.uses = uses
        self.lines: list[str] = []
        self.inner: list[Scheduler] = []
        self.size = 0

    def add(self, depth: int, line: str) -> None:
        self.lines.append("    " * depth + line)
        self.spend(len(self.lines[-1]))

    def spend(self, size: int) -> None:
        self.size += size
        if self.size > 4 * MAX_FUNCTION_LENGTH:
            raise InputError("Written out, the function is too long to be traced.")

    def finish(self, lead: str, node: Any, known: dict[Sym, str], depth: int) -> None:
        """The statements that return the value or assign it."""
        word = "if"
        while isinstance(node, Sym) and node.op == "if" and node not in known:
            test, then, node = node.args
            written = self.code(test, known, depth, is_certain=word == "if")
            self.add(depth, f"{word} {_tidied(written)}:")
            self.finish(lead, then, dict(known), depth + 1)
            word = "if" if lead == "return " else "elif"
            if word == "elif" and isinstance(node, Sym) and self.needs_lines(node.args[:1], known):
                break
        if word == "elif":
            self.add(depth, "else:")
            self.finish(lead, node, dict(known), depth + 1)
        else:
            self.add(depth, lead + _tidied(self.expression(node, known, depth, True)))

    def needs_lines(self, nodes: tuple[Any, ...], known: dict[Sym, str]) -> bool:
        parts = (part for node in nodes for part in nodes_in(node))
        return any(part.name and part not in known for part in parts)

    def code(self, node: Any, known: dict[Sym, str], depth: int, is_certain: bool) -> str:
        if not isinstance(node, Sym) or node in known or not is_certain:
            return self.expression(node, known, depth, is_certain)
        is_shared = self.uses[node] > 1 and any(isinstance(a, Sym) and a.args for a in node.args)
        if node.op == "if" and (node.name or is_shared):
            name = self.free_name(node, known)
            self.finish(f"{name} = ", node, _reserving(known, name), depth)
        else:
            text = self.expression(node, known, depth, True)
            if not ((node.name and node.args) or is_shared or len(text) > _LONGEST_EXPRESSION):
                return text
            self.add(depth, f"{(name := self.free_name(node, known))} = {_tidied(text)}")
        known[node] = name
        return name

    def expression(self, node: Any, known: dict[Sym, str], depth: int, is_certain: bool) -> str:
        self.spend(1)
        if not isinstance(node, Sym):
            return _literal(node)
        if node in known:
            return known[node]
        if node.op == "call":
            if node.args[0] not in self.inner:
                self.inner.append(node.args[0])
            step = self.code(node.args[1], known, depth, is_certain)
            return f"schedule_{self.inner.index(node.args[0]) + 1}({step})"
        is_lazy = node.op in ("if", "and", "or")
        parts = [
            self.code(arg, known, depth, is_certain and not (is_lazy and index))
            for index, arg in enumerate(node.args)
        ]
        if node.op == "if":
            return f"({parts[1]} if {parts[0]} else {parts[2]})"
        if node.op in _INFIX:
            return f"({parts[0]} {node.op} {parts[1]})"
        if node.op in ("not", "neg"):
            return f"({'not ' if node.op == 'not' else '-'}{parts[0]})"
        if not node.args:
            raise InputError(
                f"The rate depends on {node.name or 'a loop'}, which changes during the run "
                "in a way that lrviz cannot follow."
            )
        return f"{node.op}({', '.join(parts)})"

    def free_name(self, node: Sym, known: dict[Sym, str]) -> str:
        stem = node.name.strip("_")
        is_usable = (
            stem.isidentifier() and not keyword.iskeyword(stem) and not is_inner_schedule(stem)
        )
        stem = stem if is_usable and stem not in (*RESERVED, "keras", "jnp") else "value"
        taken = set(known.values())
        names = (f"{stem}_{n}" if n > 1 else stem for n in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)


def _reserving(known: dict[Sym, str], name: str) -> dict[Sym, str]:
    return known | {Sym("reserved"): name}


def _literal(value: Any) -> str:
    if not isinstance(value, int | float):
        kind = "nothing" if value is None else "something other than a number"
        raise InputError(f"At some steps the function gives {kind}.")
    if isinstance(value, float) and not math.isfinite(value):
        return "math.nan" if math.isnan(value) else f"({'-' * (value < 0)}math.inf)"
    return "math.pi" if value == math.pi else f"({value!r})"


def _tidied(code: str) -> str:
    """Without the parentheses that are not needed."""
    return ast.unparse(ast.parse(code))
