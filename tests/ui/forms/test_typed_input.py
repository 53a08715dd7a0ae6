"""Lists, numbers and tables as people type them, and errors as the page words them."""

import random

import pytest

from lrviz import InputError, Workspace
from lrviz.formats import read
from lrviz.libraries.torch.constructors import TORCH
from lrviz.model.errors import Unread
from lrviz.model.run import Run
from lrviz.recipes.picker import ENTRIES
from lrviz.ui.forms.metric_table import read_metric
from lrviz.ui.input_text import (
    LENGTHS,
    Numbers,
    names_as_text,
    read_answer,
    read_names,
    read_number,
)
from lrviz.ui.labels import describe, in_form_words
from lrviz.ui.state.session import Session
from tests.support.designs import data, native, workspace

RATES, BETAS = Numbers(), Numbers(size=2)


@pytest.mark.parametrize(
    ("kind", "text", "items"),
    [
        (LENGTHS, "60, 120, 160 epochs", "60 epochs|120 epochs|160 epochs"),
        (LENGTHS, "60; 120 and 160 Epochs", "60 epochs|120 epochs|160 epochs"),
        (LENGTHS, "[80,120] epochs", "80 epochs|120 epochs"),
        (LENGTHS, "80,120 epochs", "80 epochs|120 epochs"),
        (LENGTHS, "epochs 1, 2", "1 epoch|2 epochs"),
        (LENGTHS, "1,5; 2,5 epochs", "1.5 epochs|2.5 epochs"),
        (LENGTHS, "1e9, 2e9 tokens", "1e9 tokens|2e9 tokens"),
        (LENGTHS, "30, 60, 90%", "30%|60%|90%"),
        (LENGTHS, "500 steps, 2 epochs,", "500 steps|2 epochs"),
        (LENGTHS, "60,120,160", "60|120|160"),
        (LENGTHS, "60 120 160", "60|120|160"),
        (LENGTHS, "[60, 120, 160]", "60|120|160"),
        (LENGTHS, "milestones=[80,120]", "80|120"),
        (LENGTHS, '"milestones": [30, 60],', "30|60"),
        (LENGTHS, "--lr-steps 30 60", "30|60"),
        (LENGTHS, "epoch 30, epoch 60.", "30 epochs|60 epochs"),
        (LENGTHS, "30 or 60 ep.", "30 epochs|60 epochs"),
        (LENGTHS, "30,60", "30|60"),
        (LENGTHS, "500,1000,1500", "500|1000|1500"),
        (LENGTHS, "500, 2k", "500|2k"),
        (LENGTHS, "30,000", "30000"),
        (LENGTHS, "2,500, 7,500", "2500|7500"),
        (LENGTHS, "100,000,200,000", "100000|200000"),
        (LENGTHS, "10 000, 20 000", "10000|20000"),
        (RATES, "1e-3,1e-4", "1e-3|1e-4"),
        (RATES, "0,1; 0,01", "0.1|0.01"),
        (RATES, "1e-5, 10%", "1e-5|10%"),
        (BETAS, "(0.9,0.999)", "0.9|0.999"),
        (BETAS, "0,9, 0,95", "0.9|0.95"),
    ],
)
def test_a_list_with_one_meaning(kind, text, items):
    assert kind.read(text) == items.split("|")


@pytest.mark.parametrize(
    ("kind", "text", "meanings"),
    [
        (LENGTHS, "80,120", ["80|120", "80120"]),
        (LENGTHS, "112,500", ["112|500", "112500"]),
        (LENGTHS, "1,5 epochs", ["1 epoch|5 epochs", "1.5 epochs"]),
        (LENGTHS, "500, 2 epochs", ["500 epochs|2 epochs", "500 steps|2 epochs"]),
        (LENGTHS, "10, 20, 30k", ["10k|20k|30k", "10|20|30000"]),
        (LENGTHS, "30.000, 60.000", ["30|60", "30000|60000"]),
        (LENGTHS, "10.000 steps", ["10 steps", "10000 steps"]),
        (RATES, "0,5", ["0|5", "0.5"]),
        (RATES, "0.001, 10%", ["0.001%|10%", "1e-3|10%"]),
    ],
)
def test_a_list_with_two_meanings_is_asked_about(kind, text, meanings):
    choices = list(kind.read(text).choices.values())
    assert choices == [each.split("|") for each in meanings]
    assert [kind.read(", ".join(items)) for items in choices] == choices


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("60, 120 epcohs", 'mean "epochs"'),
        ("60 to 90", "unit is not known"),
        ("30/60, 90", '"30/60" is not'),
    ],
)
def test_a_refused_list_names_the_cause(text, cause):
    assert cause in LENGTHS.read(text).reason


def test_however_steps_are_written_the_true_reading_is_among_those_offered():
    rng = random.Random(0)
    for _ in range(500):
        size = rng.choice([1, 10, 250, 1000])
        steps = sorted(size * n for n in rng.sample(range(1, 300), rng.randint(1, 4)))
        between = rng.choice([",", ", ", " ", "; ", " and "])
        style = "" if between == "," else rng.choice(["", ","])
        text = rng.choice(["{}", "[ {} ]"]).format(between.join(format(n, style) for n in steps))
        read = LENGTHS.read(text)
        offered = read.choices.values() if isinstance(read, Unread) else [read]
        assert list(map(str, steps)) in offered, text


def test_an_open_question_keeps_the_last_curve_and_a_saved_file_its_meaning():
    session = Session(workspace(phases=[{"shape": "steps", "milestones": "80,120"}]))
    assert session.timeline.phases[0].milestones == (80120,)
    session.set(("schedules", 0, "phases", 0, "milestones"), LENGTHS.read("20,100"))
    assert session.timeline.phases[0].milestones == (80120,)
    assert describe(session.problems[0]) == (
        'Drops at is "20,100", but that can mean 20 and 100, or 20100. Which is it?'
    )


def test_names():
    for text in ("bias, norm", "bias norm", "bias and norm", "['bias', \"norm\"]", "bias;norm"):
        assert read_names(text) == ["bias", "norm"]
    assert (read_names("None"), read_names(" ")) == ([], None)
    for names in (["layers[0]", "layer norm", "a,b", "and", "1,000"], ["none"], ["[x]"], []):
        assert read_names(names_as_text(names)) == names


def test_answers_in_the_open_dialog():
    assert read_answer("args.milestones", "60,120,160") == "[60, 120, 160]"
    assert read_answer("args.drops", "60 and 120") == "[60, 120]"
    assert read_answer("args.total", "50,000") == "50000"
    assert read_answer("dataset_size", "50.000") == "50,000"
    assert read_answer("args.lr", "0,001") == "0.001"
    for name, text in [("dataset_size", "1,281,167"), ("steps", "3 epochs"), ("kind", "a, b")]:
        assert read_answer(name, text) == text
    with pytest.raises(InputError, match=r"Type \[80, 120\] or 80120"):
        read_answer("args.drops", "80,120")


def test_a_single_number_takes_a_comma_as_decimal_only_where_it_can_be_nothing_else():
    typed = ["0,001", "1,5 epochs", "2,5e-4", "12,5%", "1,500", "60,120", "60,90"]
    read = ["0.001", "1.5 epochs", "2.5e-4", "12.5%", "1,500", "60,120", "60,90"]
    assert list(map(read_number, typed)) == read


@pytest.mark.parametrize(
    ("typed", "as_count", "otherwise"),
    [
        ("10.000", "10,000", "10.000"),
        ("1.500 Steps", "1,500 Steps", "1.500 Steps"),
        ("1.281.167", "1,281,167", "1.281.167"),
        ("10 000 steps", "10,000 steps", "10,000 steps"),
        *((same, same, same) for same in ("1.500 epochs", "1.125B tokens", "0.100", "2.500%")),
    ],
)
def test_a_point_groups_thousands_only_in_a_count(typed, as_count, otherwise):
    assert (read_number(typed, is_count=True), read_number(typed)) == (as_count, otherwise)


def test_a_unit_on_a_frameworks_count_is_refused_with_the_cause():
    with pytest.raises(InputError, match="with no unit"):
        native(f"{TORCH}.StepLR", lr=0.1, step_size="30 epochs")


def test_a_share_may_be_in_percent():
    group = {"name": "g", "match": "g", "lr_scale": "10%"}
    assert workspace(optimizer={"groups": [group]}).timeline().optimizer.groups[0].lr_scale == 0.1
    cycle = native(f"{TORCH}.OneCycleLR", max_lr=0.1, total_steps=100, pct_start="30%")
    assert cycle.schedules[0].args["pct_start"] == 0.3
    with pytest.raises(InputError, match="max_lr"):
        native(f"{TORCH}.OneCycleLR", max_lr="10%", total_steps=100)


@pytest.mark.parametrize(
    "text",
    [
        "0.9, 0.8, 0.75",
        "0,9\n0,8\n0,75",
        "0.9\n0,8\n0.75",
        "0,9; 0,8; 0,75",
        "0,9 0,8 0,75",
        "val_loss\n0.9 0.8 0.75",
        "losses = [tensor(0.9), tensor(0.8),\n tensor(0.75)]",
        "1 0.9\n2 0.8\n3 0.75",
        "1\t0,9\r\n2\t0,8\r\n3\t0,75\r\n",
        "3,0.75\n2,0.8\n1,0.9",
        "1 0.9 2 0.8 3 0.75",
        "[(1, 0.9), (2, 0.8), (3, 0.75)]",
        "Epoch;Validation Loss\n1;0,9\n2;0,8\n3;0,75",
        'My run\nepoch,loss\n1,"0,9"\n2,"0,8"\n3,"0,75"',
        "epoch,loss,val_loss,lr\n0,2,0.9,0.1\n1,1,,0.1\n1,,0.8,0.1\n2,1,0.75,0.1",
        "Wall time,Step,Value\n1700.1,100,0.9\n1701.1,200,0.8\n1702.1,300,0.75",
        "| epoch | loss |\n|---|---|\n| 1 | 0.9 |\n| 2 | 0.8 |\n| 3 | 0.75 |",
        "   epoch  loss\n0      1   0.9\n1      2   0.8\n2      3   0.75",
        "epoch 1 2 3\nloss 0.9 0.8 0.75",
        "{'loss': [3.0, 2.0, 1.0], 'val_loss': [0.9, 0.8, 0.75]}",
        "Epoch 1/3: 0.9\nEpoch 2/3: 0.8\nEpoch 3/3: 0.75",
        "epoch;error\n1;0,9 %\n2;0,8 %\n3;0,75 %",
        "epoch,val_f1_epoch,step\n0,0.9,9\n1,0.8,19\n2,0.75,29",
        "Epoch 1: 0.9\nEpoch 2: 0.8\nEpoch 3: 0.75",
        "".join(f"9/9 - loss: 1.5 - val_loss: {x}\n" for x in (0.9, 0.8, 0.75)),
    ],
)
def test_a_metric_is_read_as_the_table_it_is(text):
    assert read_metric(text, monitor="val_loss").values == [0.9, 0.8, 0.75]


@pytest.mark.parametrize(
    ("text", "cause", "choices"),
    [
        ("epoch,train,val\n1,3,4\n2,1,2", "several columns", {"train": [3, 1], "val": [4, 2]}),
        ("5 0.9\n10 0.8", "from 5 to 10", {"Take them one after another": [0.9, 0.8]}),
        ("0,9,0,8", "decimal commas", {}),
        ("epoch,loss\n1,0,9\n2,0,8", "line 2 has 3 cells, and the header 2", {}),
        ("0.9\n\nnan", '"nan" on line 3', {}),
        ("epoch\n1\n2", "no metric", {}),
        ("epoch,step\n1,10\n2,20", "no metric", {}),
        ("epoch,loss\n1,0.9±0.1\n2,0.8±0.1", '"0.9±0.1" on line 2', {}),
        ("1,234.5\n1,100.2\n990.1", "thousands", {}),
        (" ", "no values", {}),
        pytest.param("0.5 " * 10_001, "10,001 values", {}, id="too many"),
    ],
)
def test_a_metric_that_is_not_clear_is_asked_about_or_refused(text, cause, choices):
    unread = read_metric(text).values
    assert cause in unread.reason
    assert unread.choices == choices


def test_any_text_is_read_or_refused():
    rng = random.Random(0)
    parts = [*"0159,,..;:|\t\n\n  []()\"'=%-ek", "epoch", "loss", "nan", "000", "and", "1e999"]
    for _ in range(3000):
        text = "".join(rng.choices(parts, k=rng.randint(1, 14)))
        for value in (LENGTHS.read(text), RATES.read(text), read_metric(text).values):
            assert value is None or isinstance(value, list | Unread), text
            # Python's own ValueError would be a fault that passes for a refusal.
            assert not isinstance(value, Unread) or value.reason[-1] in ".?", text


@pytest.mark.parametrize(
    "label", ["torch · ReduceLROnPlateau", "Keras · LearningRateScheduler", "transformers · greedy"]
)
@pytest.mark.parametrize("where", [("run",), ("schedules", 0, "run")])
@pytest.mark.parametrize("typed", [{"steps_per_epoch": 25}, {"dataset_size": 100, "batch_size": 4}])
def test_an_assumed_epoch_gives_way_to_the_one_that_is_typed(label, where, typed):
    run = {"steps": 500}
    session = Session(workspace(ENTRIES[label].schedule(Run.from_data(run), 0.1), run=run))
    assert session.timeline.run.assumed_epoch == session.timeline.run.epoch_steps == 10
    for key, value in typed.items():
        session.set((*where, key), value)
    assert (session.timeline.run.epoch_steps, session.timeline.run.assumed_epoch) == (25, None)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"peak_lr": "run.steps"}, 'Schedule 1: Peak learning rate is "run.steps", but'),
        ({"warmup": {"length": "2 epochs"}}, "Give the steps per epoch, or the dataset size and"),
        ({"phases": [{"shape": "steps", "milestones": [1, "x"]}]}, "phase 1: Drops at, item 2, is"),
        ({"phases": [{"shape": "linear", "colour": 1}]}, "Schedule 1: Phase 1 has the unknown key"),
        ({"run": {"epochs": 3}}, "opened. Run length in epochs is 3"),
    ],
)
def test_the_page_has_labels_where_the_api_has_paths(keys, words):
    with pytest.raises(InputError) as raised:
        Workspace.from_data(data(**keys))
    assert str(raised.value).startswith(("schedules[0].", "run."))
    assert words in in_form_words(f"The link could not be opened. {raised.value}")


def test_the_page_keeps_a_files_keys_and_drops_the_command_lines_advice():
    assert in_form_words("a.yaml: schedules[1].peak_lr is 0", of_file=True) == (
        "a.yaml: Schedule 2: Peak learning rate (peak_lr) is 0"
    )
    assert in_form_words("run.yaml: optimizer.lr is 0") == "run.yaml: optimizer.lr is 0"
    with pytest.raises(InputError, match="--set") as raised:
        read("scheduler = CosineAnnealingLR(optimizer, T_max=args.epochs)")
    assert "--set" not in in_form_words(str(raised.value))
