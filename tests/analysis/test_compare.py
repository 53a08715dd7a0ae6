import numpy as np
import pytest

from lrviz.analysis.compare import compare
from lrviz.model.curve import Curve


def cosine(total, shift=0):
    return (1 + np.cos(np.pi * np.clip(np.arange(total) - shift, 0, total) / total)) / 2


def verdict(first, second):
    return compare(Curve(first), Curve(second)).verdict("A", "B")


def test_the_tolerance_is_1e_5_of_the_peak():
    base = np.full(10, 0.1)
    assert verdict(base, base) == "A and B agree at all 10 steps (exactly)"
    assert verdict(base, base - 8.5e-7) == "A and B agree at all 10 steps (within 9e-6 of the peak)"
    assert not compare(Curve(base), Curve(base - 1.1e-6)).agree


def test_it_says_where_and_by_how_much():
    other = np.array([1, 1, 0.9, 0.5, 1.0])
    assert verdict(np.ones(5), other) == (
        "A and B differ: the first difference is at step 2, the largest at step 3 "
        "(1 against 0.5, 50% of the peak)"
    )


@pytest.mark.parametrize(("shift", "words"), [(1, "1 step behind"), (-2, "2 steps ahead of")])
def test_a_shift_under_the_tolerance_is_named(shift, words):
    first, second = cosine(1_000_000), cosine(1_000_000, shift).astype(np.float32).astype(float)
    assert verdict(first, second) == f"A and B differ: B runs {words} A"


def test_a_drop_that_comes_a_step_late_is_a_shift():
    steps = np.arange(100)
    assert "B runs 1 step behind A" in verdict(0.1 ** (steps >= 10), 0.1 ** (steps > 10))


@pytest.mark.parametrize("total", [100, 5_000_000])
def test_float32_rounding_is_no_shift(total):
    progress = np.arange(total, dtype=np.float32) / np.float32(total)
    rounded = (1 + np.cos(np.float32(np.pi) * progress)) / 2
    assert compare(Curve(cosine(total)), Curve(rounded.astype(float))).agree


def test_lengths_errors_and_nan_never_agree():
    ones = np.ones(5)
    assert "they have 5 and 4 steps" in verdict(ones, ones[:4])
    assert "first difference is at step 4" in verdict(ones, np.array([1, 1, 1, 1, np.nan]))
    failed = compare(Curve(ones), Curve(ones[:0], "ValueError: no"))
    assert failed.verdict("A", "B") == "A and B differ: B stopped after 0 steps with ValueError: no"
