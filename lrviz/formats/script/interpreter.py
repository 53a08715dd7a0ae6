"""Follows calls and attributes: into the script's own functions and classes, or to a library's."""

import ast
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from lrviz.formats.context import ABSENT
from lrviz.formats.script import frameworks, library, naming, trainers, training
from lrviz.formats.script.expressions import DEAD
from lrviz.formats.script.statements import Statements
from lrviz.formats.script.values import (
    SPREAD,
    Class,
    Closure,
    Invocation,
    Names,
    Partial,
    Ref,
    Scheduler,
    Scope,
    Sym,
    Thing,
    Unknown,
    depending_on,
    is_number,
)

_DEEPEST_CALL = 24
_RELEVANT_CALL, _OTHER_CALL = 120_000, 4_000  # of the budget
_RELEVANT = re.compile(r"(?i)sched|optim|lr\b|learning_rate|epoch|steps?\b|iters|train|main")
_OWNER = "<owner>"  # the variable in which a method keeps its class and its instance


def _is_decorated(node: ast.AST, word: str) -> bool:
    return any(word in ast.unparse(each) for each in getattr(node, "decorator_list", ()))


@lru_cache(maxsize=512)
def _survey(node: ast.AST) -> tuple[bool, bool]:
    """Whether it is a generator, and whether any name in it may bear on the rate."""
    inner = list(ast.walk(node))
    names = {getattr(each, "id", None) or getattr(each, "attr", "") for each in inner}
    yields = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in inner)
    return yields, any(map(_RELEVANT.search, names))


class Interpreter(Statements):
    def call(self, callee: Any, call: Invocation) -> Any:
        match callee:
            case Closure():
                return self._function(callee, call)
            case Partial(function=function, args=args, kwargs=kwargs):
                return self.call(
                    function, call.with_args(*args, *call.args, **kwargs | call.kwargs)
                )
            case Class():
                return self.instance(callee, call)
            case Ref(name=name):
                for handle in (frameworks.call, training.call, library.call):
                    if (result := handle(self, name, call)) is not ABSENT:
                        return result
            case Thing():
                self.called.append(callee)
                if (method := self.member(callee, "__call__")) is not ABSENT:
                    return self.call(method, call)
                if isinstance(callee, Scheduler) and len(call.values) == 1:
                    step = call.values[0]
                    is_step = is_number(step) or isinstance(step, Sym)
                    return Sym("call", (callee, step)) if is_step else depending_on(step)
            case Unknown(name=name):
                # A class of the same name from another package need not do the same.
                last, is_imported = call.last_name, name.partition(".")[0] in self.imported
                is_aws = naming.constructor(last) == naming.AWS
                if is_aws or (not is_imported and frameworks.builds(last)):
                    return self.call(Ref(last), call)
        return frameworks.call_unknown(self, callee, call)

    def call_method(self, owner: Any, call: Invocation) -> Any:
        name = call.last_name
        if isinstance(owner, Thing) and owner.kind == "super":
            instance, after = owner.attributes["instance"], owner.attributes["after"]
            if (method := self.member(instance, name, after)) is not ABSENT:
                return self.call(method, call)
            return frameworks.call_base(self, instance, call)
        if isinstance(owner, Thing) and (method := self.member(owner, name)) is not ABSENT:
            if name == "step" and isinstance(owner, Scheduler):
                return training.call_method(self, owner, call)
            return self.call(method, call)
        if isinstance(owner, Ref) and name == "__init__" and call.args:
            return frameworks.call_base(
                self, call.args[0], call.with_args(*call.args[1:], **call.kwargs)
            )
        for handle in (training.call_method, library.call_method):
            if (result := handle(self, owner, call)) is not ABSENT:
                return result
        return self.call(self.attribute(owner, name, call.line), call)

    def member(self, thing: Thing, name: str, after: Class | None = None) -> Any:
        """What its class has under that name, bound to it, or ABSENT."""
        lineage = thing.of_class.lineage() if thing.of_class else []
        for each in lineage[lineage.index(after) + 1 :] if after in lineage else lineage:
            if isinstance(each, Class) and name in each.names:
                value = each.names[name]
                if not isinstance(value, Closure) or _is_decorated(value.node, "staticmethod"):
                    return value
                return Partial(
                    value, (each if _is_decorated(value.node, "classmethod") else thing,)
                )
        return ABSENT

    def attribute(self, owner: Any, name: str, line: int) -> Any:
        if name == "param_groups" and isinstance(owner, Unknown | Ref):
            owner = self.as_optimizer(owner, line)
        match owner:
            case Ref():
                return self.named(f"{owner.name}.{name}")
            case Class():
                owners = (each for each in owner.lineage() if isinstance(each, Class))
                if found := [each.names[name] for each in owners if name in each.names]:
                    return found[0]
                return self.unknown(f"{owner.node.name}.{name}", line)
            case Thing():
                return self._of_thing(owner, name, line)
            case dict() if name in owner:
                return owner[name]
            case Unknown(varies=False) if owner.name:
                dotted = f"{owner.name}.{name}"
                return (
                    self.filled_in[dotted]
                    if dotted in self.filled_in
                    else self.unknown(dotted, line)
                )
        if name == "dtype" and (is_number(owner) or isinstance(owner, Sym)):
            return Ref("float32")
        return replace(depending_on(owner), is_opaque=True)

    def _of_thing(self, thing: Thing, name: str, line: int) -> Any:
        dotted = f"{thing.name or thing.kind}.{name}"
        if name in thing.attributes:
            value = thing.attributes[name]
            if name in thing.defaults and value is thing.defaults[name]:
                return self.setting(dotted, value, "its default")
            return value
        if (member := self.member(thing, name)) is not ABSENT:
            is_property = isinstance(member, Partial) and _is_decorated(
                member.function.node, "property"
            )
            return self.call(member, Invocation(dotted, [], {}, line)) if is_property else member
        if (known := frameworks.attribute(self, thing, name)) is not ABSENT:
            return known
        if isinstance(thing, Scheduler) and name.strip("_") in ("last_epoch", "last_lr"):
            return Unknown(dotted, why=dotted, varies=True)
        return self.unknown(f"self.{name}" if thing.of_class else dotted, line)

    def instance(self, made: Class, call: Invocation) -> Any:
        if (arguments := trainers.own_arguments(self, made, call)) is not ABSENT:
            return arguments
        bases = [getattr(each, "name", "") for each in made.lineage()]
        thing = frameworks.subclass(bases, made) or Thing(made.node.name, of_class=made)
        thing.line = call.line
        self.memory.new(thing.attributes)
        self.reached.add(made.node)
        if (start := self.member(thing, "__init__")) is not ABSENT:
            self.call(start, call)
        elif isinstance(thing, Scheduler):
            frameworks.call_base(self, thing, replace(call, text="__init__"))
        else:  # such as a dataclass
            classes = (each for each in reversed(made.lineage()) if isinstance(each, Class))
            notes = (n for each in classes for n in each.node.body if isinstance(n, ast.AnnAssign))
            fields = list(dict.fromkeys(self.text(each.target) for each in notes))
            thing.attributes |= call.named(*fields)
            for field in fields if SPREAD in call.kwargs else ():
                thing.attributes.setdefault(field, self.unknown(field, call.line))
            if (finish := self.member(thing, "__post_init__")) is not ABSENT:
                self.call(finish, call.with_args())
        if isinstance(thing, Scheduler):
            self.record("built", thing, call.line)
        elif any(base.endswith("Trainer") for base in bases):
            trainers.subclassed(self, thing, call)
        self.instances[made] = thing
        return thing

    def _function(self, function: Closure, call: Invocation) -> Any:
        node = function.node
        self.reached.add(node)
        if len(self.frames) >= _DEEPEST_CALL or self.active.count(function) > 4:
            return Unknown(why=f"calls nested too deep, on line {call.line}")
        yields, is_relevant = _survey(node)
        if yields:
            return self.opaque(call)
        scope = Scope(self.memory.new(self._parameters(function, call)), function.scope)
        if function.owner and call.args:
            scope.names[_OWNER] = function.owner, call.args[0]
        is_relevant |= any(isinstance(each, Sym) for each in call.values)
        allowance = _RELEVANT_CALL if is_relevant else _OTHER_CALL
        with self.within(self.frames, scope), self.within(self.active, function):
            if isinstance(node, ast.Lambda):
                return self.evaluate(node.body, scope)
            result = self.budget.within(allowance, node, lambda: self.run(node.body, scope))
        if result is ABSENT:
            note = f"{node.name} on line {node.lineno}, which has too many paths to follow."
            self.report.ignored += [note] * is_relevant
            return self.opaque(call)
        self.rate_function = node.name if isinstance(result, Sym) else self.rate_function
        if node.name == "configure_optimizers":
            trainers.configured(self, scope.names.get("self"), result)
        return None if result is DEAD else result

    def _parameters(self, function: Closure, call: Invocation) -> Names:
        spec, kwargs = function.node.args, dict(call.kwargs)
        positional = [each.arg for each in (*spec.posonlyargs, *spec.args)]
        names, spread = Names(zip(positional, call.args, strict=False)), kwargs.get(SPREAD)
        for name in [*positional, *(each.arg for each in spec.kwonlyargs)]:
            if name in kwargs:
                names[name] = kwargs.pop(name)
            elif name in function.defaults and name not in names and spread is None:
                names[name] = self.setting(name, function.defaults[name], "its default")
            elif name not in names:
                names[name] = self._missing(name, function.node.lineno)
        if spec.vararg:
            names[spec.vararg.arg] = tuple(call.args[len(positional) :])
        if spec.kwarg:
            names[spec.kwarg.arg] = kwargs if spread is None else spread
        return names

    def _missing(self, name: str, line: int) -> Any:
        """For a function that the script defines, but does not show being called."""
        built = [event.subject for event in self.events_of("built")]
        if name in ("optimizer", "optim") and self.optimizers:
            return self.optimizers[-1]
        if name in ("scheduler", "lr_scheduler") and len(built) == 1:
            return built[0]
        if name == "args" and self.parsed:
            return self.parsed
        holder = self.module.holder(name)
        return (
            holder.names[name]
            if holder and name in ("args", "config", "cfg")
            else self.unknown(name, line)
        )

    def superclass(self) -> Any:
        holder = self.frames[-1].holder(_OWNER) if self.frames else None
        if holder is None or not isinstance(holder.names[_OWNER][1], Thing):
            return ABSENT
        after, instance = holder.names[_OWNER]
        return Thing("super", {"instance": instance, "after": after})
