"""Follows statements. Where a test cannot be decided, both sides are followed and then merged."""

import ast
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lrviz.formats.script import naming
from lrviz.formats.script.arithmetic import apply, negated, substituted
from lrviz.formats.script.assignments import Assignments
from lrviz.formats.script.expressions import DEAD, MOST_UNROLLED, items_of
from lrviz.formats.script.loops import repeat
from lrviz.formats.script.residual import nodes_in
from lrviz.formats.script.values import (
    Class,
    Closure,
    Condition,
    Loop,
    Names,
    Ref,
    Scope,
    Sym,
    Thing,
    Unknown,
    depending_on,
)
from lrviz.model.limits import MAX_STEPS

_MOST_CYCLES = 64  # of a while whose test depends on the step
_MOST_UNROLLING = 30_000  # expressions in one loop that is written out


@dataclass(frozen=True)
class _Next:
    """Where a loop's next iteration starts. One that is followed only once has none."""

    node: ast.For | ast.While
    items: list[Any] | None = None
    position: int = 0
    is_once: bool = False


_Pending = list[ast.stmt | _Next]
_Body = Sequence[ast.stmt | _Next]


def _can_leave(node: ast.AST, kinds: Any = ast.Return | ast.Break | ast.Continue) -> bool:
    if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr):
        return False
    inner = ast.Return if isinstance(node, ast.For | ast.While) else kinds
    return isinstance(node, kinds) or any(_can_leave(n, inner) for n in ast.iter_child_nodes(node))


def _ends_with(body: _Body, kinds: Any) -> bool:
    return bool(body) and isinstance(body[-1], kinds)


def _is_in_loop(pending: _Pending) -> bool:
    """In one that is followed only once."""
    return any(isinstance(each, _Next) and each.is_once for each in pending)


def _has_run_out(test: Any, cycles: int) -> bool:
    """Cycles that grow pass the longest run after a few."""
    last_step = {node: MAX_STEPS for node in nodes_in(test) if node.op == "index"}
    return cycles >= _MOST_CYCLES or (cycles > 8 and substituted(test, last_step) is False)


class Statements(Assignments):
    def run(self, body: _Body, scope: Scope, rest: _Body = ()) -> Any:
        """Follows `body` and then `rest`, which is in reverse. Gives what they return."""
        pending: _Pending = [*rest, *reversed(body)]
        self.budget.spend(len(pending) // 20)
        while pending:
            self.budget.spend()
            match node := pending.pop():
                case ast.Return(value=value):
                    result = self.evaluate(value, scope)
                    return DEAD if self._stops(pending, node) else result
                case ast.Break() | ast.Continue():
                    while pending and not isinstance(pending[-1], _Next):
                        pending.pop()
                    if isinstance(node, ast.Break) and self._stops(pending[-1:], node):
                        return DEAD
                    del pending[len(pending) - isinstance(node, ast.Break) :]
                case ast.If():
                    condition = self.condition(node.test, scope)
                    if isinstance(condition.test, bool):
                        pending += reversed(node.body if condition.test else node.orelse)
                    elif _can_leave(node) or self._raises(node, condition.test):
                        return self._fork(node.body, node.orelse, condition, scope, pending)
                    else:
                        self._fork(node.body, node.orelse, condition, scope, [])
                case _Next(node=ast.While() as loop, is_once=False, position=position):
                    condition = self.condition(loop.test, scope)
                    again: _Pending = [*loop.body, _Next(loop, None, position + 1)]
                    if condition.test is False:
                        pending += reversed(loop.orelse)
                    elif condition.test is True and position < MOST_UNROLLED:
                        pending += reversed(again)
                    elif condition.test is True:
                        self._loop(loop, scope, may_unroll=False)
                    elif _has_run_out(condition.test, position):
                        return math.nan  # which is no rate
                    else:
                        ended = replace(condition, test=negated(condition.test))
                        return self._fork(loop.orelse, again, ended, scope, pending)
                case _Next(node=ast.For() as loop, items=list(items), position=position):
                    if position == len(items):
                        pending += reversed(loop.orelse)
                    else:
                        self.assign(loop.target, items[position], scope)
                        pending += [_Next(loop, items, position + 1), *reversed(loop.body)]
                case ast.For() | ast.While():
                    if start := self._loop(node, scope):
                        pending.append(start)
                    elif _can_leave(node, ast.Return):
                        self.run([], scope, pending)
                        return Unknown(why=f"the loop on line {node.lineno}", varies=True)
                case ast.stmt():
                    pending += reversed(self._simple(node, scope))
        return None

    def _stops(self, pending: _Pending, node: ast.stmt) -> bool:
        if is_stop := _is_in_loop(pending):
            self.record("stop", None, node.lineno)
        return is_stop

    def _raises(self, node: ast.If, test: Any) -> bool:
        sides = (node.body, node.orelse)
        return isinstance(test, Sym) and any(_ends_with(side, ast.Raise) for side in sides)

    def _fork(
        self, then: _Body, otherwise: _Body, condition: Condition, scope: Scope, rest: _Pending
    ) -> Any:
        def side(body: _Body) -> Any:
            if not _ends_with(body, ast.Raise):
                return self.run(body, scope, rest)
            gives_rate = isinstance(condition.test, Sym) and self.frames and not _is_in_loop(rest)
            return math.nan if gives_rate else DEAD

        leaving = ast.Return | ast.Break | ast.Raise
        exits = _ends_with(then, leaving), _ends_with(otherwise, leaving)
        return self.either(condition, lambda: side(then), lambda: side(otherwise), exits)

    def _loop(
        self, node: ast.For | ast.While, scope: Scope, may_unroll: bool = True
    ) -> _Next | None:
        """The start of a loop to write out. A training loop is followed here, once."""
        items, body = None, node.body
        if isinstance(node, ast.While):
            loop = Loop(self.text(node.test))
            is_over = ast.copy_location(ast.UnaryOp(ast.Not(), node.test), node)
            leaving = ast.If(is_over, [ast.copy_location(ast.Break(), node)], [])
            body, is_short = [leaving, *body], may_unroll
        else:
            source = self.evaluate(node.iter, scope)
            items = items_of(source)
            is_counted = isinstance(source, range) or "range(" in self.text(node.iter)
            if items is not None and not (is_counted and items):
                return _Next(node, items)
            header = f"{self.text(node.target)} in {self.text(node.iter)}"
            is_over_data = not is_counted and self.text(node.target) != "epoch"
            loop = Loop(header, self.size_of(source, node.lineno), is_over_data)
            is_short = items is not None

        def iteration() -> None:
            if isinstance(node, ast.For):
                self.assign(node.target, self.element_of(source, loop.index), scope)
            self.run(body, scope, [_Next(node, is_once=True)])

        if is_short:
            first_event, left = len(self.events), self.budget.left
            with self.within(self.loops, loop):
                self.memory.trial(iteration)
            trains = any(e.kind not in ("built", "part", "stop") for e in self.events[first_event:])
            del self.events[first_event:]
            if isinstance(node, ast.While):
                test = self.condition(node.test, scope).test
                trains |= isinstance(test, Unknown) or isinstance(node.test, ast.Constant)
                trains |= test is True and not self.frames
            if not trains and (left - self.budget.left) * len(items or ()) < _MOST_UNROLLING:
                return _Next(node, items)
        repeat(self, loop, iteration)
        return None

    def size_of(self, source: Any, line: int) -> Any:
        if isinstance(source, range):
            return max(0, -((source.start - source.stop) // source.step))
        if isinstance(source, Thing) and source.kind == "enumerate":
            return self.size_of(source.attributes["source"], line)
        if isinstance(source, Thing) and source.kind == "range":
            return source.attributes["count"]
        if isinstance(source, list | tuple | dict | str):
            return len(source)
        if isinstance(source, Thing) and source.kind == "loader":
            return source.attributes["length"](source.name or "the loader", line)
        name = getattr(source, "name", "")
        return self.length_of(name, line) if name else depending_on(source)

    def element_of(self, source: Any, index: Sym) -> Any:
        if isinstance(source, range):
            return apply("+", apply("*", index, source.step), source.start)
        if isinstance(source, Thing) and source.kind == "range":
            start, stride = source.attributes["start"], source.attributes["step"]
            return apply("+", apply("*", index, stride), start)
        if isinstance(source, Thing) and source.kind == "enumerate":
            number = apply("+", index, source.attributes["start"])
            return number, self.element_of(source.attributes["source"], index)
        return Unknown(why="the items of a loop", varies=True)

    def _simple(self, node: ast.stmt, scope: Scope) -> list[ast.stmt]:
        """Follows a statement that does not branch, or gives those that it holds."""
        match node:
            case ast.Expr(value=value):
                self.evaluate(value, scope)
            case ast.Assign(targets=targets, value=value):
                self.assignment(targets, value, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.assignment([target], value, scope)
            case ast.AugAssign(target=target, op=op, value=value):
                sides = self.evaluate(target, scope), self.evaluate(value, scope)
                self.assign(target, self.operate(op, *sides), scope)
                if type(sides[0]) in (list, dict):  # Python changes it under its other names too
                    self.memory.spoil(sides[0], Unknown(why=f"the change on line {node.lineno}"))
            case ast.FunctionDef(name=name):
                self.bind(name, self.closure(node, scope), scope)
            case ast.ClassDef(name=name):
                self.bind(name, naming.own_class(node) or self._class(node, scope), scope)
            case ast.Import() | ast.ImportFrom():
                for name, origin in naming.imports(node):
                    is_known = origin.partition(".")[0] in naming.PACKAGES
                    self.imported |= {} if is_known else {name: origin}
                    value = self.named(origin) if is_known else self.unknown(name, node.lineno)
                    self.bind(name, value, scope)
            case ast.Global(names=names) | ast.Nonlocal(names=names):
                scope.shared.update(names)
            case ast.With(items=items, body=body):
                for item in items:
                    value = self.evaluate(item.context_expr, scope)
                    if item.optional_vars:
                        self.assign(item.optional_vars, value, scope)
                return body
            case ast.Try(body=body, orelse=orelse, finalbody=finalbody):
                return [*body, *orelse, *finalbody]
            case ast.Match():
                return _as_ifs(node)
        return []

    def named(self, dotted: str) -> Any:
        package, last = dotted.partition(".")[0], dotted.rpartition(".")[2]
        is_number_of_library = package in naming.NUMERIC and last in naming.NUMBERS
        return naming.NUMBERS[last] if is_number_of_library else Ref(dotted)

    def _class(self, node: ast.ClassDef, scope: Scope) -> Class:
        inner = Scope(self.memory.new(Names()), scope)
        self.run(node.body, inner)
        made = Class(node, [self.evaluate(base, scope) for base in node.bases], inner.names)
        for member in inner.names.values():
            if isinstance(member, Closure) and member.scope is inner:
                member.owner, member.scope = made, scope
        return made


def _as_ifs(node: ast.Match) -> list[ast.stmt]:
    chain: list[ast.stmt] = []
    for case in reversed(node.cases):
        pattern = case.pattern
        options = pattern.patterns if isinstance(pattern, ast.MatchOr) else [pattern]
        values = [each.value for each in options if isinstance(each, ast.MatchValue)]
        test: ast.expr = ast.Constant(...)  # cannot be decided
        if isinstance(pattern, ast.MatchAs) and not pattern.pattern and not pattern.name:
            test = ast.Constant(True)
        elif len(values) == len(options):
            test = ast.Compare(node.subject, [ast.In()], [ast.List(values, ast.Load())])
        test = ast.BoolOp(ast.And(), [test, case.guard]) if case.guard else test
        chain = [
            ast.fix_missing_locations(ast.copy_location(ast.If(test, case.body, chain), pattern))
        ]
    return chain
