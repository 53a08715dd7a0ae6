"""Follows assignments: to names, attributes and items, among them an optimizer's rate."""

import ast
from dataclasses import replace
from typing import Any

from lrviz.formats.script.expressions import Expressions, is_key, items_of
from lrviz.formats.script.values import (
    Class,
    Scheduler,
    Scope,
    Sym,
    Thing,
    Unknown,
    depending_on,
    is_number,
    is_optimizer,
)


class Assignments(Expressions):
    def assignment(self, targets: list[ast.expr], node: ast.expr, scope: Scope) -> None:
        value = self.evaluate(node, scope)
        for target in targets:
            if isinstance(target, ast.Name) and isinstance(node, ast.Constant) and not self.loops:
                value = self.setting(target.id, value)
            self.assign(target, self._through_wrapper(target, value, node, scope), scope)

    def _through_wrapper(self, target: ast.expr, value: Any, node: ast.expr, scope: Scope) -> Any:
        """After `optimizer = wrap(optimizer)` it is the same one, as far as its rate goes."""
        if not (isinstance(value, Unknown) and isinstance(node, ast.Call)):
            return value
        if isinstance(target, ast.Tuple):
            return tuple(
                self._through_wrapper(each, _part(value), node, scope) for each in target.elts
            )
        passed = [self.text(each) for each in (*node.args, *(k.value for k in node.keywords))]
        held = self.evaluate(target, scope) if self.text(target) in passed else None
        return held if is_optimizer(held) or isinstance(held, Scheduler) else value

    def bind(self, name: str, value: Any, scope: Scope) -> None:
        if name in scope.shared:
            scope = (scope.parent and scope.parent.holder(name)) or self.module
        self.memory.store(scope.names, name, value)

    def assign(self, target: ast.expr, value: Any, scope: Scope) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            items = items_of(value)
            if items is None or len(items) != len(target.elts):
                items = [_part(value)] * len(target.elts)
            for each, item in zip(target.elts, items, strict=True):
                self.assign(each, item, scope)
            return
        value = self._named_after(target, value)
        match target:
            case ast.Name(id=name):
                self.bind(name, value, scope)
            case ast.Starred(value=inner):
                self.assign(inner, value, scope)
            case ast.Attribute(value=owner, attr=key):
                self.put(self.evaluate(owner, scope), key, value, target.lineno, self.text(target))
            case ast.Subscript(value=owner, slice=key):
                self.put(
                    self.evaluate(owner, scope),
                    self.evaluate(key, scope),
                    value,
                    target.lineno,
                    self.text(target),
                )

    def _named_after(self, target: ast.expr, value: Any) -> Any:
        if isinstance(value, Sym) and value.args and not value.name:
            value.name = getattr(target, "id", None) or getattr(target, "attr", "")
        elif isinstance(value, Thing) and not value.name:
            value.name = self.text(target)
        elif isinstance(value, Unknown) and not value.varies:
            answer = self.unknown(self.text(target), target.lineno)
            is_settled = not isinstance(answer, Unknown)
            return answer if is_settled or value.is_opaque or not value.needs else value
        return value

    def put(self, owner: Any, key: Any, value: Any, line: int, text: str) -> None:
        if isinstance(owner, Scheduler) and not owner.of_class:
            self.report.ignored.append(f"Line {line} changes {text} after it is built.")
        elif isinstance(owner, Thing) and owner.kind == "settings" and not is_key(key):
            self.report.ignored.append(f"Line {line} may replace any of the settings.")
        if key in ("lr", "learning_rate") and is_optimizer(owner):
            owner, key = owner.attributes["param_groups"][0], "lr"
        if isinstance(owner, Thing | Class):
            owner = owner.attributes if isinstance(owner, Thing) else owner.names
        if isinstance(owner, Unknown) and owner.name and not owner.varies and isinstance(key, str):
            self.memory.store(self.filled_in, f"{owner.name}.{key}", value)
        if isinstance(owner, dict) and is_key(key):
            self.memory.store(owner, key, value)
        elif isinstance(owner, list) and type(key) is int and -len(owner) <= key < len(owner):
            if self.memory.is_older_than_trial(owner):
                self.memory.spoil(owner, Unknown(why=text))
            else:
                owner[key] = value
        elif isinstance(owner, list | dict):
            self.memory.spoil(owner, depending_on(key))
        for optimizer in self.optimizers[-20:] if key == "lr" else ():
            if any(owner is group for group in optimizer.attributes["param_groups"]):
                self.record("set", optimizer, line, self.rates_now())
        if key in ("lr", "learning_rate") and "optimizer" in getattr(owner, "name", ""):
            self.record("set", None, line, {})


def _part(value: Any) -> Unknown:
    """One of the values that are unpacked from it."""
    return replace(depending_on(value), is_opaque=not is_number(value))
