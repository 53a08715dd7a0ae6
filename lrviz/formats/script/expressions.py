"""The value of an expression: known, unknown, or dependent on the step."""

import ast
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

from lrviz.formats.context import ABSENT
from lrviz.formats.script import naming
from lrviz.formats.script.arithmetic import apply, item_at, negated
from lrviz.formats.script.context import Context
from lrviz.formats.script.memory import merged
from lrviz.formats.script.values import (
    SPREAD,
    Closure,
    Condition,
    Invocation,
    Names,
    Ref,
    Scope,
    Sym,
    Thing,
    Unknown,
    depending_on,
    unknowns_in,
)

MOST_UNROLLED = 300
_LARGEST = 5000
DEAD: Any = object()  # the outcome of a branch after which nothing goes on

OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.BitAnd: "and", ast.BitOr: "or"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}


def truth(value: Any) -> Any:
    if isinstance(value, Ref):
        return Unknown(why=value.name)
    return value if isinstance(value, Sym | Unknown) else bool(value)


def items_of(value: Any) -> list[Any] | None:
    """What a loop over it gets, if that is known and not too much."""
    if not isinstance(value, list | tuple | dict | range | str) or _length(value) > MOST_UNROLLED:
        return None
    return list(value)


def _length(value: Any) -> float:
    try:
        return len(value)
    except OverflowError:
        return math.inf


def _size(container: Any) -> int:
    """With all that is nested in it, as often as it is there, up to the largest."""
    pending, size = [container], 0
    while pending and size < _LARGEST:
        items = pending.pop()
        size += len(items) + 1
        items = items.values() if isinstance(items, dict) else items
        pending += (item for item in items if isinstance(item, list | tuple | dict))
    return size


def is_key(value: Any) -> bool:
    if isinstance(value, tuple):
        return len(value) < 9 and all(not isinstance(v, tuple) and is_key(v) for v in value)
    return value is None or isinstance(value, int | float | str)


class Expressions(Context):
    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        raise NotImplementedError

    def text(self, node: ast.AST) -> str:
        if node not in self.texts:
            self.texts[node] = ast.unparse(node)[:200]
        return self.texts[node]

    def evaluate(self, node: ast.expr | None, scope: Scope) -> Any:
        self.budget.spend()
        value = None if node is None else self._value(node, scope)
        if isinstance(value, list | tuple | dict):
            self.budget.spend((size := _size(value)) // 20)
            value = self.memory.spoiled.get(id(self.memory.new(value)), value)
            value = value if size < _LARGEST else Unknown(why="a list that is too large")
        is_reference = isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        if node and is_reference and isinstance(value, Unknown) and not value.name:
            return replace(value, name=self.text(node))
        return value

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Constant(value=int() | float() | str() | None as constant):
                return constant
            case ast.Name(id=name):
                holder = scope.holder(name)
                return holder.names[name] if holder else self._undefined(name, node.lineno)
            case ast.Attribute(value=owner, attr=name):
                return self.attribute(self._owner(owner, scope), name, node.lineno)
            case ast.Subscript(value=owner, slice=key):
                return self.item(self.evaluate(owner, scope), self.evaluate(key, scope), node)
            case ast.Slice(lower=lower, upper=upper, step=stride):
                ends = [self.evaluate(each, scope) for each in (lower, upper, stride)]
                is_known = all(end is None or type(end) is int for end in ends)
                return slice(*ends) if is_known else depending_on(*ends)
            case ast.BinOp(left=left, op=op, right=right):
                return self.operate(op, self.evaluate(left, scope), self.evaluate(right, scope))
            case ast.UnaryOp(op=op, operand=operand):
                value = self.evaluate(operand, scope)
                if isinstance(op, ast.Not | ast.Invert):
                    return negated(truth(value))
                return apply("neg", value) if isinstance(op, ast.USub) else value
            case ast.BoolOp(op=op, values=[first, *others]):
                word, value = type(op).__name__.lower(), self.evaluate(first, scope)
                for other in others:
                    if truth(value) is (word == "or"):
                        break
                    value = apply(word, value, self.evaluate(other, scope))
                return value
            case ast.Compare(left=left, ops=ops, comparators=others):
                sides = [self.evaluate(side, scope) for side in (left, *others)]
                tests = map(self._compare, ops, sides, sides[1:])
                return reduce(lambda a, b: apply("and", a, b), tests)
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return self.either(
                    self.condition(test, scope),
                    lambda: self.evaluate(then, scope),
                    lambda: self.evaluate(otherwise, scope),
                )
            case ast.List(elts=items) | ast.Set(elts=items) | ast.Tuple(elts=items):
                values = self._spread(items, scope)
                is_tuple = isinstance(node, ast.Tuple) and isinstance(values, list)
                return tuple(values) if is_tuple else values
            case ast.Dict(keys=keys, values=items):
                keyed = (ABSENT if key is None else self.evaluate(key, scope) for key in keys)
                return _mapping(
                    list(zip(keyed, (self.evaluate(v, scope) for v in items), strict=True))
                )
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp() | ast.DictComp():
                return self._comprehension(node, scope)
            case ast.Lambda():
                return self.closure(node, scope)
            case ast.NamedExpr(target=target, value=inner):
                self.assign(target, value := self.evaluate(inner, scope), scope)
                return value
            case ast.Call():
                return self._call(node, scope)
        return Unknown(why=f"{self.text(node)[:60]} on line {node.lineno}", is_opaque=True)

    def _undefined(self, name: str, line: int) -> Any:
        if name in naming.CONSTANTS:
            return naming.CONSTANTS[name]
        return Ref(name) if naming.is_known(name) else self.unknown(name, line)

    def _owner(self, node: ast.expr, scope: Scope) -> Any:
        """A fragment may have lost its imports."""
        if isinstance(node, ast.Name) and node.id in naming.MODULES and not scope.holder(node.id):
            return Ref(naming.MODULES[node.id])
        return self.evaluate(node, scope)

    def operate(self, op: ast.operator, left: Any, right: Any) -> Any:
        if isinstance(op, ast.BitOr) and isinstance(left, dict) and isinstance(right, dict):
            return left | right
        is_flag = [isinstance(side, bool | Sym | Unknown) for side in (left, right)]
        if type(op) not in OPERATORS or (OPERATORS[type(op)].isalpha() and not all(is_flag)):
            cause = depending_on(left, right)
            return replace(cause, why=cause.why or f"the operator {type(op).__name__}")
        return apply(OPERATORS[type(op)], left, right)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Any:
        if isinstance(op, ast.In | ast.NotIn):
            found = self._contains(right, left)
            return found if isinstance(op, ast.In) else negated(found)
        if isinstance(op, ast.Is | ast.IsNot):
            if isinstance(left, Unknown) or isinstance(right, Unknown):
                return depending_on(left, right)
            return (left is right) == isinstance(op, ast.Is)
        self.note_comparison(left, [right])
        if any(isinstance(side, list | tuple | dict) for side in (left, right)):
            is_flat = all(is_key(v) for side in (left, right) for v in items_of(side) or ())
            if not is_flat or any(isinstance(side, dict) and side for side in (left, right)):
                return depending_on(left, right)
        return apply(OPERATORS[type(op)], left, right)

    def _contains(self, container: Any, value: Any) -> Any:
        if isinstance(container, str) and isinstance(value, str):
            return value in container
        if isinstance(container, Thing) and container.kind == "settings":
            container = container.attributes
        if (items := items_of(container)) is None or isinstance(value, list | tuple | dict):
            return depending_on(container, value)
        self.note_comparison(value, items)
        return reduce(lambda a, b: apply("or", a, b), (apply("==", value, x) for x in items), False)

    def item(self, owner: Any, key: Any, node: ast.Subscript) -> Any:
        if isinstance(owner, Thing) and isinstance(key, str):
            return self.attribute(owner, key, node.lineno)
        if isinstance(owner, Ref) and owner.name == "os.environ" and isinstance(key, str):
            return self.unknown(key, node.lineno)
        if isinstance(owner, Unknown) and owner.name and not owner.varies and is_key(key):
            if f"{owner.name}.{key}" in self.filled_in:
                return self.filled_in[f"{owner.name}.{key}"]
            spelt = f'"{key}"' if isinstance(key, str) else key
            return self.unknown(f"{owner.name}[{spelt}]", node.lineno)
        if isinstance(owner, list | tuple) and isinstance(key, Sym) and items_of(owner):
            return item_at(owner, key)
        if isinstance(owner, dict):
            self.note_comparison(key, list(owner))
        if isinstance(owner, list | tuple | dict | str | range) and (
            is_key(key) or isinstance(key, slice)
        ):
            try:
                return owner[key]
            except (LookupError, TypeError, ValueError, OverflowError):
                return self.unknown(self.text(node), node.lineno)
        cause = depending_on(key if isinstance(key, Unknown | Sym) else owner)
        return cause if cause.needs else replace(cause, why=cause.why or self.text(node))

    def condition(self, node: ast.expr, scope: Scope) -> Condition:
        test, period = truth(self.evaluate(node, scope)), None
        if isinstance(test, bool):
            return Condition(test, "")
        if "%" in self.text(node):
            rests = (
                n for n in ast.walk(node) if isinstance(n, ast.BinOp) and type(n.op) is ast.Mod
            )
            period = next((self.evaluate(n.right, scope) for n in rests), None)
        return Condition(test, self.text(node), period)

    def either(
        self,
        condition: Condition,
        then: Callable[[], Any],
        otherwise: Callable[[], Any],
        exits: tuple[bool, bool] = (False, False),
    ) -> Any:
        """Follows one side, or both. `exits` says which of them leave their loop."""
        test = condition.test
        if isinstance(test, bool):
            return then() if test else otherwise()
        with self.within(self.conditions, replace(condition, is_exit=exits[1])):
            first, first_changes = self.memory.trial(then)
        with self.within(self.conditions, replace(condition, test=negated(test), is_exit=exits[0])):
            second, second_changes = self.memory.trial(otherwise)
        if first is DEAD or second is DEAD:
            self.memory.keep(second_changes if first is DEAD else first_changes)
            return second if first is DEAD else first
        self.memory.merge(test, first_changes, second_changes)
        return merged(test, first, second)

    def _spread(self, nodes: list[ast.expr], scope: Scope) -> Any:
        values: list[Any] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node, scope))
            elif (items := items_of(spread := self.evaluate(node.value, scope))) is None:
                return depending_on(spread)
            else:
                values += items
        return values

    def _comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp, outer: Scope
    ) -> Any:
        scope, doubts = Scope(self.memory.new(Names()), outer), []
        is_dict = isinstance(node, ast.DictComp)
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]

        def rows(depth: int, kept: Any) -> Iterator[tuple[Any, list[Any]]]:
            if depth == len(node.generators):
                yield kept, [self.evaluate(part, scope) for part in parts]
                return
            clause = node.generators[depth]
            if (items := items_of(source := self.evaluate(clause.iter, scope))) is None:
                cause = depending_on(source)
                doubts.append(cause if cause.needs else replace(cause, why=self.text(clause.iter)))
            for item in items or ():
                self.assign(clause.target, item, scope)
                tests = (truth(self.evaluate(test, scope)) for test in clause.ifs)
                if (holds := reduce(lambda a, b: apply("and", a, b), tests, kept)) is not False:
                    yield from rows(depth + 1, holds)

        found = list(rows(0, True))
        if doubts or any(isinstance(kept, Unknown) for kept, _ in found):
            return replace(depending_on(*doubts, *(kept for kept, _ in found)), is_opaque=True)
        if any(kept is not True for kept, _ in found):
            return Thing("filtered", {"rows": [(kept, row[0]) for kept, row in found]})
        return _mapping([(k, v) for _, (k, v) in found]) if is_dict else [r[0] for _, r in found]

    def closure(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Closure:
        args = node.args
        positional = reversed([*args.posonlyargs, *args.args])
        pairs = [
            *zip(positional, reversed(args.defaults), strict=False),
            *zip(args.kwonlyargs, args.kw_defaults, strict=True),
        ]
        return Closure(node, scope, {a.arg: self.evaluate(v, scope) for a, v in pairs if v})

    def _call(self, node: ast.Call, scope: Scope) -> Any:
        self.reached.add(node)
        function = node.func
        if isinstance(function, ast.Attribute):
            head = self._owner(function.value, scope)
        else:
            head = self.evaluate(function, scope)
        args = self._spread(node.args, scope)
        keywords = [
            (each.arg or ABSENT, self.evaluate(each.value, scope)) for each in node.keywords
        ]
        kwargs = {str(key): value for key, value in _entries(keywords).items()}
        if isinstance(args, Unknown):
            args, kwargs[SPREAD] = [], args
        call = Invocation(self.text(function)[-80:], args, kwargs, node.lineno, self.text(node))
        if isinstance(function, ast.Attribute):
            call.text = call.text.removesuffix(call.last_name) + function.attr
            return self.call_method(head, call)
        return self.call(head, call)


def _entries(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """A key of ABSENT stands for `**value`. What cannot be known ends up under SPREAD."""
    entries: dict[Any, Any] = {}
    for key, value in pairs:
        if key is ABSENT and isinstance(value, Thing) and value.kind == "settings":
            value = value.attributes
        if key is ABSENT and isinstance(value, dict):
            entries |= value
        elif is_key(key):
            entries[key] = value
        else:
            entries[SPREAD] = depending_on(value if key is ABSENT else key)
    return entries


def _mapping(pairs: list[tuple[Any, Any]]) -> Any:
    entries = _entries(pairs)
    return entries if SPREAD not in entries else depending_on(*unknowns_in(entries[SPREAD]))
