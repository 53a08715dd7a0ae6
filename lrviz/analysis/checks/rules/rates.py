"""Rates written where a factor is due, and floors in the wrong place."""

from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.layout import Edits, Member
from lrviz.analysis.checks.subject import Subject, fix_by, rate
from lrviz.analysis.function_edits import with_result
from lrviz.model.signatures import signature_of

_LEAST_FRACTION = 1e-3


def rate_as_factor(subject: Subject) -> Finding | None:
    """A function returns a rate where a factor is due."""
    layout, lr = subject.layout, subject.layout.data.get("lr")
    for member in layout.members:
        if (factor := _rate_returned(subject, member)) is None:
            continue
        # A function of the group's own returns the group's rate.
        is_own = isinstance(member.written(member.constructor.function_key), list)
        divided = f"{{result}} / {layout.base_rate if is_own else lr:.12g}"
        edits = layout.rewriting(member, with_result(member.source, divided))
        fix = fix_by(layout, edits, "Divide the function by the optimizer's rate")
        if member.parent is None and factor < layout.base_rate / 2:
            fix = fix_by(layout, {("lr",): 1.0}, "Set the optimizer's rate to 1")
        message = (
            f"{member.name} multiplies the optimizer's rate of {rate(layout.base_rate)} by what "
            f"its function returns, at most {rate(factor)}, so the rate peaks at "
            f"{rate(factor * layout.base_rate)}. The function seems to return a rate, not a factor."
        )
        return subject.warning("rate-as-factor", message, subject.update_at(member.start), fix)
    return None


def _rate_returned(subject: Subject, member: Member) -> float | None:
    """A function's largest factor, if that looks like a rate."""
    layout = subject.layout
    # With an optimizer's rate near 1, returning rates is the intent.
    if not member.constructor.returns_factor or layout.data["lr"] >= 0.5:
        return None
    rates = subject.rates_of(member)
    if not len(rates):
        return None
    factor = float(rates.max()) / layout.base_rate
    is_like_the_rate = 0.45 <= factor / layout.data["lr"] <= 2.2 and factor <= 0.25
    if factor <= 0 or not (is_like_the_rate or factor <= 0.0101):
        return None
    if member.parent is None:
        is_still_rising = len(rates) > 1 and rates[-1] > rates[-2] and rates[-1] == rates.max()
        return None if is_still_rising and not is_like_the_rate else factor
    # One stage among several may be low on purpose: a held one, or one that goes on from the last.
    before = subject.rates(member.start - 1, member.start)
    goes_on = len(before) and rates[0] >= before[-1] / 20
    return None if goes_on or rates.min() == rates.max() else factor


def floor_is_a_fraction(subject: Subject) -> Finding | None:
    """A floor that is a fraction of the peak is given as a rate."""
    layout, edits, messages = subject.layout, Edits(), []
    for member in layout.members:
        key = member.shape.floor_key
        value = member.written(key) if key in member.constructor.fractions else None
        peak = member.shape.peak / (layout.scale if layout.data.get("lr") else 1)
        if not value or not 0 < value < min(_LEAST_FRACTION, peak):
            continue
        signature = signature_of(member.constructor.name)
        if signature and value == signature.parameters[key].default:
            continue  # configs often spell it out
        # A fraction that small would look like the same mistake again.
        meant = float(rate(value / peak))
        edits[member.at(key)] = meant if meant >= min(_LEAST_FRACTION, peak) else _LEAST_FRACTION
        messages.append(
            f"{key} is a fraction of the peak, so {rate(value)} puts the floor at "
            f"{rate(value * peak)}. It was probably meant as a rate, which is "
            f"{rate(meant)} of the peak of {rate(peak)}."
        )
    if not messages:
        return None
    step = subject.timeline.total
    return subject.warning("floor-is-a-fraction", messages[0], step, fix_by(layout, edits))


def floor_above_peak(subject: Subject) -> Finding | None:
    """The floor lies above the peak."""
    layout = subject.layout
    above = [
        (index, each)
        for index, each in enumerate(layout.members)
        if each.shape.floor > each.shape.peak > 0 and not _is_a_rewarming(each)
    ]
    if not above:
        return None
    edits: Edits = {}
    for index, member in above:
        # Groups share the floor, so it has to lie under the lowest of their peaks.
        layouts = map(subject.layout_of, subject.timeline.group_names)
        lowest = min(each.members[index].shape.peak for each in layouts)
        key = member.shape.floor_key
        edits[member.at(key)] = member.value_for(key, lowest / 10, lowest)
    member = above[0][1]
    shape = member.shape
    source = shape.floor_key + ("" if member.written(shape.floor_key) else "'s default")
    effect = "is never cut" if shape.kind == "plateau" else "goes up to it instead of decaying"
    message = (
        f"{source} puts the floor at {rate(shape.floor)}, above the peak of {rate(shape.peak)}, "
        f"so the rate {effect}."
    )
    cause = "The group's rate is scaled, but the floor is not." if subject.group else ""
    step = subject.update_at(member.start + shape.warmup)
    return subject.warning("floor-above-peak", message, step, fix_by(layout, edits, cause=cause))


def _is_a_rewarming(member: Member) -> bool:
    """A cosine that climbs to where a later member starts is a warmup."""
    return not member.is_last and member.start == 0 and member.shape.floor > 5 * member.shape.peak
