"""The schedule that a script builds when it is given another total."""

from collections.abc import Callable
from dataclasses import replace

from lrviz.analysis.function_edits import numbers_in
from lrviz.analysis.resume import numbers
from lrviz.model.call import Argument, Call, Function, PerGroup
from lrviz.model.catalog import constructor_of
from lrviz.model.constructor import Nesting
from lrviz.model.errors import InputError
from lrviz.model.fields import Data
from lrviz.model.native import scheduler_steps
from lrviz.model.run import Run
from lrviz.model.timeline import Segment, Timeline


def with_total(timeline: Timeline, total: int, scales_warmup: bool = False) -> Timeline:
    """The schedule for another total: what ended with the run ends with the new one."""
    run = Run.from_data({"steps": total}).over(timeline.run)
    changed, ratio = replace(timeline, run=run, total=total), total / timeline.total
    if native := timeline.native:
        old, new = (scheduler_steps(each, native.step_every) for each in (timeline.run, run))
        call = _call(native.call, old, new, ratio if scales_warmup else 1)
        return replace(changed, native=replace(native, call=call))
    warmup, moved = timeline.warmup, 0
    if warmup and scales_warmup:
        length = max(1, round(warmup.length * ratio))
        moved = (length - warmup.length) * (timeline.warmup_mode == "before")
        warmup = replace(warmup, length=length)
    return replace(changed, warmup=warmup, phases=_phases(timeline, total, moved))


def in_proportion(timeline: Timeline, total: int) -> Timeline:
    """A native schedule whose every count of steps is a share of the total."""
    longer, native = with_total(timeline, total), timeline.native
    assert native
    old, new = (scheduler_steps(each.run, native.step_every) for each in (timeline, longer))

    constructors = [constructor_of(call) for call in native.call.calls()]
    # An epoch is as long as before.
    counts = {k for c in constructors for k in c.counts if c.from_run.get(k) != "epoch_steps"}

    def scaled(key: str, value: Argument) -> Argument:
        if isinstance(value, Function):
            return numbers.in_proportion(value, new / old)
        is_count = key in counts and isinstance(value, int | float)
        return round(value * new / old) if is_count else value

    return replace(longer, native=replace(native, call=_mapped(native.call, "", scaled)))


def is_restored(call: Call) -> bool:
    """Whether `load_state_dict` brings back all its arguments. It never does a function."""
    has_function = any(isinstance(node, Function) for node in call.walk())
    return constructor_of(call).is_restored and not has_function


def differences(old: Call, new: Call) -> list[tuple[str, float, float]]:
    """Each number that has changed, with its argument's name."""

    def values_in(call: Call) -> list[tuple[str, float]]:
        found: list[tuple[str, float]] = []

        def note(key: str, value: Argument) -> Argument:
            inner = numbers_in(value.source) if isinstance(value, Function) else [value]
            found.extend((key, each) for each in inner)
            return value

        _mapped(call, "", note)
        return found

    pairs = zip(values_in(old), values_in(new), strict=False)
    return list(dict.fromkeys((key, a, b) for (key, a), (_, b) in pairs if a != b))


def _mapped(node: Argument, key: str, change: Callable[[str, Argument], Argument]) -> Argument:
    """With `change` made to each plain value and function, which gets its argument's name too."""
    if isinstance(node, Call):
        return replace(node, args=_mapped(dict(node.args), key, change))
    if isinstance(node, PerGroup):
        return PerGroup(tuple(_mapped(list(node.values), key, change)))
    if isinstance(node, list):
        return [_mapped(each, key, change) for each in node]
    if isinstance(node, dict) and key == "boundaries_and_scales":
        return {change(key, step): scale for step, scale in node.items()}
    if isinstance(node, dict):
        return {name: _mapped(value, name, change) for name, value in node.items()}
    return change(key, node)


def _phases(timeline: Timeline, total: int, moved: int) -> tuple[Segment, ...]:
    stretchable = [each for each in timeline.phases if each.takes_the_rest]
    stretchable += [each for each in timeline.phases if each.stop == timeline.total]
    phases = []
    for phase in timeline.phases:
        growth = total - timeline.total - moved if phase in stretchable[:1] else 0
        length = _room(phase.length + growth)
        phases.append(replace(phase, start=phase.start + moved, length=length))
        moved += growth
    return tuple(phases)


def _room(length: int) -> int:
    if length < 1:
        raise InputError("The schedule does not fit in that total.")
    return length


def _call(call: Call, old: int, new: int, warmup_ratio: float) -> Call:
    """`old` and `new` are the steps that are left for this call when it takes over."""
    args: dict[str, Argument] = dict(call.args)
    constructor, warmup, longer_warmup = constructor_of(call), 0, 0
    for key in constructor.warmups:
        if isinstance(length := args.get(key), int):
            warmup, longer_warmup = length, round(length * warmup_ratio)
            args[key] = longer_warmup

    first_half = args.get("cycle_first_step_size", 0)

    def with_end(_: str, value: Argument) -> Argument:
        return numbers.with_end(value, old, new) if isinstance(value, Function) else value

    for key, value in call.args.items():
        if isinstance(value, Function | PerGroup):
            args[key] = _mapped(value, key, with_end)
        elif key == "cycle_second_step_size" and value == old - first_half:
            args[key] = _room(value + new - old)
        elif key in constructor.totals and value == old:
            args[key] = _room(new)
        elif key in constructor.totals and value == old - warmup:
            args[key] = _room(new - longer_warmup)
        elif key == "epochs" and value * call.args.get("steps_per_epoch", 0) == old:
            args[key] = -(-new // call.args["steps_per_epoch"])
        elif isinstance(value, Call):
            args[key] = _call(value, old, new, warmup_ratio)
            if args[key] == value and warmup:
                args[key] = _call(value, old - warmup, new - longer_warmup, warmup_ratio)
        elif constructor.nesting and key == constructor.nesting.key:
            args |= _sequence(call, constructor.nesting, old, new, warmup_ratio)
    return replace(call, args=args)


def _sequence(call: Call, nesting: Nesting, old: int, new: int, ratio: float) -> Data:
    key = nesting.key
    members, starts = call.args[key], call.args.get(nesting.starts_key)
    if not starts or len(starts) != len(members) - 1:
        return {key: [_call(member, old, new, ratio) for member in members]}
    if not all(isinstance(each, int) for each in starts):
        return {}
    warmup = round(starts[0] * ratio)
    moved = [each + warmup - starts[0] for each in starts]
    first = _call(members[0], starts[0], warmup, 1)
    last = _call(members[-1], old - starts[-1], new - moved[-1], 1)
    return {key: [first, *members[1:-1], last], nesting.starts_key: moved}
