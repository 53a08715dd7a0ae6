"""Schedulers that watch a metric."""

import numpy as np

from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.layout import Member
from lrviz.analysis.checks.subject import Subject, fix_by, rate
from lrviz.model.metric import direction_of, metric_values

_PRESETS = {"plateau": "min", "noisy": "min", "improving": "min", "accuracy": "max"}
_VERBS = {"min": "fall", "max": "rise"}


def plateau_direction(subject: Subject) -> Finding | None:
    """It waits for the metric to move the wrong way."""
    layout = subject.layout
    member = layout.members[0]
    if member.shape.kind != "plateau":
        return None
    mode = direction_of(getattr(member.args, "monitor", ""), member.args.mode)
    metric, better = _watched(subject, member)
    if {mode, better} != {"min", "max"}:
        return None
    message = (
        f'In mode "{mode}" it waits for the metric to {_VERBS[mode]}, but {metric} gets better as '
        f"it {_VERBS[better]}s, so the rate is cut while training still improves."
    )
    is_cut = subject.curve.lr < subject.peak
    step = int(np.argmax(is_cut)) if is_cut.any() else None
    fix = fix_by(layout, member.setting(mode=better))
    return subject.warning("plateau-direction", message, step, fix)


def _watched(subject: Subject, member: Member) -> tuple[str, str]:
    """The metric in words, and the mode that suits it, if that can be told."""
    metric = subject.layout.data.get("metric")
    if isinstance(metric, list | tuple):
        values = metric_values(tuple(metric), len(metric))
        third = max(1, len(values) // 3)
        change = values[-third:].mean() - values[:third].mean()
        is_clear = abs(change) > values.std()
        return "the given metric", ("max" if change > 0 else "min") if is_clear else ""
    is_read = bool(subject.timeline.read_report.origin)
    if hasattr(member.args, "monitor") and (metric is None or is_read):
        return member.args.monitor, direction_of(member.args.monitor, "auto")
    if metric is None and is_read:
        return "", ""  # its file does not say what it watches
    better = _PRESETS.get(metric or "plateau", "")
    return "an accuracy" if better == "max" else "a loss", better


def plateau_floor(subject: Subject) -> Finding | None:
    """The cuts stop above min_lr, because the next is under eps."""
    member, lr = subject.layout.members[0], subject.curve.lr
    if member.shape.kind != "plateau" or not member.shape.floor_key or not len(lr):
        return None
    eps, floor, last = getattr(member.args, "eps", 0), member.shape.floor, float(lr[-1])
    cut = last - max(last * member.args.factor, floor)
    # With no min_lr, a stop far below the peak is what eps is for.
    is_wanted_lower = floor > 0 or last > subject.peak / 200
    if not eps or cut > eps or last <= floor * 1.01 or not is_wanted_lower:
        return None
    message = (
        f"The cuts stop at {rate(last)}, above min_lr of {rate(floor)}: the next would change the "
        f"rate by {rate(cut)}, and torch skips any that is not over eps, {rate(eps)}."
    )
    edits = member.setting(eps=0.0)
    if not floor:
        edits |= member.setting(min_lr=float(rate(last / 100)))
    step = int(np.argmax(lr <= last))
    return subject.warning("plateau-floor", message, step, fix_by(subject.layout, edits))
