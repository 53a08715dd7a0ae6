"""Exports that fall short: the nearest forms, and CSVs that end early or are too large."""

import csv
import io
import json

import keras
import numpy as np
import pytest
import yaml

import lrviz
from lrviz.cli import main
from lrviz.engine.pool import shared_pool
from lrviz.formats import read
from lrviz.formats.file_notes import with_notes
from lrviz.formats.targets import TARGETS
from lrviz.libraries.keras.constructors import KERAS
from lrviz.libraries.torch.constructors import TORCH
from lrviz.libraries.transformers.constructors import GET_SCHEDULER
from lrviz.model.run import Run
from lrviz.ui.dialogs.export import require_room
from tests.support import real
from tests.support.designs import native, workspace

EPOCHS = {"epochs": 10, "steps_per_epoch": 10}
NAME = '学习率 coding: utf-7;=1+1\nimport os """'
STOPS = native(f"{TORCH}.OneCycleLR", max_lr=0.1, total_steps=50)


def nearest(each, target):
    export = TARGETS[target].write(each, None, None)
    assert export.shortfall
    return export.text


@pytest.fixture
def run(capsys, tmp_path):
    def exporting(each, *words):
        (tmp_path / "plan.yaml").write_text(lrviz.export(each, "yaml"), encoding="utf-8")
        return main(["export", str(tmp_path / "plan.yaml"), *words]), *capsys.readouterr()

    return exporting


@pytest.mark.parametrize(
    ("each", "warmup"),
    [
        (native(GET_SCHEDULER, EPOCHS, 1, "epoch", name="cosine", num_warmup_steps=2), 20),
        (native(f"{TORCH}.CosineAnnealingLR", EPOCHS, 1, "epoch", T_max=10), 0),
        (
            native(
                GET_SCHEDULER,
                {"steps": 100, "accumulation": 4},
                1,
                "batch",
                name="linear",
                num_warmup_steps=80,
            ),
            20,
        ),
    ],
)
def test_the_nearest_trainer_config_counts_updates(each, warmup):
    arguments = yaml.safe_load(nearest(each, "trainer"))
    assert (arguments["warmup_steps"], arguments["max_steps"]) == (warmup, 100)
    written, drawn = lrviz.trace(read(nearest(each, "trainer"))).lr, lrviz.trace(each).lr
    np.testing.assert_allclose(written[::10], drawn[::10], atol=0.04)


LATE = {"initial_learning_rate": 1e-3, "first_decay_steps": 41, "t_mul": 1}
LATE_RESTART = native(f"{KERAS}.CosineDecayRestarts", keys={"name": NAME}, **LATE)
LINE = workspace(name=NAME, warmup={"length": 10, "start": "5%"}, phases=[{"shape": "linear"}])
COSINE = workspace(name=NAME, warmup={"length": 10}, phases=[{"shape": "cosine"}])
RESTARTS = workspace(run=EPOCHS, name=NAME, phases=[{"shape": "restarts", "period": 15}])
NEAREST = {
    **dict.fromkeys(("torch", "optax", "lightning", "hydra"), LATE_RESTART),
    **dict.fromkeys(("transformers", "trainer", "graphcore", "aws"), LINE),
    **dict.fromkeys(("deepspeed", "sagemakercv", "modelscope"), COSINE),
    "keras": STOPS,
    "pyannote": RESTARTS,
}


@pytest.mark.parametrize("target", NEAREST)
def test_a_nearest_form_carries_its_warning_and_still_loads(target):
    text, extension = nearest(NEAREST[target], target), TARGETS[target].extension
    assert "WARNING: this is only the nearest." in "".join(text.splitlines()[:3])
    if extension == "py":
        compile(text.encode(), "export.py", "exec")  # as bytes, so that an encoding would count
    elif extension == "json":
        json.loads(text)
    assert (
        len(lrviz.trace(read(text, Run.from_data({"steps": 100, "steps_per_epoch": 10}))).lr) == 100
    )


def test_keras_loads_a_serialised_schedule_with_a_warning():
    each = native(f"{TORCH}.MultiStepLR", lr=1, milestones=[30])
    text = with_notes(lrviz.export(each, "keras-json"), "json", ["A warning."])
    schedule = keras.optimizers.schedules.deserialize(json.loads(text))
    np.testing.assert_allclose(real.keras_calls(schedule, 100), lrviz.trace(each).lr, rtol=1e-6)


def test_the_command_gives_the_nearest_only_when_asked_and_tells_conditions(run):
    code, out, err = run(COSINE, "--to=deepspeed")
    assert (code, out) == (2, "")
    assert "add --nearest" in err
    code, out, err = run(COSINE, "--to=deepspeed", "--nearest")
    assert (code, json.loads(out)["scheduler"]["type"]) == (0, "WarmupCosineLR")
    assert err.startswith("This is only the nearest.")
    code, _, err = run(native(f"{TORCH}.StepLR", lr=1, step_size=30), "--to=deepspeed")
    assert code == 0
    assert "only in fp32 without ZeRO" in err


def test_a_csv_has_the_steps_before_the_scheduler_raised(run):
    code, out, err = run(STOPS, "--to=csv")
    assert code == 1
    assert [float(row.split(",")[1]) for row in out.splitlines()[1:]] == list(lrviz.trace(STOPS).lr)
    assert "stopped after 51 steps" in err
    with pytest.raises(lrviz.InputError, match="stopped after 51 steps"):
        lrviz.export(STOPS, "csv")


def groups(*names):
    return {"groups": [{"name": x, "match": "a", "lr_scale": n + 2} for n, x in enumerate(names)]}


def test_no_delimiter_makes_a_formula_of_a_name():
    each = workspace(optimizer=groups("a;=1+1", "b\n@SUM(1)", "学习率\t-2", "c;d", "no_decay"))
    text = lrviz.export(each, "csv")
    header = next(csv.reader(io.StringIO(text, newline="")))
    assert header[2:-1] == ["lr_a;'=1+1", "lr_b\n'@SUM(1)", "lr_学习率\t'-2", "lr_c;d"]
    names = ["a;=1+1", "b @SUM(1)", "学习率 -2", "c;d", "no_decay"]
    assert list(read(text).timelines) == ["lr", *(f"lr_{name}" for name in names)]
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        assert not [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))]


def test_a_csv_that_is_too_large_for_the_page_points_to_the_command():
    each = workspace(run={"steps": 20_000_000}, optimizer=groups("a"))
    with pytest.raises(lrviz.InputError, match=r"40,000,000 rates.*lrviz export FILE --to csv"):
        require_room(each.timeline())


def test_proofs_and_csvs_hold_two_curves_at_most(monkeypatch):
    pool, held = shared_pool(), []
    want = pool.want

    def counting(owner, requests, *more):
        held.append(len(requests))
        return want(owner, requests, *more)

    monkeypatch.setattr(pool, "want", counting)
    each = native(f"{TORCH}.StepLR", lr=1, step_size=32, keys={"optimizer": groups(*"abcd")})
    lrviz.export(each, "keras")
    assert len(lrviz.export(each, "csv").splitlines()[1].split(",")) == 6
    assert max(held) == 2
