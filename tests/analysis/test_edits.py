"""Renaming, removing, merging and rescaling."""

import numpy as np
import pytest

import lrviz
from lrviz.analysis import edits
from lrviz.analysis.rescale import rescale
from lrviz.model.run import Run
from tests.support.designs import workspace

FAMILY = workspace(
    {"name": "parent", "peak_lr": 1},
    {"name": "other", "peak_lr": 2},
    {"name": "child", "from": {"schedule": "parent", "at": 10}},
    {"name": "grandchild", "from": {"schedule": "child", "at": 20}},
)


def parents(each):
    return {name: line.parent and line.parent.name for name, line in each.timelines.items()}


def test_a_renamed_parent_keeps_its_branches():
    assert parents(edits.renamed(FAMILY, "parent", "main"))["child"] == "main"


def test_a_removed_parent_takes_its_branches_or_hands_them_on():
    assert parents(edits.removed(FAMILY, "parent")) == {"other": None}
    moved = edits.removed(FAMILY, "parent", new_parent="other")
    assert parents(moved) == {"other": None, "child": "other", "grandchild": "child"}


def test_merging_keeps_every_run_and_every_branch():
    first = workspace(name="parent", run={"epochs": 2, "steps_per_epoch": 5, "accumulation": 4})
    both = edits.merged([first, FAMILY])
    assert parents(both)["child"] == "parent 2"
    assert both.timeline("parent").total == 10
    assert both.timeline("grandchild").run == FAMILY.run


def test_a_branch_inherits_the_optimizer_key_by_key():
    parent = {"name": "a", "peak_lr": 1, "optimizer": {"name": "adam", "weight_decay": 0.3}}
    branch = {"name": "b", "from": {"schedule": "a", "at": 1}, "optimizer": {"epsilon": 0.5}}
    settings = workspace(parent, branch).timeline("b").optimizer
    assert (settings.name, settings.weight_decay, settings.epsilon) == ("adam", 0.3, 0.5)


OLD = workspace(
    run={"steps": 8000, "batch_size": 16, "steps_per_epoch": 800, "sequence_length": 10},
    peak_lr=1e-3,
    min_lr=1e-5,
    warmup={"length": 400, "start": 1e-4},
    phases=[
        {"shape": "steps", "length": "4 epochs", "milestones": [1600, "30%"], "factor": 0.5},
        {"shape": "restarts", "length": "256k tokens", "period": 800, "to": "10%"},
        {"shape": "linear", "to": 0},
    ],
)


@pytest.mark.parametrize(("rule", "factor"), [("keep", 1), ("sqrt", 2), ("linear", 4)])
@pytest.mark.parametrize("batch", [{"devices": 4}, {"batch_size": 32, "accumulation": 2}])
def test_a_rescaled_copy_has_the_same_curve_over_the_data(batch, rule, factor):
    result = rescale(OLD, "a", Run.from_data(batch), rule)
    old, new = (lrviz.trace(result.workspace, name).lr for name in ("a", "a, batch 64"))
    assert result.new.run.steps_per_epoch == 200
    # Up to the end of the restarts, whose last rate depends on how fine the steps are.
    np.testing.assert_allclose(new[:1300], factor * old[::4][:1300], rtol=1e-9)
    np.testing.assert_allclose(new, factor * old[::4], rtol=2e-3)


def test_the_unconverted_copy_is_the_old_curve_cut_short():
    result = rescale(OLD, "a", Run.from_data({"devices": 2}), "keep")
    mistake = lrviz.trace(
        edits.added(OLD, result.unconverted.to_data()), result.unconverted.name
    ).lr
    np.testing.assert_allclose(mistake, lrviz.trace(OLD).lr[:4000])
    assert result.with_old_step_counts() == [
        "Training for 8,000 steps would see 2 × the data.",
        f"Stopped after the same data, at step 4,000, the run would end at "
        f"{mistake[-1] / 1e-5:.3g}% of the peak instead of 1%.",
        "The warmup would take 10% of that run instead of 5%.",
    ]


def test_a_smaller_batch_runs_past_the_old_end():
    outcomes = rescale(OLD, "a", Run.from_data({"batch_size": 8}), "keep").with_old_step_counts()
    assert "last 8,000 steps past the schedule's end" in outcomes[1]


def test_rescaling_needs_the_batch_size():
    with pytest.raises(lrviz.InputError, match=r"Give run\.batch_size"):
        rescale(FAMILY, "parent", Run.from_data({"devices": 2}), "keep")
