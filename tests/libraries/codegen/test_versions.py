"""Exports state the versions that they hold for, and refuse those that would train differently."""

import ast
import re

import pytest
import transformers
import yaml

from lrviz.formats import read
from lrviz.formats.configs.hydra import writer as hydra_writer
from lrviz.formats.configs.trainer import writer
from lrviz.libraries.torch.constructors import TORCH
from lrviz.libraries.transformers.constructors import GET_SCHEDULER
from tests.support.code import WRITERS
from tests.support.designs import native, workspace

LINEAR = {"warmup": {"length": 5}, "phases": [{"shape": "linear"}]}
ACCUMULATING = workspace(run={"steps": 9, "accumulation": 2})
NADAM = workspace(optimizer={"name": "torch.optim.NAdam"})
FLOOR = {"num_stable_steps": 5, "num_decay_steps": 90, "min_lr_ratio": 0.2}
WSD = native(
    GET_SCHEDULER,
    lr=0.1,
    name="warmup_stable_decay",
    num_warmup_steps=5,
    scheduler_specific_kwargs=FLOOR,
)
MEMBERS = [
    {"call": f"{TORCH}.LinearLR"},
    {"call": f"{TORCH}.MultiplicativeLR", "args": {"lr_lambda": {"function": "lambda step: 0.9"}}},
]
SEQUENCE = native(f"{TORCH}.SequentialLR", lr=0.1, schedulers=MEMBERS, milestones=[5])


def inverse_sqrt(timescale):
    phases = [{"shape": "inverse_sqrt", "timescale": timescale}]
    return workspace(warmup={"length": 5}, phases=phases)


def trainer(each):
    return writer.write(writer.as_run(each.timeline()))


@pytest.mark.parametrize(
    ("write", "oldest"),
    [
        (WRITERS["torch"], "torch 2.1"),
        (WRITERS["lightning"], "torch 2.1"),
        (hydra_writer.write, "torch 2.1"),
        (WRITERS["transformers"], "transformers 4.46"),
        (WRITERS["keras"], "Keras 2.15"),
        (WRITERS["optax"], "optax 0.2.2"),
    ],
)
def test_each_export_states_its_versions(write, oldest):
    text = write(workspace(**LINEAR).timeline())
    assert f"From {oldest} on it trains the same" in text
    assert "__version__" not in text


@pytest.mark.parametrize(
    ("write", "each", "package", "refused", "accepted"),
    [
        (WRITERS["torch"], SEQUENCE, "torch", "2.5.1+cu121", "2.10.0a0+git1"),
        (WRITERS["transformers"], WSD, "transformers", "4.48.3", "4.49.0.dev0"),
        (WRITERS["keras"], ACCUMULATING, "keras", "3.0.5", "3.10.0"),
        (WRITERS["keras"], NADAM, "keras", "2.15.0", "3.0.5"),
    ],
)
def test_a_version_that_would_train_differently_is_refused(write, each, package, refused, accepted):
    text = write(each.timeline())
    [guard] = (ast.unparse(node) for node in ast.parse(text).body if isinstance(node, ast.If))
    guard = guard.replace(f"{package}.__version__", "version")
    with pytest.raises(RuntimeError, match="or later"):
        exec(guard, {"version": refused})
    exec(guard, {"version": accepted})
    assert read(text).timeline().total == each.timeline().total


def test_timescale_does_not_go_through_get_scheduler():
    text = WRITERS["transformers"](inverse_sqrt(2).timeline())
    call = read(text).schedules[0]
    assert call.call == "transformers.get_inverse_sqrt_schedule"
    assert call.args == {"num_warmup_steps": 5, "timescale": 2}


def test_trainer_arguments_hold_a_key_that_older_versions_refuse(tmp_path):
    momentum = workspace(optimizer={"name": "sgd", "momentum": 0.9})
    for each, version in ((inverse_sqrt(2), "5.4"), (momentum, "5.3"), (WSD, "4.49")):
        keys = yaml.safe_load(text := trainer(each))
        assert f"It needs transformers {version} or later" in text
        assert keys["ddp_static_graph"] is None
        assert (
            transformers.TrainingArguments(tmp_path, use_cpu=True, **keys).ddp_static_graph is None
        )
        assert read(text).timeline().total == 100
    assert "ddp_static_graph" not in trainer(inverse_sqrt(5))  # which is the default timescale


def test_trainer_arguments_say_which_norms_are_decayed():
    assert "BatchNorm and GroupNorm" in trainer(workspace()).replace("\n# ", " ")
    assert "BatchNorm" not in trainer(workspace(optimizer={"weight_decay": 0}))


@pytest.mark.parametrize(
    ("name", "is_spared"),
    [
        ("gamma", True),
        ("batch_normalization/gamma:0", True),
        ("group_normalization/beta:0", True),
        ("beta_head/kernel:0", False),
        ("upscale", False),
    ],
)
def test_norms_are_spared_under_the_names_of_keras_2_and_3(name, is_spared):
    nodes = ast.walk(ast.parse(WRITERS["keras"](workspace().timeline())))
    [patterns] = (node.value for node in nodes if getattr(node, "arg", "") == "var_names")
    assert any(re.search(each, name) for each in ast.literal_eval(patterns)) == is_spared
