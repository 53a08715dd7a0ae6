"""Ramps that do not meet what follows them."""

import numpy as np

from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.fixes.resize import scaling
from lrviz.analysis.checks.layout import Edits, Layout, Member
from lrviz.analysis.checks.rules.warmups import line_length
from lrviz.analysis.checks.subject import Fix, Subject, fix_by, rate
from lrviz.analysis.function_edits import with_result

LEAST_JUMP = 0.1  # of the peak

_Leap = tuple[float, float]


def leap_at(subject: Subject, step: int, own_step: float) -> _Leap | None:
    """The rates on both sides of a scheduler's step, if they are further apart than the ramp's."""
    update, lr = subject.update_at(step), subject.curve.lr
    if not 0 < update < len(lr):
        return None
    before, after = float(lr[update - 1]), float(lr[update])
    # Only a rise continues a ramp, but the ramp's last step is allowed for both ways.
    return (before, after) if abs(after - before) - own_step > LEAST_JUMP * subject.peak else None


def jump_warning(subject: Subject, step: int, leap: _Leap, fix: Fix | None) -> Finding:
    """For the rates that `leap_at` found."""
    update = subject.update_at(step)
    before, after = map(rate, leap)
    message = f"Where the ramp ends, at step {update:,}, the rate jumps from {before} to {after}."
    return subject.warning("jump", message, update, fix)


def jump(subject: Subject) -> Finding | None:
    """The rate jumps where a ramp ends."""
    layout = subject.layout
    for member in layout.members:
        if member.shape.cooldown_key:
            return _into_the_decay(subject, member)
        following = _following(layout, member)
        is_wrapper = following is not None and following.parent is member
        step = member.start + member.shape.warmup if is_wrapper else member.stop
        if member.shape.kind == "function" and member.parent is None:
            step = line_length(subject.rates_of(member)) if layout.step_every != "batch" else 0
        elif following is None or (following.shape.kind == "flat" and not following.shape.warmup):
            continue
        ramp = subject.rates(member.start, step)
        if len(ramp) == 1 and (shape := member.shape).warmup > 1 and shape.peak_key:
            ramp = ramp[0] + np.array([((shape.start or 0) - shape.peak) / shape.warmup, 0])
        if len(ramp) < 2 or not ramp[-1] > ramp[-2]:
            continue
        own_step = float(ramp[-1] - ramp[-2])
        if len(ramp) > 2 and ramp[-2] > ramp[-3]:  # an exponential ramp's steps grow
            own_step *= max(1.0, min(own_step / (ramp[-2] - ramp[-3]), 10.0))
        if following is None and len(ramp) < 4:
            continue
        if leap := leap_at(subject, step, own_step):
            fix = _joined(layout, member, following, step, (leap[0] + own_step, leap[1]))
            is_sure = fix or member.shape.kind == "function"
            return jump_warning(subject, step, leap, fix) if is_sure else None
    return None


def _into_the_decay(subject: Subject, member: Member) -> Finding | None:
    """A warmup-stable-decay whose decay is too long has begun it during the warmup."""
    warmup, room = member.shape.warmup, (member.shape.end or 0) - member.shape.warmup
    if not warmup or not 0 < room < member.shape.cooldown:
        return None
    if not (leap := leap_at(subject, warmup, subject.peak / warmup)):
        return None
    key = member.shape.cooldown_key
    cause = f"{key} is more than the {room:,} steps that follow the warmup."
    fix = fix_by(subject.layout, {member.at(key): room}, cause=cause)
    return jump_warning(subject, warmup, leap, fix)


def _following(layout: Layout, member: Member) -> Member | None:
    """What takes over from a ramp."""
    if member.shape.kind not in ("ramp", "function") or member.constructor.nests("scale"):
        return None
    if children := layout.children(member):
        return children[0]
    if member.parent is None or not member.parent.constructor.nests("sequence"):
        return None
    siblings = layout.children(member.parent)
    return next(iter(siblings[siblings.index(member) + 1 :]), None)


def _joined(
    layout: Layout, ramp: Member, following: Member | None, step: int, leap: _Leap
) -> Fix | None:
    """`leap` holds the rate that the ramp was heading for at `step`, and the one that came."""
    shape, edits = ramp.shape, Edits()
    if following and ramp.constructor.nests("warmup"):
        edits = ramp.setting(overlap=False)
        edits |= scaling(layout, following, 1 - shape.warmup / layout.count)
        cause = "With overlap, the base schedule has been decaying during the warmup."
        return fix_by(layout, edits, "Start the decay after the warmup", cause)
    if shape.kind == "function":
        if leap[0] <= 0:
            return None  # no factor aims a ramp that is still under 0
        scaled = f"{{result}} * ({leap[1] / leap[0]:.4g} if {{step}} < {step - ramp.start} else 1)"
        edits = layout.rewriting(ramp, with_result(ramp.source, scaled))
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
        elif shape.peak_key in ramp.constructor.factors and first > unit:
            edits |= {("lr",): float(rate(first / layout.scale)), ramp.at(shape.peak_key): 1.0}
        elif shape.peak_key:
            edits[ramp.at(shape.peak_key)] = ramp.value_for(shape.peak_key, first, unit)
    return fix_by(layout, edits, cause=cause) if edits else None
