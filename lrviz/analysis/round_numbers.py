"""Round numbers for a value that is pointed at, not typed."""

import math

from lrviz.model.quantities import tidy


def notch_near(grain: float) -> float:
    """The nearest of ..., 0.5, 1, 5, 10, ... to the smallest difference that can be aimed at."""
    power = 10.0 ** math.floor(math.log10(grain))
    return tidy(min((power, 5 * power, 10 * power), key=lambda each: abs(math.log(each / grain))))


def stepped(amount: float, notch: float, count: int) -> float:
    """`count` multiples of `notch` further. From between two, the first step is to the next one."""
    place = tidy(amount / notch)  # or 0.3 would not count as a multiple of 0.1
    start = math.floor(place) if count > 0 else math.ceil(place)
    return tidy((start + count) * notch)


def kept_within(amount: float, notch: float, least: float, most: float) -> float | None:
    """The multiple of `notch` in the range that is nearest to `amount`, if there is one."""
    low, high = math.ceil(tidy(least / notch)), math.floor(tidy(most / notch))
    return tidy(min(max(round(amount / notch), low), high) * notch) if low <= high else None
