"""Follows a script from its top, then those of its functions that nothing shown calls."""

import ast
import re
from collections.abc import Iterator

from lrviz.formats.script import frameworks
from lrviz.formats.script.interpreter import Interpreter
from lrviz.formats.script.loops import repeat
from lrviz.formats.script.values import Class, Closure, Invocation, Loop, Scheduler, Thing

_RELEVANT = re.compile(
    r"(?i:sched|optim|warmup)|LR$|Decay$|^(step|fit|set_value)$|Arguments$|Config$|Trainer$"
)
_MOST_TRIED = 40


def follow(context: Interpreter, tree: ast.Module) -> int:
    """The number of events that are the script's main course. The rest come from spare parts."""
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr) and isinstance(last.value, ast.Lambda):
        context.bind("function", context.closure(last.value, context.module), context.module)
    context.group_lines = [
        each.lineno
        for each in ast.walk(tree)
        if isinstance(each, ast.Dict)
        and {"params", "lr"} <= {getattr(key, "value", None) for key in each.keys}
    ]
    context.run(tree.body, context.module)
    main = len(context.events) if _is_found(context) else None
    if not (main and context.events_of("step", "set")):
        for definition in _unreached(context):
            _enter(context, definition)
    if not _is_found(context):
        _try_classes(context)
    return len(context.events) if main is None else main


def _is_found(context: Interpreter) -> bool:
    return bool(context.events_of("built", "set"))


def _words(node: ast.AST) -> set[str]:
    """The names of what it calls."""
    heads = (each.func for each in ast.walk(node) if isinstance(each, ast.Call))
    return {getattr(head, "id", None) or getattr(head, "attr", "") for head in heads}


def _definitions(context: Interpreter) -> Iterator[Closure]:
    for value in list(context.module.names.values()):
        is_plain = isinstance(value, Class) and not _is_scheduler(value)
        for each in value.names.values() if is_plain else [value]:
            if isinstance(each, Closure) and isinstance(each.node, ast.FunctionDef):
                yield each


def _is_scheduler(made: Class) -> bool:
    return bool(frameworks.subclass([getattr(each, "name", "") for each in made.lineage()], made))


def _unreached(context: Interpreter) -> Iterator[Closure]:
    """Callers come before those that they call, and builders before training loops."""
    words = {each: _words(each.node) for each in _definitions(context)}
    names = {each: getattr(each.node, "name", "") for each in words}
    relevant = {each for each in words if any(map(_RELEVANT.search, words[each]))}
    for _ in range(3):
        known = {names[each] for each in relevant}
        relevant |= {each for each in words if words[each] & known}
    called = {word for each in relevant for word in words[each] - {names[each]}}
    ordered = sorted(
        (each for each in words if each in relevant and names[each] != "step"),
        key=lambda each: (names[each] in called, "step" in words[each]),
    )
    yield from (each for each in ordered[:_MOST_TRIED] if each.node not in context.reached)
    context.report.ignored += [
        f"{names[each][:60]}(), past the limit of {_MOST_TRIED} functions that nothing calls."
        for each in ordered[_MOST_TRIED:]
        if each.node not in context.reached
    ]


def _enter(context: Interpreter, function: Closure) -> None:
    name, line = getattr(function.node, "name", ""), function.node.lineno
    call = Invocation(name, [], {}, line)
    if function.owner is None:
        context.call(function, call)
        return
    instance = context.instances.get(function.owner) or context.instance(function.owner, call)
    if name != "__init__":
        context.call_method(instance, call)


def _try_classes(context: Interpreter) -> None:
    """A scheduler class that is never built, or a wrapper that is never stepped."""
    classes = [each for each in context.module.names.values() if isinstance(each, Class)]
    bases = {id(base) for each in classes for base in each.lineage()[1:]}
    for made in {id(each): each for each in classes}.values():
        sets_rate = "step" in made.names and "param_groups" in ast.dump(made.node)
        if id(made) in bases or not (_is_scheduler(made) or sets_rate):
            continue
        call = Invocation(made.node.name, [], {}, made.node.lineno)
        instance = context.instances.get(made) or context.instance(made, call)
        if not isinstance(instance, Scheduler):
            _step_wrapper(context, instance)


def _step_wrapper(context: Interpreter, wrapper: Thing) -> None:
    """One that does not step the optimizer itself is stepped after it."""
    is_optimizer = "step" in _words(wrapper.of_class.node) if wrapper.of_class else False

    def iteration() -> None:
        if not is_optimizer:
            context.record("update", None, wrapper.line, context.rates_now())
        context.call_method(wrapper, Invocation("step", [], {}, wrapper.line))

    repeat(context, Loop("step"), iteration)
    context.report.assumed.append(f"{wrapper.kind}.step() is called once for every update.")
