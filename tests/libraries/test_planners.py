"""A planner uses the framework's own classes wherever they give the curve."""

import pytest

from lrviz.libraries.codegen.python_code import with_values
from lrviz.libraries.registry import LIBRARIES
from tests.support.designs import workspace

WARMUP = {"length": 10}
GROUPS = {"groups": [{"name": "slow", "match": ["a"], "lr_scale": 0.1}]}


def plan(backend, **design):
    return LIBRARIES[backend].plan(workspace(**design).timeline())


@pytest.mark.parametrize(
    ("design", "torch", "keras"),
    [
        ({}, "ConstantLR", "ExponentialDecay"),
        ({"warmup": WARMUP}, "LinearLR", "PolynomialDecay"),
        (
            {"warmup": WARMUP, "phases": [{"shape": "cosine", "to": "10%"}]},
            "SequentialLR LinearLR CosineAnnealingLR",
            "CosineDecay",
        ),
        (
            {"phases": [{"shape": "cosine", "length": 50, "to": "10%"}]},
            "SequentialLR CosineAnnealingLR ConstantLR",
            "CosineDecay",
        ),
        (
            {"warmup": WARMUP | {"mode": "overlap"}, "phases": [{"shape": "linear"}]},
            "SequentialLR LinearLR LinearLR",
            "Phases PolynomialDecay PolynomialDecay",
        ),
        (
            {"phases": [{"shape": "steps", "milestones": [30, 60]}]},
            "MultiStepLR",
            "PiecewiseConstantDecay",
        ),
        ({"phases": [{"shape": "exponential", "to": "1%"}]}, "ExponentialLR", "ExponentialDecay"),
        ({"phases": [{"shape": "polynomial"}]}, "PolynomialLR", "PolynomialDecay"),
        (
            {"phases": [{"shape": "restarts", "period": 10, "period_mult": 2}]},
            "CosineAnnealingWarmRestarts",
            "CosineRestarts",
        ),
        ({"phases": [{"shape": "one_minus_sqrt"}]}, "LambdaLR", "OneMinusSqrtDecay"),
        (
            {"phases": [{"shape": "cosine", "to": "10%"}], "optimizer": GROUPS},
            "LambdaLR",
            "CosineDecay",
        ),
    ],
)
def test_classes_chosen(design, torch, keras):
    for backend, expected in (("torch", torch), ("keras", keras)):
        names = [call.name.rpartition(".")[2] for call in plan(backend, **design).call.calls()]
        assert " ".join(names) == expected


def test_compare_shows_values_and_says_what_was_translated():
    design = {"peak_lr": 3e-4, "warmup": WARMUP, "phases": [{"shape": "cosine", "to": 3e-5}]}
    torch, keras = (" ".join(with_values(plan(b, **design)).split()) for b in ("torch", "keras"))
    assert "# a rate, not a fraction of the peak eta_min=3e-5," in torch
    assert "alpha=0.1, # a fraction of the peak" in keras
    assert "# Keras counts the decay after the warmup decay_steps=90," in keras
