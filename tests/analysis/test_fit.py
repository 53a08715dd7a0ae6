import os
import random
from dataclasses import dataclass

import numpy as np
import pytest

import lrviz
from lrviz.analysis.fit import fit
from lrviz.model.log import column_of
from tests.support import closed_form, designs

FAMILIES = (
    *("constant", "linear", "cosine", "polynomial", "inverse_sqrt"),
    *("steps", "restarts", "stable", "exponential"),
)
SEEDS = range(int(os.environ.get("LRVIZ_SEEDS", 6)))
COSINE = {"peak_lr": 3e-4, "warmup": {"length": 100}, "phases": [{"shape": "cosine", "to": 0}]}


def rates_of(schedule, total, steps):
    data = designs.data(schedule | {"name": "a"}, run={"steps": total})
    rate = closed_form.rate_function(data, "a")
    return np.array([rate(max(int(step), 0)) for step in steps])


def log_of(steps, rates, total=None, run=None, **keys):
    """Without a total it is open-ended, as a CSV file is."""
    log = {"steps": column_of(np.array(steps)), "lr": column_of(np.array(rates, float))} | keys
    schedule = {"name": "run", "log": log | {"open_ended": total is None}}
    return designs.workspace(schedule, run={"steps": total or int(steps[-1]) + 1} | (run or {}))


def fit_of(schedule, total, steps, lag=0, style=".17g", is_open=False):
    rates = [float(format(x, style)) for x in rates_of(schedule, total, np.array(steps) - lag)]
    return fit(log_of(steps, rates, None if is_open else total))


def design_in(result):
    return {key: value for key, value in result.schedule.items() if key not in ("name", "meta")}


def random_phases(rng, family, warmup, total):
    rest, to = total - warmup, rng.choice([0, 0, "10%", "1%", "25%"])
    match family:
        case "constant":
            return [{"shape": "constant"}]
        case "inverse_sqrt":
            own = {} if warmup and rng.random() < 0.6 else {"timescale": rng.randint(10, total)}
            return [{"shape": family} | own]
        case "steps":
            tenths = sorted(rng.sample(range(2, 10), rng.randint(1, 3)))
            milestones = [warmup + rest * tenth // 10 for tenth in tenths]
            return [{"shape": family, "milestones": milestones, "factor": rng.choice([0.1, 0.5])}]
        case "restarts":
            growth = rng.choice([1, 1, 2])
            period = rest // rng.randint(2, 4 if growth == 1 else 7)
            more = {"period_mult": growth, "peak_mult": rng.choice([1, 1, 0.8])}
            return [{"shape": family, "period": period, "to": to} | more]
        case "stable":
            shape = rng.choice(["linear", "cosine", "one_minus_sqrt"])
            length = int(rest * rng.uniform(0.15, 0.6))
            return [{"shape": "constant"}, {"shape": shape, "length": length, "to": to}]
    phase = {"shape": family, "to": to or ("5%" if family == "exponential" else 0)}
    if family == "polynomial":
        phase["power"] = rng.choice([0.5, 0.9, 2, 3])
    if rng.random() < 0.25:
        phase["length"] = int(rest * rng.uniform(0.6, 1.4))
    return [phase]


@dataclass
class Sample:
    schedule: dict
    total: int
    steps: np.ndarray
    lag: int
    style: str
    is_open: bool
    is_whole: bool


def random_sample(family, seed):
    rng = random.Random(f"{family} {seed}")
    total = rng.choice([1000, 20_000, 500_000, rng.randint(300, 3000), rng.randint(3000, 100_000)])
    warmup = rng.choice([0, total // 10, total // 20, rng.randint(total // 50, total // 5)])
    schedule = {"peak_lr": rng.choice([3e-4, 2e-5, 0.1, 1.76e-3, 10 ** rng.uniform(-6, 0)])}
    if warmup:
        schedule["warmup"] = {"length": warmup, "start": rng.choice([0, 0, 0, "10%", "1%"])}
    schedule["phases"] = random_phases(rng, family, warmup, total)
    count = rng.choice([40, 100, 300])
    steps = np.arange(rng.choice([0, total // count]), total, total // count)
    if rng.random() < 0.3:
        steps = np.array(sorted(rng.sample(range(total), min(2 * count, total))))
    if not (is_whole := rng.random() < 0.6):
        steps = steps[: int(len(steps) * rng.uniform(0.3, 0.9))]
    style = rng.choice([".17g", ".17g", ".7g", ".4g", ".3g"])
    lag = rng.choice([0, 0, 0, 1, -1, 4])
    return Sample(schedule, total, steps, lag, style, rng.random() < 0.25, is_whole)


def check_sample(family, seed):
    """The fit is on the true curve, or it says that the points could not decide."""
    sample = random_sample(family, seed)
    truth, total, steps = sample.schedule, sample.total, sample.steps
    try:
        result = fit_of(truth, total, steps, sample.lag, sample.style, sample.is_open)
    except lrviz.InputError as refusal:
        if sample.is_whole or "Fit a log that goes further" not in str(refusal):
            raise
        return
    error, peak = result.schedule["meta"]["fit"], truth["peak_lr"]
    allowed = 2e-5 + 7 * 10.0 ** -int(sample.style[1:-1])
    assert result.summary.startswith("All "), result.summary

    logged = rates_of(truth, total, steps - sample.lag)
    inside = steps - error["lag"] < result.run.total
    fitted = rates_of(result.schedule, result.run.total, steps[inside] - error["lag"])
    if "fall behind" not in result.summary:
        assert np.abs(fitted - logged[inside]).max() <= 1.2 * allowed * peak, result.summary
    if not sample.is_whole:
        assert "extrapolated" in result.summary or "does not give" in result.summary
        return
    everywhere = np.linspace(steps[1], steps[-1] - 5, 300).round()
    gaps = rates_of(result.schedule, result.run.total, everywhere) - rates_of(
        truth, total, everywhere
    )
    # Sparse points leave a jump's step open, and a lag may pass for another slope.
    assert np.quantile(np.abs(gaps), 0.9) <= (allowed + 0.02) * peak, result.summary
    if len(sample.style) > 3:
        shapes = [[each["shape"] for each in s["phases"]] for s in (result.schedule, truth)]
        assert shapes[0] == shapes[1], result.summary


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_random_schedules_are_recovered(family, seed):
    check_sample(family, seed)
