"""Native warmups that never end, do nothing, or do not meet what follows them."""

import math
import re
from dataclasses import replace

import numpy as np

from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.fitting import refitted, scaling, settled, undone, with_warmup
from lrviz.analysis.checks.layout import SEQUENCES, Edits, Layout, Member
from lrviz.analysis.checks.miscounts import behind_end, in_other_units
from lrviz.analysis.checks.rewriting import (
    numbers_in,
    rewritten,
    source_of,
    with_number,
    with_result,
)
from lrviz.analysis.checks.subject import Fix, Subject, fix_by, rate
from lrviz.model.curve import Rates

LEAST_JUMP = 0.1  # of the peak
_USUAL_PEAK = 1e-3


def usual_warmup(count: int) -> int:
    return max(1, round(count / 10))


def warmup_never_ends(subject: Subject) -> Finding | None:
    layout = subject.layout
    member, count = layout.warming, layout.count
    if member and member.stop == count and not _is_level(member):
        length = member.shape.warmup
        fix = _shortened(layout, member) if length >= count else None
    else:
        length, fix = _function_warmup(subject)
    if fix is None:
        return None
    reached = f", and only gets to {rate(subject.peak)}" if subject.peak else ""
    message = (
        f"The warmup takes {length:,} steps, but the run has {subject.run_steps}: "
        f"it ends inside the warmup{reached}."
    )
    return subject.warning("warmup-never-ends", message, subject.timeline.total, fix)


def _shortened(layout: Layout, member: Member) -> Fix:
    length, closing = member.shape.warmup, layout.closing
    if closing and closing.end:
        is_all_too_long = closing.end > 2 * length or behind_end(layout, closing.end)
        if not member.shape.warmup_key or (is_all_too_long and closing.end > 1.5 * length):
            return refitted(layout, closing)
    shorter, cause = usual_warmup(layout.count), ""
    if (slip := in_other_units(layout, "update")) and length < slip.length / 2:
        if len(layout.members) == 1 and not closing:
            return undone(layout, slip)
        shorter, cause = max(1, round(length * layout.count / slip.length)), slip.cause
    label = f"Shorten the warmup to {shorter:,}"
    fix = fix_by(layout, with_warmup(layout, member, shorter), label, cause)
    return replace(fix, layout=settled(fix.layout))


def _function_warmup(subject: Subject) -> tuple[int, Fix | None]:
    """A function with a second part, which rises in a straight line through the whole run."""
    layout = subject.layout
    member, lr = layout.members[0], subject.rates(0, layout.count)
    if member.shape.kind != "function" or len(lr) < 3 or lr[-1] != subject.peak:
        return 0, None
    source = source_of(member)
    lengths = [each for each in numbers_in(source) if each >= layout.count and each == int(each)]
    if not lengths or not re.search(r"\bif\b|min\(", source) or _line_length(lr) < len(lr):
        return 0, None
    length, slip = int(min(lengths)), in_other_units(layout, "update")
    if slip and length < slip.length:
        return length, undone(layout, slip)
    shorter = usual_warmup(layout.count)
    edits = rewritten(member, layout.group_index, with_number(length, shorter))
    return length, fix_by(layout, edits, f"Shorten the warmup to {shorter:,}")


def _line_length(rates: Rates) -> int:
    """How many of the first rates lie on one rising line."""
    moves = np.diff(rates)
    if len(moves) < 2 or not moves[1] > 0:
        return 0
    is_off = np.abs(moves[1:] - moves[1]) > moves[1] / 2
    return int(np.argmax(is_off)) + 2 if is_off.any() else len(rates)


def _is_level(member: Member) -> bool:
    return member.shape.start is not None and math.isclose(member.shape.start, member.shape.peak)


def warmup_ignored(subject: Subject) -> Finding | None:
    layout = subject.layout
    for member in layout.members:
        shape, asked = member.shape, member.written("num_warmup_steps")
        if asked and not shape.warmup:
            fix = fix_by(layout, member.setting(num_warmup_steps=0))
            if shape.kind == "flat":
                edits = member.setting(name="constant_with_warmup")
                if asked >= layout.count:
                    edits |= member.setting(num_warmup_steps=usual_warmup(layout.count))
                fix = fix_by(layout, edits, "Use constant_with_warmup")
            reason = f"the {member.args.name} schedule takes no warmup"
        elif member.name == "CosineDecay" and member.args.warmup_steps and not shape.warmup:
            asked, reason = member.args.warmup_steps, "CosineDecay has no warmup_target"
            length = asked if asked < layout.count else usual_warmup(layout.count)
            edits = member.setting(warmup_target=shape.peak or _USUAL_PEAK, warmup_steps=length)
            fix = fix_by(layout, edits | member.setting(initial_learning_rate=0.0))
            fix = replace(fix, layout=settled(fix.layout, only_shorten=True))
        elif member is layout.warming and _is_level(member) and not _is_a_hold(member):
            asked, reason = shape.warmup, f"{shape.start_key} starts it at the peak"
            low = member.value_for(shape.start_key, shape.peak / 100, shape.peak)
            fix = fix_by(layout, {member.at(shape.start_key): low})
        elif member is layout.warming and member.parent and member.stop <= 0:
            asked, reason = shape.warmup, "the next schedule takes over at step 0"
            fix = fix_by(layout, with_warmup(layout, member, asked), f"Hand over at {asked:,}")
            fix = replace(fix, layout=settled(fix.layout, only_shorten=True))
        else:
            continue
        message = f"The warmup of {asked:,} steps has no effect, since {reason}."
        return subject.warning("warmup-ignored", message, 0, fix)
    return None


def _is_a_hold(member: Member) -> bool:
    """A level line is a common way to write a constant, and a level 0 has no peak to go to."""
    return "warmup" not in member.shape.warmup_key or not member.shape.peak


def leap_at(subject: Subject, step: int, own_step: float) -> tuple[float, float] | None:
    """The rates on both sides of a scheduler's step, if they are further apart than the ramp's."""
    update, lr = subject.update_at(step), subject.curve.lr
    if not 0 < update < len(lr):
        return None
    before, after = float(lr[update - 1]), float(lr[update])
    # Only a rise continues a ramp, but the ramp's last step is allowed for both ways.
    return (before, after) if abs(after - before) - own_step > LEAST_JUMP * subject.peak else None


def jump_warning(subject: Subject, step: int, leap: tuple[float, float], fix: Fix) -> Finding:
    update = subject.update_at(step)
    message = (
        f"Where the ramp ends, at step {update:,}, the rate jumps from {rate(leap[0])} "
        f"to {rate(leap[1])}."
    )
    return subject.warning("jump", message, update, fix)


def jump(subject: Subject) -> Finding | None:
    layout = subject.layout
    for member in layout.members:
        following = _following(layout, member)
        is_wrapper = following is not None and following.parent is member
        step = member.start + member.shape.warmup if is_wrapper else member.stop
        if member.shape.kind == "function" and member.parent is None:
            step = _line_length(subject.rates_of(member)) if layout.step_every != "batch" else 0
        elif following is None or (following.shape.kind == "flat" and not following.shape.warmup):
            continue
        ramp = subject.rates(member.start, step)
        if len(ramp) < 2 or not ramp[-1] > ramp[-2]:
            continue
        own_step = float(ramp[-1] - ramp[-2])
        if len(ramp) > 2 and ramp[-2] > ramp[-3]:  # an exponential ramp's steps grow
            own_step *= max(1.0, min(own_step / (ramp[-2] - ramp[-3]), 10.0))
        if following is None and len(ramp) < 4:
            continue
        if leap := leap_at(subject, step, own_step):
            fix = _joined(layout, member, following, step, (leap[0] + own_step, leap[1]))
            return jump_warning(subject, step, leap, fix) if fix else None
    return None


def _following(layout: Layout, member: Member) -> Member | None:
    """What takes over from a ramp."""
    if member.shape.kind not in ("ramp", "function") or member.call == "modelscope.Warmup":
        return None
    if children := layout.children(member):
        return children[0]
    if member.parent is None or member.parent.name not in SEQUENCES:
        return None
    siblings = layout.children(member.parent)
    return next(iter(siblings[siblings.index(member) + 1 :]), None)


def _joined(
    layout: Layout, ramp: Member, following: Member | None, step: int, leap: tuple[float, float]
) -> Fix | None:
    """`leap` holds the rate that the ramp was heading for at `step`, and the one that came."""
    shape, edits = ramp.shape, Edits()
    if following and ramp.call == "sagemakercv.Warmup":
        edits = ramp.setting(overlap=False)
        edits |= scaling(layout, following, 1 - shape.warmup / layout.count)
        cause = "With overlap, the base schedule has been decaying during the warmup."
        return fix_by(layout, edits, "Start the decay after the warmup", cause)
    if shape.kind == "function":
        scaled = f"{{result}} * ({leap[1] / leap[0]:.4g} if {{step}} < {step - ramp.start} else 1)"
        edits = rewritten(ramp, layout.group_index, with_result(scaled))
        return fix_by(layout, edits, "Aim the ramp at the next phase")
    assert following is not None
    cause, room = "", step - ramp.start
    if shape.warmup > room:
        edits[ramp.at(shape.warmup_key)] = room
        cause = f"The ramp takes {shape.warmup:,} steps, but is cut off after {room:,}."
    unit = layout.base_rate
    first = leap[1] if layout.data.get("lr") else leap[1] / layout.scale
    if abs(first - shape.peak) > LEAST_JUMP / 2 * max(first, shape.peak):
        cause = f"It heads for {rate(shape.peak)}, but {following.name} starts at {rate(first)}."
        key = following.shape.peak_key
        if key and not following.shape.warmup and (first < shape.peak or not shape.peak_key):
            edits[following.at(key)] = following.value_for(key, shape.peak, unit)
        elif following.shape.kind == "ramp" and following.shape.start_key:
            key = following.shape.start_key
            edits[following.at(key)] = following.value_for(key, shape.peak, unit)
        elif shape.peak_key and first > unit and ramp.name == "LinearLR":
            edits |= {("lr",): float(rate(first / layout.scale))} | ramp.setting(end_factor=1.0)
        elif shape.peak_key:
            edits[ramp.at(shape.peak_key)] = ramp.value_for(shape.peak_key, first, unit)
    return fix_by(layout, edits, cause=cause) if edits else None
