"""Exported code, run without lrviz on a real model: the weights move by the plotted rates."""

import ast
import subprocess
import sys

import numpy as np
import pytest

import lrviz
from tests.support.designs import random_data, workspace
from tests.support.exports import Batch

STEPS, HALFWAY = 40, 17
COSINE = {"warmup": {"length": 6}, "phases": [{"shape": "cosine", "to": "10%"}]}
WSD = {
    "warmup": {"length": 4, "shape": "cosine", "mode": "scale"},
    "min_lr": "2%",
    "phases": [
        {"shape": "restarts", "length": 15, "period": 4, "period_mult": 2, "to": "30%"},
        {"shape": "one_minus_sqrt"},
    ],
}
DROPS = {"warmup": {"length": 5}, "phases": [{"shape": "steps", "milestones": [10, 30]}]}
SGD = {"name": "sgd"}


def design(optimizer, shape=COSINE, accumulation=1):
    run = {"steps": STEPS, "accumulation": accumulation}
    return workspace(run=run, peak_lr=0.1, optimizer=optimizer, **shape)


def grouped(*matches, **optimizer):
    scales = zip(("first", "second"), matches, (0.01, 3), strict=False)
    groups = [{"name": name, "match": [match], "lr_scale": scale} for name, match, scale in scales]
    return optimizer | {"groups": groups}


TRAINED = {
    "cosine": design(SGD),
    "adamw": design({}),
    "adam": design({"name": "adam"}),
    "drops": design(SGD, DROPS),
    "our classes": design(SGD, WSD),
    "accumulation": design(SGD, WSD, accumulation=3),
    "loss scale": design(SGD | {"loss_scale": 128}),
    "groups": design(grouped("backbone", **SGD)),
    "groups, accumulation": design(grouped("backbone", loss_scale=64), WSD, accumulation=2),
    "first match wins": design(grouped("backbone", "bias", **SGD)),
}
DECAYED = {
    "default": design({"weight_decay": 0.5}),
    "by layer": design({"weight_decay": 0.5, "no_decay": ["backbone"]}),
    "lamb": design({"name": "lamb", "weight_decay": 0.5}),
    "no exclusions": design({"weight_decay": 0.5, "no_decay": []}),
    "groups": design(grouped("backbone", weight_decay=0.5)),
}
SETTINGS = {
    "AdamW": ({}, {"betas": [0.9, 0.999], "epsilon": 1e-8}),
    "Adam": (
        {"name": "adam", "betas": [0.8, 0.95], "epsilon": 1e-6, "loss_scale": 128},
        {"betas": [0.8, 0.95], "epsilon": 1e-6, "loss_scale": 128},
    ),
    "SGD": ({"name": "sgd", "momentum": 0.9}, {"momentum": 0.9}),
}
RANDOM = {seed: lrviz.Workspace.from_data(random_data(seed)) for seed in range(1000, 1025)}


@pytest.fixture(scope="module")
def results(backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp(backend)
    first, later = Batch(backend, folder), Batch(backend, folder)
    for index, (key, each) in enumerate(TRAINED.items()):
        checkpoint = f"{index}.keras"
        first.add(f"first half: {key}", "train", each, updates=HALFWAY, save=checkpoint)
        later.add(f"rest: {key}", "resume", each, updates=STEPS - HALFWAY, checkpoint=checkpoint)
    for key, each in DECAYED.items():
        first.add(f"decay: {key}", "train", each, updates=STEPS, start=1.0, gradient=0.0)
    for key, (optimizer, _) in SETTINGS.items():
        first.add(f"settings: {key}", "settings", design(optimizer))
    for seed, each in RANDOM.items():
        name = each.schedules[-1].name
        first.add(f"random: {seed}", "rates", each, name, updates=each.timeline(name).total)
    first.add("no match", "train", design(grouped("backbone", "encoder")), updates=1)
    return first.run() | later.run()


def assert_moves(moves, expected):
    # A float32 weight near 1 moves in steps of 6e-8.
    np.testing.assert_allclose(moves, expected, rtol=0, atol=2e-7)


@pytest.mark.parametrize("key", TRAINED)
def test_weights_move_by_the_plotted_rates_across_a_save_and_load(backend, results, key):
    first, rest = results[f"first half: {key}"], results[f"rest: {key}"]
    assert isinstance(first, dict), first
    assert isinstance(rest, dict), rest
    groups = [group.name for group in TRAINED[key].timeline().optimizer.groups]
    owner = dict.fromkeys(["backbone", "backbone bias", "backbone norm"], "first")
    owner |= {"head": None, "head bias": "second"}
    for weight, group in owner.items():
        plotted = lrviz.trace(TRAINED[key], None, backend, group if group in groups else None)
        # Adam's float32 bias correction is good to about 3e-5 of each rate.
        np.testing.assert_allclose(first[weight] + rest[weight], plotted.lr, rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize(
    ("key", "shares"),
    [
        ("default", [1, 0, 0, 1, 0]),
        ("lamb", [1, 0, 0, 1, 0]),
        ("by layer", [0, 0, 0, 1, 1]),
        ("no exclusions", [1, 1, 1, 1, 1]),
        ("groups", [0.01, 0, 0, 1, 0]),
    ],
)
def test_weight_decay_follows_the_rate_and_spares_the_exclusions(backend, results, key, shares):
    decay = 0.5 * lrviz.trace(DECAYED[key], backend=backend).lr
    weights = ["backbone", "backbone bias", "backbone norm", "head", "head bias"]
    for weight, share in zip(weights, shares, strict=True):
        assert_moves(results[f"decay: {key}"][weight], share * decay)


@pytest.mark.parametrize("key", SETTINGS)
def test_optimizer_settings_are_written_out(results, key):
    given = {name: value for name, value in results[f"settings: {key}"].items() if value}
    assert given == {"class": key} | SETTINGS[key][1]


@pytest.mark.parametrize("seed", RANDOM)
def test_random_exports_give_the_traced_rates(backend, results, seed):
    traced = lrviz.trace(RANDOM[seed], RANDOM[seed].schedules[-1].name, backend).lr
    tolerance = 0 if backend == "torch" else 3e-7 * traced.max()
    np.testing.assert_allclose(results[f"random: {seed}"], traced, rtol=0, atol=tolerance)


def test_a_pattern_that_matches_nothing_is_an_error(results):
    assert "ValueError: The pattern 'encoder' of the group 'second' matches" in results["no match"]


def test_keras_without_the_model_and_after_loading(tmp_path):
    batch = Batch("keras", tmp_path)
    still = {"updates": HALFWAY, "start": 1.0, "gradient": 0.0, "give_model": False}
    for key in ("default", "by layer", "groups"):
        batch.add(f"no model: {key}", "train", DECAYED[key], save=f"{key}.keras", **still)
    rest = {"updates": STEPS - HALFWAY, "checkpoint": "default.keras"}
    batch.add("exclusions", "resume_with_exclusions", DECAYED["default"], **rest)
    results = batch.run()

    decay = 0.5 * lrviz.trace(DECAYED["default"], backend="keras").lr
    before, after = results["no model: default"], results["exclusions"]
    assert before["warnings"] == []
    assert_moves(before["head"] + after["head"], decay)
    assert_moves(before["backbone norm"] + after["backbone norm"], 0 * decay)
    assert "cannot match the names of layers" in results["no model: by layer"]["warnings"][0]
    assert "call build_optimizer(model)" in results["no model: groups"]


HOSTILE = ['"""\nimport os\n"""', "a\\", "'; raise SystemExit #", "\\N{x} {0} %s", "é\u2028\r\x0c"]


@pytest.mark.parametrize("target", ["torch", "keras", "optax", "lightning"])
@pytest.mark.parametrize("text", HOSTILE)
def test_names_stay_text(target, text):
    def exported(text):
        optimizer = {"no_decay": [text], "groups": [{"name": text, "match": text, "lr_scale": 2}]}
        parent = {"name": text, "peak_lr": 1.0, "optimizer": optimizer}
        branch = {"name": text + "2", "from": {"schedule": text, "at": 5}}
        return ast.parse(lrviz.export(workspace(parent, branch), target, text + "2"))

    def structure(tree):
        return [type(node) for node in ast.walk(tree)]

    assert structure(exported(text)) == structure(exported("plain"))
    assert text in ast.get_docstring(exported(text), clean=False)


def test_exports_pass_a_linter(tmp_path):
    for index, each in enumerate([*TRAINED.values(), *DECAYED.values(), *RANDOM.values()]):
        for target in ("torch", "keras", "optax", "lightning"):
            text = lrviz.export(each, target, each.schedules[-1].name)
            assert "lrviz" not in text
            (tmp_path / f"{target}_{index}.py").write_text(text, encoding="utf-8")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F,E9,W,I", tmp_path]
    linted = subprocess.run(command, capture_output=True, text=True)
    assert linted.returncode == 0, linted.stdout


def test_differences_between_the_optimizers_are_said():
    each = design({"name": "sgd", "weight_decay": 1e-4, "momentum": 0.9})
    for target in ("torch", "keras"):
        assert "add weight decay to the gradient" in lrviz.export(each, target)
        assert "add weight decay" not in lrviz.export(design({}), target)


def test_keras_warns_when_an_epoch_does_not_divide_into_updates():
    run = {"epochs": 2, "dataset_size": 100, "batch_size": 10}
    assert "train for 24 batches" in lrviz.export(workspace(run=run | {"accumulation": 3}), "keras")
    assert "train for" not in lrviz.export(workspace(run=run | {"accumulation": 5}), "keras")
