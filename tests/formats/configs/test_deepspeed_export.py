"""DeepSpeed configs, run by the real engine: in fp32, in bf16 and under ZeRO 2."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lrviz
from lrviz.formats import read
from lrviz.formats.targets import TARGETS
from lrviz.libraries.keras.constructors import KERAS
from lrviz.libraries.torch.constructors import TORCH
from lrviz.model.run import Run
from lrviz.recipes.picker import ENTRIES
from tests.support.designs import native, workspace

ENGINE = Path(__file__).parents[2] / "support/deepspeed_engine.py"
STEPS = 20
RUN = {"steps": STEPS, "steps_per_epoch": 4}
MODES = {
    "fp32": {},
    "bf16": {"bf16": {"enabled": True}},
    "ZeRO 2": {"bf16": {"enabled": True}, "zero_optimization": {"stage": 2}},
}


def design(run=RUN, **keys):
    return workspace(run=run, peak_lr=0.01, **keys)


def of_torch(name, step_every=None, **args):
    return native(f"{TORCH}.{name}", RUN, 0.01, step_every, **args)


COSINE, LINE, WARMUP = [{"shape": "cosine", "to": "10%"}], [{"shape": "linear"}], {"length": 5}
# Each schedule, and the scheduler that its config names.
OWN = {
    "constant": (design(), "WarmupLR"),
    "StepLR that never drops": (of_torch("StepLR", step_size=200), "WarmupLR"),
    "cosine": (design(phases=COSINE), "WarmupCosineLR"),
    "CosineAnnealingLR": (of_torch("CosineAnnealingLR", T_max=STEPS), "WarmupCosineLR"),
    "Keras's cosine, then held": (
        native(f"{KERAS}.CosineDecay", RUN, initial_learning_rate=0.01, decay_steps=12, alpha=0.2),
        "WarmupCosineLR",
    ),
    "line": (design(phases=LINE), "WarmupDecayLR"),
    "line, then held": (of_torch("LinearLR", start_factor=1, end_factor=0.1), "WarmupDecayLR"),
    "warmup": (design(warmup=WARMUP), "WarmupLR"),
    "warmup of one step": (design(warmup={"length": 1, "start": "10%"}), "WarmupLR"),
    "warmup and line": (design(warmup=WARMUP, phases=LINE), "OneCycle"),
    "SGD with accumulation": (
        design(
            RUN | {"batch_size": 4, "accumulation": 3},
            phases=COSINE,
            optimizer={"name": "sgd", "momentum": 0.9},
        ),
        "WarmupCosineLR",
    ),
    **{
        label: (workspace(entry.schedule(Run.from_data(RUN), 0.01), run=RUN), entry.title)
        for label, entry in ENTRIES.items()
        if entry.backend == "deepspeed"
    },
}
TORCHS = {
    "StepLR": (of_torch("StepLR", step_size=6, gamma=0.5), "StepLR"),
    "StepLR per epoch": (of_torch("StepLR", "epoch", step_size=2), "MultiStepLR"),
    "OneCycleLR": (of_torch("OneCycleLR", max_lr=0.01, total_steps=STEPS), "OneCycleLR"),
}
NEAREST = design(name="a;=b\n学习率", warmup=WARMUP, phases=COSINE)
BRANCH = workspace(
    {"name": "parent", "peak_lr": 0.01, "warmup": WARMUP, "phases": COSINE},
    {"name": "branch", "from": {"schedule": "parent", "at": 12}, "phases": LINE},
    run=RUN,
)


def export(each):
    return TARGETS["deepspeed"].write(each, None, None)


def under_trainer():
    """In this order: the branch goes on from the checkpoint of the first."""
    zero = {"zero_optimization": {"stage": 2}}
    bare = zero | {"train_micro_batch_size_per_gpu": "auto"}
    plain = f"max_steps: {STEPS}\nlearning_rate: 0.01\nweight_decay: 0.01\n"
    saving = f"{lrviz.export(NEAREST, 'trainer')}save_strategy: steps\nsave_steps: 12"
    branch = lrviz.export(BRANCH, "transformers", "branch")
    cases = {
        "arguments": {"arguments": saving},
        "code": {"arguments": f"max_steps: {STEPS}", "code": lrviz.export(NEAREST, "transformers")},
        "branch": {"arguments": plain, "code": branch, "checkpoint": "checkpoint-12"},
    }
    for label in ("warmup and line", "cosine", "warmup"):
        config = json.loads(export(OWN[label][0]).text) | bare
        config["optimizer"]["params"]["torch_adam"] = True
        warmup = config["scheduler"]["params"].get("warmup_num_steps", 0)
        cases[label] = {"config": config, "arguments": f"{plain}warmup_steps: {warmup}"}
    return {(label, "Trainer"): {"config": bare} | case for label, case in cases.items()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The rates that the updates used, or the error, by schedule, mode and passed scheduler."""
    folder, cases = tmp_path_factory.mktemp("deepspeed"), {}
    schedules = {label: each for label, (each, _) in (OWN | TORCHS).items()} | {"nearest": NEAREST}
    for label, each in schedules.items():
        written = export(each)
        config = json.loads(written.text)
        if config["optimizer"]["type"] == "AdamW":  # DeepSpeed's own would be compiled first
            config["optimizer"]["params"]["torch_adam"] = True
        for mode, keys in MODES.items():
            path = folder / f"{len(cases)}.json"
            path.write_text(json.dumps(config | keys))
            cases[label, mode, False] = case = {"config": str(path), "updates": STEPS}
            if passed := written.conditions[0].partition("lr_scheduler=")[2]:
                cases[label, mode, True] = case | {"lr_scheduler": passed}
    for mode, keys in MODES.items():
        config, code = {"train_batch_size": 1} | keys, lrviz.export(NEAREST, "torch")
        cases["torch", mode, True] = {"config": config, "updates": STEPS, "torch_export": code}
    cases |= under_trainer()
    (folder / "cases").write_text(json.dumps(list(cases.values())))
    command = [sys.executable, "-P", ENGINE, folder / "cases", folder / "results"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, check=False)
    assert done.returncode == 0, done.stderr
    return dict(zip(cases, json.loads((folder / "results").read_text()), strict=True))


def assert_as_drawn(rates, each, what):
    assert isinstance(rates, list), (what, rates)
    np.testing.assert_allclose(rates, lrviz.trace(each).lr, rtol=0, atol=1e-8, err_msg=what)


def test_the_engine_trains_every_config_as_drawn_or_as_its_conditions_say(trained):
    for mode in MODES:
        for label, (each, _) in OWN.items():
            assert_as_drawn(trained[label, mode, False], each, f"{label}, {mode}")
        for label, (each, _) in TORCHS.items():
            assert_as_drawn(trained[label, mode, True], each, f"{label}, {mode}, passed in")
            if mode == "fp32":
                assert_as_drawn(trained[label, mode, False], each, label)
            else:
                assert "is not an Optimizer" in trained[label, mode, False]
        assert_as_drawn(trained["nearest", mode, False], read(export(NEAREST).text), mode)
        assert_as_drawn(trained["torch", mode, True], NEAREST, f"the torch export, {mode}")


def test_under_trainer_a_config_runs_or_names_the_exports_that_do(trained):
    assert_as_drawn(trained["warmup and line", "Trainer"], OWN["warmup and line"][0], "config")
    for label in ("cosine", "warmup"):
        assert "mismatch TrainingArguments" in trained[label, "Trainer"]
    for label in ("arguments", "code"):
        assert_as_drawn(trained[label, "Trainer"], NEAREST, label)
    drawn = lrviz.trace(BRANCH, "branch").lr
    assert trained["branch", "Trainer"] == pytest.approx(list(drawn[12:]), abs=1e-8)
    assert "For this curve under Trainer" in export(NEAREST).text


@pytest.mark.parametrize("label", OWN | TORCHS)
def test_deepspeeds_own_schedulers_come_first_and_the_file_has_the_conditions(label):
    each, name = (OWN | TORCHS)[label]
    written = export(each)
    config = json.loads(written.text)
    assert (config["scheduler"]["type"], written.shortfall) == (name, None)
    assert config["_comment"] == list(written.conditions)
    assert ("only in fp32 without ZeRO" in written.text) == (label in TORCHS)
    has_begun = "last_batch_iteration" in config["scheduler"]["params"]
    assert ("Trainer refuses these numbers" in written.text) == has_begun
    assert ("For this curve under Trainer" in written.text) == (has_begun or label in TORCHS)


def test_a_missing_batch_size_is_said_and_not_invented():
    text = lrviz.export(design(phases=COSINE), "deepspeed")
    assert json.loads(text)["train_micro_batch_size_per_gpu"] == 1
    assert "The run has no batch size" in text
    assert (read(text).timeline().run.batch_size, read(text).timeline().total) == (None, STEPS)
    assert read(lrviz.export(design(phases=LINE), "deepspeed")).timeline().total == STEPS
    sized = lrviz.export(design(RUN | {"batch_size": 1}, phases=COSINE), "deepspeed")
    assert "no batch size" not in sized
    assert read(sized).timeline().run.batch_size == 1


@pytest.mark.parametrize("label", ["constant", "cosine", "line", "line, then held", "warmup"])
def test_a_reopened_config_ports_back_and_has_no_warning(label):
    each = OWN[label][0]
    again = read(lrviz.export(each, "deepspeed"), Run.from_data({"steps": STEPS}))
    assert_as_drawn(list(lrviz.trace(again, backend="torch").lr), each, label)
    assert [found.message for found in lrviz.check(again) if found.level == "warning"] == []


def test_the_versions_that_would_train_differently_are_named():
    assert "Before 0.19.3, the cosine climbs" in export(OWN["Keras's cosine, then held"][0]).text
    assert "Before 0.15.3, the first update" in export(OWN["DeepSpeed · WarmupDecayLR"][0]).text
    assert "Before" not in export(OWN["cosine"][0]).text


def test_the_nearest_names_the_exact_way():
    warning = json.loads(export(NEAREST).text)["_comment"][0]
    assert warning.startswith("WARNING: this is only the nearest.")
    assert "the torch export, which deepspeed.initialize takes" in warning


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"optimizer": {"name": "lamb", "loss_scale": 8}}, "LAMB beside a fixed loss scale"),
        (
            {"optimizer": {"loss_scale": 8}, "phases": [{"shape": "steps", "milestones": [5]}]},
            "MultiStepLR beside a fixed loss scale",
        ),
    ],
)
def test_what_could_never_start_is_refused(keys, words):
    with pytest.raises(lrviz.InputError, match=words):
        lrviz.export(design(**keys), "deepspeed")
