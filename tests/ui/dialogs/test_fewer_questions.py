"""Questions that a log makes needless, and bad answers under names that tell nothing."""

import json

import pytest

from lrviz.formats import read_file
from lrviz.formats.context import Missing
from lrviz.formats.loader import Source
from lrviz.ui.dialogs import open_files
from lrviz.ui.dialogs.answers import BadAnswers, open_answered
from lrviz.ui.state.session import Session
from tests.ui.dialogs.test_answers import (
    ARGUMENTS,
    BY_LOADER,
    BY_STEPS,
    CONFIG,
    SAMPLES,
    answered,
    plan_of,
    questions_of,
    state,
)

ODDLY_NAMED = BY_STEPS.replace("args.lr", "cfg.alpha").replace("args.max_steps", "cfg.horizon")
RAMP = "torch.optim.lr_scheduler.LambdaLR(torch.optim.SGD(p, lr=1), lambda t: t / cfg.ramp)"


@pytest.mark.parametrize(
    ("text", "others", "name", "bad"),
    [
        (ODDLY_NAMED, {"cfg.horizon": "9"}, "cfg.alpha", "0"),
        *(
            (ODDLY_NAMED, {"cfg.alpha": "1"}, "cfg.horizon", bad)
            for bad in ("abc", "-3", "1.5", "None")
        ),
        (RAMP, {}, "cfg.ramp", "abc"),
    ],
)
def test_a_bad_answer_is_blamed_whatever_its_name(text, others, name, bad):
    with pytest.raises(BadAnswers) as refusal:
        answered(text, others | {name: bad})
    assert list(refusal.value.messages) == [name]


def test_a_word_that_the_script_knows_leads_on_to_the_next_questions():
    text = """optimizer = torch.optim.SGD(p, lr=1)
rate = cfg.gamma if cfg.flavour == "own" else 0.5
torch.optim.lr_scheduler.ExponentialLR(optimizer, rate)"""
    [flavour] = (each for each in questions_of(text) if each.name == "cfg.flavour")
    with pytest.raises(Missing, match=r"cfg\.gamma"):
        open_answered([Source("", text)], {flavour: "own"})


def test_the_log_gives_a_total_that_is_left_open():
    deepspeed = '{"scheduler": {"type": "WarmupDecayLR", "params": {"total_num_steps": "auto"}}}'
    for text, key in ((deepspeed, "total_num_steps"), (BY_STEPS.replace("args.lr", "1"), "T_max")):
        plan = plan_of(text, state())
        assert (plan.total, plan.native.call.args[key]) == (100, 100)
        assert "The run has the log's 100 steps." in plan.meta["read"]["assumed"]


def test_the_log_gives_a_loaders_length_but_not_the_number_of_epochs():
    plan = plan_of(BY_LOADER.replace("args.lr", "1"), state())
    assert (plan.total, plan.native.call.args["T_max"]) == (150, 50)
    assert plan_of(json.dumps(ARGUMENTS | {"num_train_epochs": 1.5}), state()).total == 75


def test_a_streamed_run_has_no_epochs():
    plan = plan_of(CONFIG, state(num_train_epochs=2**63 - 1, epoch=0.06))
    assert (plan.total, plan.run.epoch_steps) == (100, None)


def test_the_log_shows_that_an_older_trainer_left_out_each_epochs_partial_update():
    plan = json.dumps(ARGUMENTS | {"gradient_accumulation_steps": 4})  # 45 batches, 11.25 updates
    for total in (22, 24):
        assert plan_of(plan, state(max_steps=total), dataset_size=225).total == total
    assert plan_of(plan, state(max_steps=33, num_train_epochs=3, epoch=6 / 11.25)).total == 22


def test_a_law_that_is_left_out_is_mentioned():
    calibrated = read_file(SAMPLES / "version-1-law.yaml")
    other = calibrated.law.model_copy(update={"error": 0.5})
    for law in (calibrated.law, other):
        session = Session(calibrated.model_copy(update={"law": law}))
        sources = [Source.of_file(SAMPLES / "version-1-law.yaml")]
        open_files._open(session, sources, open_files._Asked(()), open_files._ADD)
        assert session.workspace.law == law
        assert ("without their calibrated law" in str(session.notice)) == (law is other)
