"""The line under the chart, where it cannot speak for every curve."""

import pytest
from playwright.sync_api import expect

import lrviz
from lrviz.model.limits import MAX_STEPS
from tests.support.app import LOADING_MS
from tests.support.designs import data, workspace


def test_a_scheduler_that_raises_leaves_the_other_verdicts(visit):
    short = {"call": "torch.optim.lr_scheduler.OneCycleLR", "args": {"max_lr": 1, "total_steps": 9}}
    app = visit().open(workspace({"name": "a in torch", "peak_lr": 1}, {"name": "short"} | short))
    expect(app.verdict).to_contain_text("short: torch stopped after 10 steps with ValueError")
    expect(app.verdict).to_contain_text('torch and Keras agree at every step of "a in torch"')
    assert "in torch in torch" not in app.page.locator("body").inner_text()


def test_runs_too_long_to_hold_are_all_drawn_and_traced_when_selected(visit):
    designs = [
        {
            "name": name,
            "call": "keras.optimizers.schedules.CosineDecay",
            "args": {"initial_learning_rate": peak, "decay_steps": MAX_STEPS},
            "optimizer": {"groups": [{"name": "slow", "match": "x", "lr_scale": 0.1}]},
        }
        for name, peak in (("a", 1), ("b", 2))
    ]
    view = {"view": {"backends": ["keras", "optax"]}}
    app = visit().open(lrviz.Workspace.from_data(data(*designs, run={"steps": MAX_STEPS}) | view))
    expect(app.verdict).to_contain_text('agree at every step of "a"')
    expect(app.verdict).to_contain_text('Select "b" to trace it in full.')
    first = [rates[0] for rates in app.curves().values()]
    assert first == pytest.approx([1, 1, 0.1, 0.1, 2, 2, 0.2, 0.2])

    rows = app.tab("Values").page.get_by_role("row").filter(has_text="Keras")
    expect(rows.filter(has_text="a · slow").get_by_role("cell").last).to_have_text("1000000")
    expect(rows.filter(has_text="b · slow")).to_contain_text("not traced")
    app.page.locator(".st-key-select-1 button").click()
    expect(app.verdict).to_contain_text('agree at every step of "b"', timeout=LOADING_MS)
