"""What is read from a script against what the script does when it really runs."""

import re
from pathlib import Path

from tests.support import real  # isort: skip (it sets the frameworks' environment)

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import lrviz
from lrviz.formats import read
from lrviz.model.run import Run

BATCHES = 12


def scripts(name):
    text = (Path(__file__).with_name("scripts") / name).read_text()
    _, *parts = re.split(r"(?m)^### (.*)\n", text)
    return [
        pytest.param(code, id=title) for title, code in zip(parts[::2], parts[1::2], strict=True)
    ]


def rates_when_run(code):
    rates = []
    names = {"torch": torch, "model": torch.nn.Linear(1, 1), "train_loader": [0] * BATCHES}
    hook = register_optimizer_step_pre_hook(lambda o, *_: rates.append(o.param_groups[0]["lr"]))
    try:
        exec(code, names | {"__name__": "__main__"})
    finally:
        hook.remove()
    return rates


@pytest.mark.filterwarnings("ignore:Detected call of")
@pytest.mark.parametrize("code", scripts("torch.txt"))
def test_a_torch_script_reads_as_it_trains(code):
    values = {"len(train_loader)": BATCHES} if "train_loader" in code else {}
    workspace = read(code, values=values)
    assert len(workspace.schedules) == 1
    np.testing.assert_allclose(lrviz.trace(workspace).lr, rates_when_run(code), atol=1e-15)


@pytest.mark.parametrize("code", scripts("keras.txt"))
def test_a_keras_schedule_reads_as_it_is_called(code):
    exec(code, names := {"tf": tf, "keras": keras})
    expected = real.keras_calls(names["schedule"], 60)
    workspace = read(code, Run(steps=60))
    assert len(workspace.schedules) == 1
    np.testing.assert_allclose(lrviz.trace(workspace).lr, expected, atol=1e-5 * max(expected))
    exported = real.exported(workspace, "keras")["build_schedule"]()
    np.testing.assert_allclose(real.keras_calls(exported, 60), expected, atol=1e-5 * max(expected))
