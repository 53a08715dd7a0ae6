"""Native warmups that never end, or do nothing."""

import math
import re

import numpy as np

from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.fixes.resize import refitted, settled, undone, with_warmup
from lrviz.analysis.checks.layout import Layout, Member
from lrviz.analysis.checks.miscounts import behind_end, in_other_units
from lrviz.analysis.checks.subject import Fix, Subject, fix_by, in_chunks, rate
from lrviz.analysis.function_edits import numbers_in, with_number
from lrviz.model.curve import Rates
from lrviz.model.shapes import usual_warmup

_USUAL_SHARE = 0.3  # of one cycle, that it rises for


def warmup_never_ends(subject: Subject) -> Finding | None:
    """The run ends inside its warmup."""
    layout = subject.layout
    member, count = layout.warming, layout.count
    if member and member.stop == count and not _is_level(member):
        length = member.shape.warmup
        fix = shortened(layout, member) if length >= count else None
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


def shortened(layout: Layout, member: Member) -> Fix:
    """For a warmup that takes the whole run."""
    length, closing = member.shape.warmup, layout.closing
    if member.only_rises:
        return fix_by(layout, {member.at(member.shape.share_key): _USUAL_SHARE})
    if closing and closing.end:
        is_all_too_long = closing.end > 2 * length or behind_end(layout, closing.end)
        if not member.shape.warmup_key or (is_all_too_long and closing.end > 1.5 * length):
            return refitted(layout, closing)
    shorter, cause = usual_warmup(layout.count), ""
    if (miscount := in_other_units(layout, "update")) and length < miscount.length / 2:
        if len(layout.members) == 1 and not closing:
            return undone(layout, miscount)
        shorter, cause = max(1, round(length * layout.count / miscount.length)), miscount.cause
    label = f"Shorten the warmup to {shorter:,}"
    return settled(fix_by(layout, with_warmup(layout, member, shorter), label, cause))


def _function_warmup(subject: Subject) -> tuple[int, Fix | None]:
    """A function with a second part, which rises in a straight line through the whole run."""
    layout = subject.layout
    member, lr = layout.members[0], subject.rates(0, layout.count)
    if member.shape.kind != "function" or len(lr) < 3 or lr[-1] != subject.peak:
        return 0, None
    source = member.source
    lengths = [each for each in numbers_in(source) if each >= layout.count and each % 1 == 0]
    if not lengths or not re.search(r"\bif\b|min\(", source) or line_length(lr) < len(lr):
        return 0, None
    length, miscount = int(min(lengths)), in_other_units(layout, "update")
    if miscount and length < miscount.length:
        return length, undone(layout, miscount)
    shorter = usual_warmup(layout.count)
    edits = layout.rewriting(member, with_number(source, length, shorter))
    return length, fix_by(layout, edits, f"Shorten the warmup to {shorter:,}")


def line_length(rates: Rates) -> int:
    """How many of the first rates lie on one rising line."""
    if len(rates) < 3 or not (slope := rates[2] - rates[1]) > 0:
        return 0
    for start, part in in_chunks(rates[1:]):
        if (is_off := np.abs(np.diff(part) - slope) > slope / 2).any():
            return start + int(np.argmax(is_off)) + 2
    return len(rates)


def _is_level(member: Member) -> bool:
    return member.shape.start is not None and math.isclose(member.shape.start, member.shape.peak)


def warmup_ignored(subject: Subject) -> Finding | None:
    """A warmup is asked for, and has no effect."""
    layout = subject.layout
    for member in layout.members:
        shape = member.shape
        if ignored := member.ignored_warmup(layout.count):
            asked, reason = ignored.length, ignored.reason
            fix = fix_by(layout, member.setting(**ignored.args), ignored.label)
            fix = settled(fix, only_shorten=True)
        elif member is layout.warming and _is_level(member) and not _is_a_hold(member):
            asked, reason = shape.warmup, f"{shape.start_key} starts it at the peak"
            low = member.value_for(shape.start_key, shape.peak / 100, shape.peak)
            fix = fix_by(layout, {member.at(shape.start_key): low})
        elif member is layout.warming and member.parent and member.stop <= 0:
            asked, reason = shape.warmup, "the next schedule takes over at step 0"
            fix = fix_by(layout, with_warmup(layout, member, asked), f"Hand over at {asked:,}")
            fix = settled(fix, only_shorten=True)
        else:
            continue
        message = f"The warmup of {asked:,} steps has no effect, since {reason}."
        return subject.warning("warmup-ignored", message, 0, fix)
    return None


def _is_a_hold(member: Member) -> bool:
    """A level line is a common way to write a constant, and a level 0 has no peak to go to."""
    shape, constructor = member.shape, member.constructor
    is_shortest = shape.warmup <= constructor.shortest_warmup
    return is_shortest or shape.warmup_key not in constructor.warmups or not shape.peak
