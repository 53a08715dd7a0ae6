import numpy as np
import pytest

import lrviz
from lrviz.analysis.compare import rounding_of
from lrviz.analysis.log_comparison import compare_log
from lrviz.model.curve import Curve
from lrviz.model.log import column_of
from lrviz.model.workspace import Workspace


def warmup_cosine(total, warmup):
    t = np.arange(total)
    decay = (1 + np.cos(np.pi * (t - warmup) / (total - warmup))) / 2
    return Curve(3e-4 * np.where(t < warmup, t / warmup, decay))


PLAN = warmup_cosine(1000, 100)
TENTHS = np.arange(10, 1000, 10)


def log_of(steps, rates, run=None, **keys):
    log = {"steps": column_of(np.array(steps)), "lr": column_of(np.array(rates, float))}
    schedule = {"name": "log", "log": log | {"open_ended": True} | keys}
    data = {"version": 1, "run": {"steps": 1000} | (run or {}), "schedules": [schedule]}
    return Workspace.from_data(data).timeline()


def said(log, plan=PLAN):
    result = compare_log(log, plan)
    return result.agree, result.verdict("the log", "the plan")


def test_a_run_that_follows_its_plan_may_have_a_row_after_its_last_update():
    log = log_of([*TENTHS, 1000], [*PLAN.lr[TENTHS], 0.5])
    assert said(log) == (True, "the log matches the plan at all 99 points (exactly)")


def test_the_first_step_apart_comes_with_both_rates():
    rates = PLAN.lr[TENTHS] * np.where(TENTHS >= 550, 0.5, 1)
    result = compare_log(log_of(TENTHS, rates), PLAN)
    assert (result.agree, result.first_step_apart, result.suggestion) == (False, 550, None)
    np.testing.assert_array_equal(result.steps, TENTHS)
    np.testing.assert_array_equal(result.gaps, rates - PLAN.lr[TENTHS])
    assert (
        result.verdict("A", "B") == "A differs from B from step 550 (7.5e-5 logged, 1.5e-4 planned)"
    )


@pytest.mark.parametrize("style", [".1e", ".2e", ".4g", ".4f", ".6f"])
def test_rounding_is_allowed_for_but_no_more(style):
    log = log_of(TENTHS, [float(format(rate, style)) for rate in PLAN.lr[TENTHS]])
    agree, line = said(log)
    assert agree
    assert "the log's rounding covers" in line
    assert not compare_log(log, Curve(PLAN.lr * 1.2)).agree


@pytest.mark.parametrize("rates", [[1e-4] * 4, [0.1, 0.02, 0.004, 0.0008], [0.1, 0.05, 0.025, 0]])
def test_round_rates_are_not_taken_for_rounded_ones(rates):
    assert (rounding_of(np.array(rates)) <= 0.0051 * np.maximum(rates, 0.01)).all()
    assert not compare_log(log_of(range(4), rates), Curve(np.array(rates) * 1.02)).agree


@pytest.mark.parametrize(
    ("counted", "at", "run", "keys", "suggestion", "words"),
    [
        (TENTHS, TENTHS - 1, {}, {}, {"offset": -1}, "1 step earlier, as when a logger counts"),
        (TENTHS, TENTHS, {}, {"offset": -1}, {"offset": 0}, "1 step later"),
        (TENTHS, TENTHS - 4, {}, {}, {"offset": -4}, "updates were skipped"),
        (
            range(10),
            np.arange(99, 1000, 100),
            {"steps_per_epoch": 100},
            {"counts": "epochs"},
            {"offset": 99},
            "the last rate of its epoch",
        ),
        (
            range(10),
            np.minimum(np.arange(100, 1001, 100), 999),
            {"steps_per_epoch": 100},
            {"counts": "epochs"},
            {"offset": 100},
            "follows its epoch's last update",
        ),
        (TENTHS * 4, TENTHS, {"accumulation": 4}, {}, {"counts": "batches", "offset": 0}, "batc"),
        (range(60), TENTHS[:60] - 1, {}, {}, {"counts": 10, "offset": 9}, "once every 10 updates"),
    ],
)
def test_another_way_of_counting_is_named_and_its_suggestion_works(
    counted, at, run, keys, suggestion, words
):
    result = compare_log(log_of(counted, PLAN.lr[at], run, **keys), PLAN)
    assert (result.agree, result.suggestion) == (False, suggestion)
    assert words in result.verdict("A", "B")
    assert compare_log(log_of(counted, PLAN.lr[at], run, **keys | suggestion), PLAN).agree


def test_a_shift_under_the_tolerance_is_not_hidden():
    plan, steps = warmup_cosine(2_000_000, 200_000), np.arange(1000, 2_000_000, 1000)
    result = compare_log(log_of(steps, plan.lr[steps - 1]), plan)
    assert (result.agree, result.first_step_apart) == (False, None)
    assert result.suggestion == {"offset": -1}
    assert compare_log(log_of(steps, plan.lr[steps].astype(np.float32)), plan).agree


def test_a_late_drop_in_a_dense_log_is_found():
    plan = Curve(np.where(np.arange(10_000) < 7001, 0.1, 0.01))
    result = compare_log(log_of(np.arange(1, 10_001), plan.lr), plan)
    assert (result.first_step_apart, result.suggestion) == (7001, {"offset": -1})


def test_lengths_that_differ_are_said():
    early = TENTHS[:30]
    agree, line = said(log_of(early, PLAN.lr[early]))
    assert agree
    assert line.endswith("the run is unfinished: the log ends at step 300 of 1,000 steps")

    line = said(log_of(early, PLAN.lr[early], {"steps": 5000}, open_ended=False))[1]
    assert "its run was set to 5,000 steps" in line

    agree, line = said(log_of([*TENTHS, 1500], [*PLAN.lr[TENTHS], 0]))
    assert not agree
    assert line.endswith("the log goes on to step 1,500, past the plan's 1,000 steps")

    agree, line = said(log_of([2000, 3000], [1e-4, 1e-5]))
    assert not agree
    assert "no step in common" in line


@pytest.mark.parametrize("length", [0, 300])
def test_a_plan_that_raised_is_said(length):
    agree, line = said(log_of(TENTHS, PLAN.lr[TENTHS]), Curve(PLAN.lr[:length], "ValueError: no"))
    assert not agree
    assert f"the plan stopped after {length} steps with ValueError: no" in line


def test_only_a_log_can_follow():
    data = {"version": 1, "run": {"steps": 9}, "schedules": [{"name": "a", "peak_lr": 1}]}
    with pytest.raises(lrviz.InputError, match="is not a log"):
        compare_log(Workspace.from_data(data).timeline(), PLAN)
