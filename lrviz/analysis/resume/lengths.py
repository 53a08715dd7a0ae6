"""The schedule that a script builds when it is given another total."""

from dataclasses import replace

from lrviz.model.call import Argument, Call
from lrviz.model.native import scheduler_steps
from lrviz.model.run import Run
from lrviz.model.timeline import Segment, Timeline

# The arguments that a script works out from its total, and those that hold a warmup's length.
_TOTALS = (
    *("T_max", "total_iters", "total_steps", "num_training_steps", "total_num_steps"),
    *("decay_steps", "transition_steps"),
)
_WARMUPS = ("num_warmup_steps", "warmup_steps", "warmup_num_steps", "warmup_iters")
_SEQUENCES = {"schedulers": "milestones", "schedules": "boundaries"}


def with_total(timeline: Timeline, total: int, scales_warmup: bool = False) -> Timeline:
    """What ended with the run ends with the new one. Raises a ValueError if it has no room."""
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


def _phases(timeline: Timeline, total: int, moved: int) -> tuple[Segment, ...]:
    stretchable = [each for each in timeline.phases if each.takes_the_rest]
    stretchable += [each for each in timeline.phases if each.stop == timeline.total]
    phases = []
    for phase in timeline.phases:
        growth = total - timeline.total - moved if phase in stretchable[:1] else 0
        phases.append(
            replace(phase, start=phase.start + moved, length=_room(phase.length + growth))
        )
        moved += growth
    return tuple(phases)


def _room(length: int) -> int:
    if length < 1:
        raise ValueError("the schedule does not fit in that total.")
    return length


def _call(call: Call, old: int, new: int, warmup_ratio: float) -> Call:
    """`old` and `new` are the steps that are left for this call when it takes over."""
    args: dict[str, Argument] = dict(call.args)
    warmup = longer_warmup = 0
    for key in _WARMUPS:
        if isinstance(length := args.get(key), int):
            warmup, longer_warmup = length, round(length * warmup_ratio)
            args[key] = longer_warmup
    for key, value in call.args.items():
        if key in _TOTALS and value == old:
            args[key] = new
        elif key in _TOTALS and value == old - warmup:
            args[key] = _room(new - longer_warmup)
        elif key == "epochs" and value * call.args.get("steps_per_epoch", 0) == old:
            args[key] = -(-new // call.args["steps_per_epoch"])
        elif isinstance(value, Call):
            args[key] = _call(value, old, new, warmup_ratio)
            if args[key] == value and warmup:
                args[key] = _call(value, old - warmup, _room(new - longer_warmup), warmup_ratio)
        elif key in _SEQUENCES:
            args |= _sequence(call, key, old, new, warmup_ratio)
    return replace(call, args=args)


def _sequence(call: Call, key: str, old: int, new: int, ratio: float) -> dict[str, Argument]:
    members, starts = call.args[key], call.args.get(_SEQUENCES[key])
    if not starts or len(starts) != len(members) - 1:
        return {key: [_call(member, old, new, ratio) for member in members]}
    if not all(isinstance(each, int) for each in starts):
        return {}
    warmup = _room(round(starts[0] * ratio))
    moved = [each + warmup - starts[0] for each in starts]
    first = _call(members[0], starts[0], warmup, 1)
    last = _call(members[-1], old - starts[-1], _room(new - moved[-1]), 1)
    return {key: [first, *members[1:-1], last], _SEQUENCES[key]: moved}
