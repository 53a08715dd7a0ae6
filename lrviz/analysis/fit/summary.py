"""A design and its error in words."""

from lrviz.analysis.compare import rounded_up
from lrviz.analysis.fit.design import DECAYS, Design
from lrviz.model.errors import listed
from lrviz.model.quantities import format_number, plural

_NAMES = {"one_minus_sqrt": "1 − sqrt", "inverse_sqrt": "inverse square root"}


def described(design: Design, total: int) -> str:
    """A design in words: "a cosine decay from 3e-4 to 0, after a warmup of 500 steps"."""
    if not design.warmup:
        return _course(design, total)
    kind = "a" if design.warmup_shape == "linear" else _with_article(design.warmup_shape)
    warmup = f"{kind} warmup of {plural(round(design.warmup), 'step')}"
    start = f" from {_rate(design.start)}" if design.start else ""
    return f"{_course(design, total)}, after {warmup}{start}"


def _course(design: Design, total: int) -> str:
    peak, floor = _rate(design.peak), _rate(design.floor)
    if design.shape == "constant":
        return f"a constant rate of {peak}"
    if design.shape == "steps":
        steps = [f"{round(each - design.lag):,}" for each in design.milestones]
        at = listed(steps if len(steps) <= 4 else [*steps[:3], f"{len(steps) - 3} more"], "and")
        by = "" if design.levels else f" by a factor of {_rate(design.factor)}"
        return f"step drops from {peak}{by} at {at}"
    if design.shape == "restarts":
        cycle = "a first cycle" if design.period_mult > 1 else "cycles"
        period = plural(round(design.period), "step")
        return f"cosine restarts from {peak} to {floor} with {cycle} of {period}"
    decay = f"{_with_article(_NAMES.get(design.shape, design.shape))} decay"
    if design.shape not in DECAYS:
        return f"{decay} from {peak}"
    power = f" of power {_rate(design.power)}" * (design.shape == "polynomial")
    end = f" at step {round(design.end):,}" * (design.end != total)
    if design.hold:
        return f"a stable {peak} up to step {round(design.hold):,}, then {decay} to {floor}{end}"
    return f"{decay}{power} from {peak} to {floor}{end}"


def _with_article(word: str) -> str:
    return f"{'an' if word[0] in 'aeiou' else 'a'} {word}"


def _rate(number: float) -> str:
    return format_number(number, 4)


def percent(share: float) -> str:
    """A share as a percentage of two digits."""
    return f"{format_number(100 * share, 2)}%"


def bound(share: float) -> str:
    """A share in words, rounded up since it comes after "within"."""
    ceiling = rounded_up(max(share, 1e-15))
    return percent(ceiling) if ceiling >= 1e-3 else format_number(ceiling, 1)


def lag_of(first: int, last: int, stride: int) -> str:
    """A sentence on points that lag by `first` steps at the start and by `last` at the end."""
    if first != last:
        return (
            f"The points fall behind it by {max(first, 0)} to {plural(last, 'step')}, "
            "as skipped fp16 updates cause."
        )
    if stride > 1 and -last in (stride - 1, stride):
        return "Each row holds the rate at the end of its epoch, not at the start."
    if last < 0:
        return f"The points run {plural(-last, 'step')} ahead of it."
    cause = "a logger that counts from 1 causes" if last == 1 else "skipped fp16 updates cause"
    return f"The points lag it by {plural(last, 'step')}, as {cause}."
