"""Ports of schedulers whose absolute rates do not scale with a parameter group."""

import numpy as np
import pytest

import lrviz
from lrviz.analysis import edits
from lrviz.analysis.ports import ported
from lrviz.analysis.ports.workspace_keys import port_schedule, stored
from lrviz.formats import read
from lrviz.formats.targets import TARGETS
from lrviz.libraries.registry import LIBRARIES
from lrviz.libraries.torch.constructors import TORCH
from lrviz.libraries.transformers.constructors import GET_SCHEDULER
from tests.support.designs import native

GROUPS = {"optimizer": {"groups": [{"name": "slow", "match": "encoder", "lr_scale": 0.1}]}}
EPOCHS = {"epochs": 25, "steps_per_epoch": 4}


def grouped(name, run=None, lr=None, step_every=None, **args):
    call = name if "." in name else f"{TORCH}.{name}"
    return native(call, run, lr, step_every, keys=GROUPS, **args)


def warmed_up_cosine():
    members = [
        {"call": f"{TORCH}.LinearLR", "args": {"start_factor": 0.1, "total_iters": 10}},
        {"call": f"{TORCH}.CosineAnnealingLR", "args": {"T_max": 90, "eta_min": 0.01}},
    ]
    return grouped("SequentialLR", lr=1, schedulers=members, milestones=[10])


# Each with two of the group's rates.
CASES = {
    "one max_lr": (grouped("OneCycleLR", max_lr=0.1, total_steps=100), {0: 0.004, 29: 0.1}),
    "a max_lr each": (grouped("OneCycleLR", max_lr=[1, 0.5], total_steps=100), {0: 0.02, 29: 0.5}),
    "eta_min": (grouped("CosineAnnealingLR", lr=1, T_max=50, eta_min=0.05), {0: 0.1, 50: 0.05}),
    "eta_min above the group": (
        grouped("CosineAnnealingLR", EPOCHS, 1, "epoch", T_max=20, eta_min=0.2),
        {3: 0.1, 80: 0.2},
    ),
    "restarts": (
        grouped("CosineAnnealingWarmRestarts", lr=1, T_0=20, eta_min=0.02),
        {10: 0.06, 20: 0.1},
    ),
    "warmup and eta_min": (warmed_up_cosine(), {0: 0.01, 55: 0.055}),
    "CyclicLR": (grouped("CyclicLR", base_lr=0.1, max_lr=1, step_size_up=20), {0: 0.1, 20: 1}),
    "CyclicLR's lists": (
        grouped("CyclicLR", base_lr=0.1, max_lr=[1, 0.3], step_size_up=20),
        {0: 0.1, 20: 0.3},
    ),
    "transformers' min_lr": (
        native(
            GET_SCHEDULER,
            lr=1,
            name="cosine_with_min_lr",
            num_warmup_steps=0,
            scheduler_specific_kwargs={"min_lr": 0.2},
            keys=GROUPS,
        ),
        {0: 0.1, 50: 0.06},
    ),
    "DeepSpeed": (
        grouped("deepspeed.OneCycle", cycle_min_lr=0.1, cycle_max_lr=1, cycle_first_step_size=50),
        {0: 0.1, 50: 1},
    ),
}


@pytest.mark.parametrize("label", CASES)
def test_a_group_gets_the_originals_curve_on_every_backend(label):
    each, rates = CASES[label]
    for backend in ("torch", "keras", "optax"):
        lr = lrviz.trace(each, backend=backend, group="slow").lr
        assert lr[list(rates)] == pytest.approx(list(rates.values()), rel=1e-4), backend
    for target in ("keras", "optax"):
        assert TARGETS[target].write(each, None, None).proof


def test_rates_of_a_callback_and_floors_of_a_plateau_stay_absolute():
    function = {"function": "lambda epoch: 0.5 / (1 + epoch)"}
    callback = grouped("keras.callbacks.LearningRateScheduler", EPOCHS, 1, schedule=function)
    assert lrviz.trace(callback, backend="torch", group="slow").lr[4] == pytest.approx(0.25)
    plateau = grouped("ReduceLROnPlateau", EPOCHS, 1, "epoch", patience=1, min_lr=0.05)
    assert lrviz.trace(plateau, backend="keras", group="slow").lr[-1] == pytest.approx(0.05)


def test_a_backend_with_one_scheduler_for_all_groups_says_why_not():
    with pytest.raises(lrviz.InputError, match='the group "slow" is not just a scale'):
        lrviz.trace(warmed_up_cosine(), backend="transformers")
    factor = grouped("LambdaLR", EPOCHS, 1, "epoch", lr_lambda={"function": "lambda e: 0.9**e"})
    with pytest.raises(lrviz.InputError, match="every parameter group one rate"):
        lrviz.trace(factor, backend="keras")


def with_port(each, backend, name="a"):
    timeline = each.timeline(name)
    port = ported(timeline, LIBRARIES[backend])
    suffix, original = f"in {LIBRARIES[backend].label}", edits.schedule_data(each, name)
    return edits.added(each, port_schedule(original, stored(timeline, port), port, suffix))


@pytest.mark.parametrize("backend", ["keras", "optax"])
@pytest.mark.parametrize(
    ("step_every", "args"),
    [
        (None, {"epochs": 25, "steps_per_epoch": 391}),
        (None, {"total_steps": 9775, "three_phase": True, "anneal_strategy": "linear"}),
        (None, {"total_steps": 9775, "pct_start": 0}),
        ("epoch", {"total_steps": 25, "pct_start": 0.2}),
    ],
)
def test_an_ordinary_one_cycle_is_added_as_a_port_and_reopens(backend, step_every, args):
    run = {"epochs": 25, "steps_per_epoch": 391}
    each = grouped("OneCycleLR", run, None, step_every, max_lr=0.1, **args)
    saved = read(lrviz.export(with_port(each, backend), "yaml"))
    name = saved.schedules[1].name
    assert saved.timeline(name).native.backend == backend
    for group in (None, "slow"):
        ours, torchs = lrviz.trace(saved, name, group=group), lrviz.trace(each, group=group)
        np.testing.assert_allclose(ours.lr, torchs.lr, rtol=0, atol=1e-6)


def test_a_changed_scale_is_told_and_a_curve_per_group_is_not_added():
    told = TARGETS["keras"].write(CASES["one max_lr"][0], None, None).conditions
    assert 'the port gives "slow" a scale of 1.' in told[0]
    with pytest.raises(lrviz.InputError, match="Each group needs a schedule of its own"):
        with_port(CASES["eta_min"][0], "keras")


def test_a_port_of_a_port_has_one_suffix():
    once = with_port(native(f"{TORCH}.ExponentialLR", lr=0.1, gamma=0.9), "keras")
    assert list(with_port(once, "optax", "a in Keras").timelines)[1:] == [
        "a in Keras",
        "a in optax",
    ]
