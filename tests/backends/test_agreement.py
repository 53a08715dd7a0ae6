"""Both real backends against the closed form, and against each other."""

import os

import numpy as np
import pytest

import lrviz
from lrviz.analysis.compare import compare
from tests.support import closed_form
from tests.support.designs import data, random_data

SEEDS = range(int(os.environ.get("LRVIZ_SEEDS", "250")))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_designs_follow_the_closed_form(seed):
    drawn = random_data(seed)
    workspace, name = lrviz.Workspace.from_data(drawn), drawn["schedules"][-1]["name"]
    groups = {None: 1.0} | ({"slow": 0.01} if "optimizer" in drawn["schedules"][0] else {})
    for group, scale in groups.items():
        expected = closed_form.curve(drawn, name) * scale
        peak = max(expected.max(), drawn["schedules"][0]["peak_lr"] * scale)
        torch, keras = (lrviz.trace(workspace, name, each, group) for each in ("torch", "keras"))
        assert (torch.error, keras.error) == (None, None)
        np.testing.assert_allclose(torch.lr, expected, rtol=0, atol=2e-8 * peak)
        np.testing.assert_allclose(keras.lr, expected, rtol=0, atol=5e-6 * peak)
        assert min(torch.lr.min(), keras.lr.min()) >= 0
        assert compare(torch, keras, peak).agree


LONG = 20_000_000


@pytest.mark.parametrize(
    "design",
    [
        {"warmup": {"length": LONG - 100}, "phases": [{"shape": "cosine"}]},
        {"phases": [{"shape": "polynomial", "power": 0.5}]},
        {"phases": [{"shape": "polynomial", "power": 900}]},
        {"phases": [{"shape": "restarts", "period": 41}]},
        {"phases": [{"shape": "restarts", "period": 7, "peak_mult": 0.9999999}]},
        {"phases": [{"shape": "restarts", "period": 1, "period_mult": 2}]},
        {"phases": [{"shape": "steps", "milestones": [LONG - 51]}]},
        {"phases": [{"shape": "constant"}, {"shape": "one_minus_sqrt", "length": 33}]},
    ],
)
def test_float32_does_not_bend_the_longest_run(design):
    drawn = data(run={"steps": LONG}, **design)
    lr = lrviz.trace(lrviz.Workspace.from_data(drawn), backend="keras").lr
    steps = [*range(300), *range(300, LONG, 9973), *range(2**24 - 99, 2**24 + 99)]
    steps += range(LONG - 300, LONG)
    expected = list(map(closed_form.rate_function(drawn, "a"), steps))
    np.testing.assert_allclose(lr[steps], expected, rtol=0, atol=5e-6)


@pytest.mark.parametrize("backend", ["torch", "keras"])
def test_a_run_that_ends_early_in_its_warmup_is_exact_at_its_own_scale(backend):
    drawn = data(run={"steps": 20}, warmup={"length": 1_000_000}, phases=[{"shape": "cosine"}])
    lr = lrviz.trace(lrviz.Workspace.from_data(drawn), backend=backend).lr
    np.testing.assert_allclose(lr, np.arange(20) / 1_000_000, rtol=1e-6)
