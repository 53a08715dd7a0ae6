"""How far a log's rates may lie from the real ones, judging by the digits that it shows."""

from decimal import Decimal

import numpy as np

from lrviz.model.curve import Rates

_MOST_READ = 2000
_FEWEST_PRESUMED = 3  # digits; 0.1 and 0.01 are round rates, not rounded ones
_FULL_PRECISION = 8  # digits; more than float32 holds


def rounding_of(rates: Rates) -> Rates:
    """Half a unit in each rate's last place, whether the logger kept digits or decimals."""
    distinct = np.unique(np.abs(rates[:: -(-len(rates) // _MOST_READ)]))
    written = [Decimal(repr(rate)).normalize().as_tuple() for rate in distinct.tolist() if rate]
    digits = max((len(each.digits) for each in written), default=_FULL_PRECISION)
    if digits >= _FULL_PRECISION:
        return np.zeros(len(rates))
    last_place = 10.0 ** min(int(each.exponent) for each in written)
    if digits < _FEWEST_PRESUMED:
        # So few digits are rounding only if the rates use many of the values that they allow.
        neighbours = np.diff(distinct) < 1.5 * _units(distinct[:-1], digits, last_place)
        is_varied = digits == 2 and len({each.digits for each in written}) >= 5
        if not is_varied and np.count_nonzero(neighbours) < 3:
            last_place /= 10 ** (_FEWEST_PRESUMED - digits)
            digits = _FEWEST_PRESUMED
    return _units(np.abs(rates), digits, last_place) / 2


def _units(sizes: Rates, digits: int, last_place: float) -> Rates:
    leading = np.floor(np.log10(np.maximum(sizes, last_place)) + 1e-12)
    units: Rates = np.maximum(10.0 ** (leading - digits + 1), last_place)
    return units
