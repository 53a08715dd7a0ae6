"""The steps at which a curve may jump or turn. They only choose where a preview looks."""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate, count, takewhile
from typing import Any

from lrviz.model.call import Call
from lrviz.model.term import Term
from lrviz.model.timeline import Timeline

_MOST_GROWING_CYCLES = 1_000
_WARMUPS = ("warmup_steps", "num_warmup_steps", "warmup_num_steps", "transition_begin")
_LENGTHS = ("total_iters", "T_max", "decay_steps", "transition_steps", "num_training_steps")
_LISTS = ("milestones", "boundaries", "boundaries_and_scales")


def turns_of(timeline: Timeline, first: int, last: int) -> Iterator[Iterable[int]]:
    """Series of steps from `first` to `last`. A series may be very long, so it is lazy."""
    if timeline.native:
        yield from _of_native(timeline, timeline.native.call, first, last)
        return
    segments = [*([timeline.warmup] if timeline.warmup else []), *timeline.phases]
    edges = {step for each in segments for step in (each.start, each.stop, *each.milestones)}
    yield [step for step in edges | {timeline.branch_step} if first <= step <= last]
    if timeline.trunk and first < timeline.branch_step:
        yield from turns_of(timeline.trunk, first, min(last, timeline.branch_step))
    for each in segments:
        if each.shape == "restarts":
            cycles = _cycles(each.start, each.period, each.period_mult, first, min(last, each.stop))
            yield map(round, cycles)


def _cycles(
    start: float, period: float, growth: float, first: float, last: float
) -> Iterator[float]:
    starts: Iterator[float]
    if period <= 0:
        return iter(())
    if growth == 1:
        starts = count(start + period * max(0, math.ceil((first - start) / period)), period)
    else:
        periods = (period * growth**cycle for cycle in range(_MOST_GROWING_CYCLES))
        starts = accumulate(periods, initial=start)
    return (step for step in takewhile(lambda step: step <= last, starts) if step >= first)


def _of_native(timeline: Timeline, call: Call, first: int, last: int) -> Iterator[Iterable[int]]:
    assert timeline.native
    updates_per_step = {
        "epoch": timeline.run.epoch_steps or 1,
        "batch": 1 / timeline.run.batches_per_step,
    }.get(timeline.native.step_every, 1)
    low, high = first / updates_per_step - 1, last / updates_per_step + 1
    for series in _of_call(call, 0, low, high):
        yield (int(position * updates_per_step) for position in series)
    if updates_per_step > 1:
        yield map(round, _cycles(0, updates_per_step, 1, first, last))


def _of_call(call: Call, start: float, low: float, high: float) -> Iterator[Iterable[float]]:
    """In the scheduler's own steps, for a call that takes over at `start`."""
    args = call.args

    def number(key: str, default: float = 0) -> float:
        return next(iter(_numbers(args.get(key))), default)

    warmup = max(map(number, _WARMUPS))
    listed = [step for key in _LISTS for step in _numbers(args.get(key))]
    ends = [shift + number(key) for key in _LENGTHS for shift in (0, warmup)]
    yield [start + step for step in {*listed, *ends} if low <= start + step <= high]

    origin, period, growth = start, number("step_size"), 1.0
    if "T_0" in args:
        period, growth = number("T_0"), number("T_mult", 1)
    elif "first_decay_steps" in args:
        period, growth = number("first_decay_steps"), number("t_mul", 2)
    elif args.get("staircase") or args.get("cycle"):
        origin, period = start + warmup, number("decay_steps") or number("transition_steps")
    elif call.short_name == "CyclicLR":
        rise = number("step_size_up", 2000)
        period = rise + number("step_size_down", rise)
        yield _cycles(start + rise, period, 1, low, high)
    elif call.short_name == "DoublingRestarts":
        period, growth = number("patience", 1) * number("num_batches_per_epoch"), 2
    elif "restarts" in f"{call.short_name} {args.get('name')}" and "num_training_steps" in args:
        cycles = _numbers((args.get("scheduler_specific_kwargs") or args).get("num_cycles"))
        origin = start + warmup
        period = (number("num_training_steps") - warmup) / max([1, *cycles])
    yield _cycles(origin, period, growth, low, high)

    members = args.get("schedulers") or args.get("schedules") or []
    starts = [start + step for step in (0, *listed)]
    for member, begin, end in zip(members, starts, [*starts[1:], high], strict=False):
        if isinstance(member, Call):
            yield from _of_call(member, begin, low, min(high, end))
    for inner in args.values():
        if isinstance(inner, Call):
            yield from _of_call(inner, start, low, high)


def _numbers(argument: Any) -> list[float]:
    items = argument if isinstance(argument, list | dict) else [argument]
    values = (item.value if isinstance(item, Term) else item for item in items)
    return [value for value in values if isinstance(value, int | float)]
