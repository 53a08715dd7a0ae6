"""A parent is trained and saved; a new process goes on from the branch's export."""

import numpy as np
import pytest

import lrviz
from tests.support.designs import workspace
from tests.support.exports import Batch

AT, END = 12, 30
GROUPS = {"groups": [{"name": "backbone", "match": ["backbone"], "lr_scale": 0.01}]}


def forked(parent=None, **branch):
    main = {
        "name": "parent",
        "peak_lr": 0.1,
        "warmup": {"length": 4},
        "phases": [{"shape": "cosine", "to": "10%"}],
    }
    fork = {
        "name": "branch",
        "from": {"schedule": "parent", "at": AT},
        "phases": [{"shape": "one_minus_sqrt", "to": "2%"}],
    }
    run = {"steps": END} | branch.pop("run", {})
    return workspace(main | (parent or {}), fork | branch | {"run": run}, run={"steps": 20})


FORKS = {
    "cooldown": forked(),
    "at the parent's end": forked(
        {"run": {"steps": AT}}, phases=[{"shape": "linear", "to": "50%"}]
    ),
    "with a drop": forked(phases=[{"shape": "constant", "to": "5%"}]),
    "groups, accumulation": forked({"optimizer": GROUPS, "run": {"accumulation": 2}}),
    "more accumulation": forked(run={"accumulation": 3}),
    "groups added": forked({"run": {"accumulation": 2}}, optimizer=GROUPS | {"weight_decay": 0}),
    "another optimizer": forked(optimizer={"name": "sgd"}),
}
LESS_DECAY = forked({"optimizer": {"weight_decay": 0.5}}, optimizer={"weight_decay": 0.25})


@pytest.fixture(scope="module")
def results(backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp(backend)
    parents, branches = Batch(backend, folder), Batch(backend, folder)
    for index, (key, each) in enumerate(FORKS.items()):
        parents.add(f"parent: {key}", "train", each, "parent", updates=AT, save=f"{index}.keras")
        branches.add(f"branch: {key}", "branch", each, "branch", checkpoint=f"{index}.keras")
    cooldown = FORKS["cooldown"]
    for key, updates in (("early", AT - 3), ("late", AT + 1)):
        parents.add(
            f"{key} parent", "train", cooldown, "parent", updates=updates, save=f"{key}.keras"
        )
        branches.add(key, "branch", cooldown, "branch", checkpoint=f"{key}.keras")
    part = {"checkpoint": "0.keras", "updates": 5, "save": "part.keras"}
    branches.add("part", "branch", cooldown, "branch", **part)
    branches.add(
        "rest", "resume", cooldown, "branch", updates=END - AT - 5, checkpoint="part.keras"
    )
    still = {"start": 1.0, "gradient": 0.0}
    parents.add("decayed", "train", LESS_DECAY, "parent", updates=AT, save="decay.keras", **still)
    branches.add("less decay", "branch", LESS_DECAY, "branch", checkpoint="decay.keras", **still)
    return parents.run() | branches.run()


def assert_plotted(moves, fork, backend, group=None):
    plotted = lrviz.trace(fork, "branch", backend, group).lr
    np.testing.assert_allclose(moves, plotted, rtol=1e-4, atol=2e-9)


@pytest.mark.parametrize("key", FORKS)
def test_the_branch_goes_on_at_its_plotted_rates(backend, results, key):
    parent, branch = results[f"parent: {key}"], results[f"branch: {key}"]
    assert isinstance(branch, dict), branch
    assert_plotted(parent["head"] + branch["head"], FORKS[key], backend)
    if "groups" in key:
        plotted = lrviz.trace(FORKS[key], "branch", backend, "backbone").lr
        np.testing.assert_allclose(branch["backbone"], plotted[AT:], rtol=1e-4)


@pytest.mark.parametrize("key", FORKS)
def test_the_weights_and_the_optimizers_state_are_kept(results, key):
    saved, loaded = results[f"parent: {key}"]["state"], results[f"branch: {key}"]["state"]
    assert saved["moment"] == pytest.approx(1 - 0.9**AT, rel=1e-5)
    assert loaded == (saved | {"moment": 0} if key == "another optimizer" else saved)


def test_an_earlier_checkpoint_follows_the_parent_first(backend, results):
    moves = results["early parent"]["head"] + results["early"]["head"]
    assert_plotted(moves, FORKS["cooldown"], backend)


def test_a_later_checkpoint_is_refused(results):
    assert results["late"].startswith("ValueError")
    assert "13" in results["late"]
    assert "at update 12" in results["late"]


def test_a_branch_resumes_from_its_own_checkpoint(backend, results):
    parts = [results[key]["head"] for key in ("parent: cooldown", "part", "rest")]
    assert_plotted(np.concatenate(parts), FORKS["cooldown"], backend)


def test_a_branch_trains_with_its_own_weight_decay(backend, results):
    decay = 0.25 * lrviz.trace(LESS_DECAY, "branch", backend).lr[AT:]
    np.testing.assert_allclose(results["less decay"]["head"], decay, rtol=0, atol=2e-7)


@pytest.mark.parametrize("target", ["torch", "keras"])
def test_the_export_shows_the_lines_that_load_the_checkpoint(target):
    docstring = lrviz.export(FORKS["cooldown"], target, "branch").split('"""')[1]
    assert "At update 12" in docstring
    assert "load_trunk_checkpoint(model, " in docstring
