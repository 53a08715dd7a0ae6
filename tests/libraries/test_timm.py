"""timm's schedulers against the real classes, stepped as its train.py steps them."""

import json
from contextlib import suppress

import numpy as np
import pytest
import torch

import lrviz
from lrviz.analysis.resume.scenarios import correct_code, scenarios
from lrviz.engine.tracer import trace_all
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.errors import Inexpressible
from tests.support import closed_form, timm_loop
from tests.support.designs import data, native, random_data

RUN = {"epochs": 20, "steps_per_epoch": 6}
WARMUP = {"warmup_t": 3, "warmup_lr_init": 1e-3}
CYCLES = {"t_initial": 3, "cycle_mul": 2.0, "cycle_decay": 0.5, "cycle_limit": 2}
CALLS = [
    ("Cosine", {"t_initial": 20, "lr_min": 1e-3} | WARMUP),
    ("Cosine", {"t_initial": 90, "warmup_t": 10, "warmup_prefix": True, "t_in_epochs": False}),
    ("Cosine", CYCLES | WARMUP),
    ("Cosine", CYCLES | {"lr_min": 0.01, "k_decay": 1.5, "cycle_mul": 1.5, "cycle_limit": 3}),
    ("Step", {"decay_t": 6, "decay_rate": 0.5}),
    ("Step", {"decay_t": 2.4, "decay_rate": 0.9} | WARMUP),
    ("MultiStep", {"decay_t": [8, 14], "decay_rate": 0.1} | WARMUP),
    ("MultiStep", {"decay_t": [2, 14], "decay_rate": 0.1, "warmup_prefix": False} | WARMUP),
    ("MultiStep", {"decay_t": [1, 9], "decay_rate": 0.5}),
    ("MultiStep", {"decay_t": [14, 5, 9, 7], "decay_rate": 0.5}),
    ("Poly", {"t_initial": 18, "power": 2.0, "lr_min": 1e-3} | WARMUP),
    ("Poly", CYCLES | {"cycle_mul": 1.0, "cycle_limit": 5}),
    ("Tanh", {"t_initial": 20, "lb": -2.0} | WARMUP),
    ("Tanh", CYCLES | {"lb": -2.0, "lr_min": 1e-3}),
]


def timm(kind, run=RUN, step_every=None, **args):
    return native(f"timm.scheduler.{kind}LRScheduler", run, 0.1, step_every, **args)


def real_rates(kind, args):
    optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=0.1)
    scheduler = getattr(timm_loop.schedulers, f"{kind}LRScheduler")(optimizer, **args)
    return timm_loop.train(optimizer, scheduler, 120, epoch=6)


def exported(workspace, more=""):
    code = {}
    exec(lrviz.export(workspace, "timm") + more, code)
    return code


def exported_rates(workspace):
    code = exported(workspace)
    optimizer = code["build_optimizer"](torch.nn.Linear(1, 1))
    return timm_loop.train(optimizer, code["build_scheduler"](optimizer), 120, epoch=6)


@pytest.mark.parametrize(("kind", "args"), CALLS)
def test_the_trace_the_export_and_the_ports_give_the_real_rates(kind, args):
    workspace, expected = timm(kind, **args), real_rates(kind, args)
    assert lrviz.trace(workspace).lr.tolist() == expected
    assert exported_rates(workspace) == expected
    for backend in ("torch", "optax"):
        np.testing.assert_allclose(lrviz.trace(workspace, backend=backend).lr, expected, atol=1e-6)


def test_noise_is_traced_and_not_ported():
    args = {"t_initial": 20, "noise_range_t": [5, 15]}
    rates = lrviz.trace(timm("Cosine", **args)).lr.tolist()
    assert rates == real_rates("Cosine", args) != real_rates("Cosine", {"t_initial": 20})
    with pytest.raises(lrviz.InputError, match="noise_range_t"):
        lrviz.export(timm("Cosine", **args), "torch")


def test_a_negative_warmup_has_no_port_and_an_assertion_is_quoted():
    with pytest.raises(lrviz.InputError, match="a negative warmup_t"):
        lrviz.export(timm("Cosine", t_initial=20, warmup_t=-1), "torch")
    with pytest.raises(lrviz.InputError, match="AssertionError: assert lb < ub"):
        lrviz.trace(timm("Tanh", t_initial=20, lb=5))


def test_the_export_names_the_call_that_moves_it():
    assert "scheduler.step(epoch + 1)" in lrviz.export(timm("Cosine", t_initial=20), "timm")
    by_update = timm("Cosine", t_initial=120, t_in_epochs=False)
    assert "scheduler.step_update(num_updates)" in lrviz.export(by_update, "timm")


@pytest.mark.parametrize("step_every", ["epoch", "update"])
def test_torchs_milestones_are_ported_one_higher(step_every):
    steps = native("torch.optim.lr_scheduler.MultiStepLR", RUN, 0.1, step_every, milestones=[5, 9])
    assert exported_rates(steps) == pytest.approx(lrviz.trace(steps).lr.tolist())


def test_random_designs_follow_the_closed_form_or_are_refused():
    planned = 0
    for seed in range(400):
        drawn = random_data(seed)
        name = drawn["schedules"][-1]["name"]
        with suppress(Inexpressible):
            rates = lrviz.trace(lrviz.Workspace.from_data(drawn), name, "timm").lr
            expected, planned = closed_form.curve(drawn, name), planned + 1
            np.testing.assert_allclose(rates, expected, rtol=0, atol=1e-9 * expected.max())
    assert planned > 15


@pytest.mark.parametrize(
    ("design", "reason"),
    [
        ({"phases": [{"shape": "inverse_sqrt", "timescale": 5}]}, "no inverse_sqrt phase"),
        ({"phases": [{"shape": "steps", "milestones": [0, 9]}]}, "no drop at step 0"),
        (
            {
                "phases": [{"shape": "cosine", "to": "10%"}],
                "optimizer": {"groups": [{"name": "slow", "match": "a", "lr_scale": 0.1}]},
            },
            "parameter group's scale",
        ),
    ],
)
def test_what_it_lacks_is_named(design, reason):
    workspace = lrviz.Workspace.from_data(data({"name": "a", "peak_lr": 0.1} | design, run=RUN))
    with pytest.raises(lrviz.InputError, match=reason):
        lrviz.export(workspace, "timm")


@pytest.mark.parametrize(
    ("workspace", "code", "label"),
    [
        (timm("Cosine", t_initial=120), "unfinished", "Step it once per update"),
        (timm("Cosine", t_initial=20, t_in_epochs=False), "ends-early", "Step it once per epoch"),
        (timm("Tanh", t_initial=20, lr_min=0.5), "floor-above-peak", "Set lr_min to 0.01"),
        (timm("Poly", t_initial=20, cycle_limit=3), "no-restart", "Set t_initial to 10"),
        (timm("Step", decay_t=1, decay_rate=0.1), "ends-early", "Set decay_rate to 0.79"),
        (timm("MultiStep", decay_t=[9, 30], decay_rate=0.1), "unfinished", "Move its drops"),
        (timm("Step", decay_t=5, warmup_t=25), "warmup-never-ends", ""),
    ],
)
def test_a_mistake_is_found_and_fixed(workspace, code, label):
    [finding] = [each for each in lrviz.check(workspace) if each.code == code]
    assert finding.fix_label.startswith(label)
    assert code not in [each.code for each in lrviz.check(finding.fix)]


def test_t_in_epochs_decides_how_it_is_stepped():
    with pytest.raises(lrviz.InputError, match="with t_in_epochs on it is stepped once per epoch"):
        timm("Cosine", step_every="update", t_initial=20)
    with pytest.raises(lrviz.InputError, match="t_in_epochs is on, so it counts epochs"):
        timm("Cosine", run={"steps": 100}, t_initial=20)


def test_a_hydra_config_opens_in_epochs(tmp_path):
    args = {"t_initial": 20} | WARMUP
    config = {
        "optimizer": {"_target_": "torch.optim.SGD", "lr": 0.1},
        "scheduler": {"_target_": "timm.scheduler.cosine_lr.CosineLRScheduler"} | args,
    }
    (path := tmp_path / "config.yaml").write_text(json.dumps(config))
    workspace = lrviz.load(path, steps=120, steps_per_epoch=6)
    assert lrviz.trace(workspace).lr.tolist() == real_rates("Cosine", args)


def test_resuming_as_its_code_does_keeps_the_curve_and_the_other_ways_do_not(tmp_path):
    args = {"t_initial": 20} | WARMUP
    workspace, expected = timm("Cosine", **args), real_rates("Cosine", args)
    ways = scenarios(workspace.timeline(), LIBRARIES["timm"], 60)
    right, unstepped, from_0 = (c.lr.tolist() for c in trace_all([way.request for way in ways]))
    assert right == expected
    assert unstepped == [*expected[:60], *[1e-3] * 6, *expected[66:]]
    assert from_0 == expected[:66] + expected[6:60]

    code = exported(workspace, correct_code(workspace.timeline(), LIBRARIES["timm"]))
    model = torch.nn.Linear(1, 1)
    code["save_checkpoint"](tmp_path / "at.pt", model, code["build_optimizer"](model), 10)
    optimizer, scheduler, epochs = code["resume"](tmp_path / "at.pt", model)
    assert timm_loop.train(optimizer, scheduler, 120, 6, start=6 * epochs) == expected[60:]


def test_the_message_without_it_names_the_extra_and_spares_torchvision():
    message = LIBRARIES["timm"].how_to_install
    assert '"lrviz[timm]"' in message
    assert message.endswith("pip install --no-deps timm")
