"""Follows a training loop once for all its iterations, and works out its counters."""

from collections.abc import Callable
from typing import Any

from lrviz.formats.context import ABSENT
from lrviz.formats.script.arithmetic import apply, choose, substituted
from lrviz.formats.script.context import Context
from lrviz.formats.script.memory import Change, Changes
from lrviz.formats.script.residual import nodes_in
from lrviz.formats.script.values import Loop, Names, Sym, Unknown, is_number

_MOST_PASSES = 6


def repeat(context: Context, loop: Loop, body: Callable[[], Any]) -> Any:
    """The body's result. What it carries over stands as a symbol, whose value goes into `bound`."""
    memory, first_event = context.memory, len(context.events)
    carried: dict[tuple[int, Any], tuple[Change, Any]] = {}

    def iteration() -> Any:
        for change, stand_in in carried.values():
            memory.store(change.table, change.key, stand_in)
        return body()

    with context.within(context.loops, loop):
        for _ in range(_MOST_PASSES):
            del context.events[first_event:]
            result, changes = memory.trial(iteration)
            more = {
                slot: (change, stand_in)
                for slot, change in changes.items()
                if slot not in carried and (stand_in := _stand_in(context, change)) is not None
            }
            if not more:
                break
            carried |= more
    if any(event.kind in ("step", "update", "training") for event in context.events[first_event:]):
        context.moving += (each for each in changes.values() if isinstance(each.after, Sym))
    symbols = {symbol: slot for slot, (_, symbol) in carried.items() if isinstance(symbol, Sym)}
    _bind(context, loop, {symbol: changes[slot] for symbol, slot in symbols.items()})
    _leave(context, loop, changes, {slot: symbol for symbol, slot in symbols.items()})
    return result


def forget_moving(context: Context) -> None:
    """A function that is called during training sees these change, not as the loop left them."""
    for change in context.moving:
        if isinstance(change.table, Names):
            context.memory.store(change.table, change.key, _varying(change))


def _varying(change: Change) -> Unknown:
    name = change.key if isinstance(change.key, str) else "a list"
    return Unknown(why=f"{name}, which changes during the run", varies=True)


def _stand_in(context: Context, change: Change) -> Any:
    if change.table is context.memory.spoiled:
        return _varying(change) if change.before is ABSENT else None
    if is_number(change.before) or isinstance(change.before, Sym):
        is_same = is_number(change.after) and change.after == change.before
        return None if is_same else Sym("carried", name=str(change.key))
    is_plain = change.before is None or isinstance(change.before, str | tuple | list)
    return _varying(change) if is_plain and change.after is not change.before else None


def _increment(value: Any, symbol: Sym) -> Any:
    """What was added to the symbol, if that is the same in every iteration."""
    if value is symbol:
        return 0
    for part, added in (value.args, value.args[::-1]) if getattr(value, "op", "") == "+" else ():
        is_steady = all(node.op not in ("index", "carried") for node in nodes_in(added))
        if is_steady and (earlier := _increment(part, symbol)) is not None:
            return apply("+", earlier, added)
    return None


def _bind(context: Context, loop: Loop, changes: dict[Sym, Change]) -> None:
    """A counter grows with the index. Anything else is what the last iteration left in it."""
    for symbol, change in changes.items():
        if (added := _increment(change.after, symbol)) is not None:
            grown = apply("*", loop.index, added) if added != 0 else 0
            context.bound[symbol] = apply("+", change.before, grown)
    for symbol, change in [*changes.items()] * 2:
        if symbol not in context.bound:
            after = substituted(change.after, context.bound, is_final=False)
            if not any(node in changes for node in nodes_in(after)):
                earlier = substituted(after, {loop.index: apply("-", loop.index, 1)})
                context.bound[symbol] = choose(apply("==", loop.index, 0), change.before, earlier)


def _leave(
    context: Context, loop: Loop, changes: Changes, symbols: dict[tuple[int, Any], Sym]
) -> None:
    for slot, change in changes.items():
        value = change.after
        if slot in symbols and (added := _increment(value, symbols[slot])) is not None:
            value = apply("+", change.before, apply("*", loop.size, added))
        elif isinstance(value, Sym):
            value = substituted(value, context.bound, is_final=False)
            if any(node in symbols.values() for node in nodes_in(value)):
                value = _varying(change)
            else:
                value = substituted(value, {loop.index: apply("-", loop.size, 1)})
        context.memory.store(change.table, change.key, value)
