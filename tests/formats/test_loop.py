"""A program opens as a native schedule where that is proved, and otherwise as a loop."""

import numpy as np
import pytest

import lrviz
from lrviz.formats import link, read
from lrviz.formats.loop import native_schedule
from tests.support.programs import (
    EACH_EPOCH,
    EACH_UPDATE,
    EPOCHS,
    LR,
    SGD,
    fitted_by_keras,
    opened,
    program,
)

STEP = f"{SGD}s = {LR}.StepLR(o, 2, 0.5)\n"
STEPPED_FIRST = (
    STEP + "for e in range(6):\n    s.step()\n    for i in range(5):\n        o.step()\n"
)
COSINE = "c = keras.optimizers.schedules.CosineDecay(0.1, 30)\n"
BY_HAND = "o.param_groups[0]['lr']"
NATIVE = {
    "each epoch": (STEP + EACH_EPOCH, "StepLR", "epoch"),
    "each batch": (
        STEP + "for i in range(60):\n    if i % 3 == 2:\n        o.step()\n    s.step()",
        "StepLR",
        "batch",
    ),
    "together": (
        f"{STEP}t = {LR}.ExponentialLR(o, 0.9)\n{EACH_UPDATE}        t.step()",
        "ChainedScheduler",
        "update",
    ),
    "raising": (f"{SGD}s = {LR}.OneCycleLR(o, 0.1, 20)\n{EACH_UPDATE}", "OneCycleLR", "update"),
    "a metric": (
        f"{SGD}s = {LR}.ReduceLROnPlateau(o, patience=0)\n{EPOCHS}    s.step(metric())",
        "ReduceLROnPlateau",
        "epoch",
    ),
    "helpers": (
        f"{SGD}W = [3, 9]\ndef h(x):\n    if x < W[0]:\n        return x / W[0]\n"
        "    return numpy.cos(x / 30) * 0.5 ** bisect.bisect_right(W, x)\n"
        f"s = {LR}.LambdaLR(o, lambda t: h(t + 1))\n{EACH_UPDATE}",
        "LambdaLR",
        "update",
    ),
    "get_lr": (
        f"{SGD}class P({LR}.LRScheduler):\n    def get_lr(self):\n"
        "        return [b / (1 + self.last_epoch) + 0.01 for b in self.base_lrs]\n"
        f"s = P(o)\n{EACH_UPDATE}",
        "LambdaLR",
        "update",
    ),
    "get_lr, appending": (
        f"{SGD}class P({LR}.LRScheduler):\n    def get_lr(self):\n        rates = []\n"
        "        for b in self.base_lrs:\n            is_late = (self.last_epoch > 3) & (b > 0)\n"
        "            rates.append(b / 2 if is_late else b)\n        return rates\n"
        f"s = P(o)\n{EACH_UPDATE}",
        "LambdaLR",
        "update",
    ),
    "by hand": (
        f"{SGD}n = 0\nwhile n < 30:\n    n += 1\n    rate = 0.1\n    if n > 5:\n"
        "        rate = 0.5 / n\n    for g in o.param_groups:\n"
        "        g['lr'] = rate\n    o.step()",
        "LambdaLR",
        "update",
    ),
    "by hand, from two counters": (
        SGD + EPOCHS.replace("o.step()", f"{BY_HAND} = 1 / (5 * e + i + 1)\n        o.step()"),
        "LambdaLR",
        "update",
    ),
    "by hand, each epoch": (
        f"{SGD}for step in range(1, 7):\n    {BY_HAND} = 0.1 / step\n"
        "    for i in range(5):\n        o.step()",
        "LambdaLR",
        "epoch",
    ),
    "transformers": (
        f"{SGD}s = transformers.get_scheduler('cosine', o, 3, 30)\n{EACH_UPDATE}",
        "get_scheduler",
        "update",
    ),
    "timm": (
        f"{SGD}s = timm.scheduler.CosineLRScheduler(o, 6, warmup_t=2)\n"
        f"{EPOCHS}        s.step_update(5 * e + i + 1)\n    s.step(e + 1)",
        "CosineLRScheduler",
        "epoch",
    ),
    "diffusers": (
        f"{SGD}s = diffusers.get_scheduler('linear', o, None, 3, 30)\n{EACH_UPDATE}",
        "get_scheduler",
        "update",
    ),
    "DeepSpeed": (
        f"{SGD}s = deepspeed.WarmupLR(o, 0, 0.1, 9)\n{EACH_UPDATE}",
        "WarmupLR",
        "update",
    ),
    "a trainer's class": (
        f"o = keras.optimizers.SGD(aws.LinearWarmupPolyDecaySchedule(0.1, 0.0, 5, 30))\n{EPOCHS}",
        "LinearWarmupPolyDecaySchedule",
        None,
    ),
    "a Keras subclass": (
        f"{COSINE}class W(keras.optimizers.schedules.LearningRateSchedule):\n"
        "    def __call__(self, step):\n        return step / 50 if step < 5 else c(step - 5)\n"
        f"o = keras.optimizers.SGD(W())\n{EPOCHS}",
        "KerasSchedule",
        None,
    ),
    "a callback": (
        fitted_by_keras("LearningRateScheduler(lambda epoch, lr: lr * 0.9)"),
        "LearningRateScheduler",
        "epoch",
    ),
    "optax": (
        "o = optax.adamw(optax.join_schedules([lambda t: t / 50, optax.constant_schedule(0.1)], "
        f"[5]))\n{EPOCHS}",
        "join_schedules",
        None,
    ),
}


@pytest.mark.parametrize(("source", "call", "step_every"), NATIVE.values(), ids=NATIVE)
def test_a_plain_loop_opens_as_its_scheduler(source, call, step_every):
    (schedule,) = opened(source).schedules
    assert (str(schedule.call).rpartition(".")[2], schedule.step_every) == (call, step_every)
    assert schedule.meta["ran"][0].startswith("11 | ")


def test_the_main_group_has_the_optimizers_rate_or_else_the_highest():
    for arguments, first in (("[{'lr': 0.5}, {}], 0.1", 0.1), ("[{'lr': 0.2}, {'lr': 0.5}]", 0.5)):
        workspace = opened(f"o = torch.optim.SGD({arguments})\n{EPOCHS}")
        assert lrviz.trace(workspace).lr[0] == first


def test_a_subclass_of_timms_scheduler_is_run():
    source = (
        f"{SGD}class Own(timm.scheduler.Scheduler):\n    def _get_lr(self, t):\n"
        "        return [each / (t + 1) for each in self.base_values]\n"
        f"s = Own(o, 'lr')\n{EPOCHS}    s.step(e + 1)"
    )
    assert lrviz.trace(opened(source)).lr[::5] == pytest.approx(0.1 / np.arange(1, 7))


def test_a_loop_that_only_looks_plain_stays_a_loop():
    workspace = opened(STEPPED_FIRST)
    assert workspace.schedules[0].loop
    assert lrviz.trace(workspace).lr[::5] == pytest.approx(
        0.1 * 0.5 ** np.array([0, 1, 1, 2, 2, 3])
    )
    one_update_differs = (
        f"{STEP}{EACH_UPDATE}        if e == 5 and i == 3:\n            {BY_HAND} *= 1.01"
    )
    assert opened(one_update_differs).schedules[0].loop


def test_groups_that_differ_open_side_by_side_with_the_main_first():
    groups = "[{'lr': 0.01, 'name': 'backbone'}, {}, {'weight_decay': 0}]"
    for source in (STEPPED_FIRST, STEP + EACH_EPOCH):
        workspace = opened(source.replace("[{}]", groups))
        assert list(workspace.timelines) == ["StepLR", "StepLR, backbone"]
        assert [lrviz.trace(workspace, name).lr[0] for name in workspace.timelines] == [0.1, 0.01]


@pytest.mark.parametrize(
    "loop",
    [
        "for n in range(1, 31):\n    BODY",
        "n = 1\nwhile n <= 30:\n    BODY\n    n += 1",
        "n, done = 1, False\nfor e in range(99):\n    for i in range(7):\n        BODY\n"
        "        n += 1\n        if n > 30:\n            done = True\n            break\n"
        "    if done:\n        break",
    ],
)
def test_steps_replaces_the_loops_length(loop):
    source = SGD + loop.replace("BODY", f"o.step(); {BY_HAND} *= n / (n + 1)")
    assert opened(source).timeline().total == 30
    for steps in (10, 50):
        curve = lrviz.trace(opened(source, steps))
        assert curve.error is None
        assert curve.lr == pytest.approx(0.1 / np.arange(1, steps + 1))


def test_a_loop_that_cannot_go_on_says_so():
    curve = lrviz.trace(opened(f"{SGD}for x in [1, 2, 3]:\n    {BY_HAND} *= x\n    o.step()", 5))
    assert len(curve.lr) == 3
    assert "ends after 3 updates" in curve.error


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (STEP, "makes no update"),
        (f"{SGD}s = {LR}.StepLR(o, gama=1)\n{EACH_EPOCH}", "line 12 of train.py.*TypeError"),
        (f"{SGD}o.step()\no.state_dict()", "cannot run line 13 of train.py"),
        (f"{SGD}{BY_HAND} = None\no.step()", "line 13 of train.py.*TypeError"),
    ],
)
def test_what_does_not_run_is_refused_with_its_line(source, words):
    with pytest.raises(lrviz.InputError, match=words):
        opened(source)


def test_a_group_that_the_optimizer_lacks_is_an_error():
    text = lrviz.export(opened(STEPPED_FIRST), "yaml").replace("loop:", "loop:\n      group: 3")
    assert "no parameter group 3" in lrviz.trace(read(text)).error


def test_a_loop_is_saved_and_shared_whole():
    workspace = opened(STEPPED_FIRST, assumed=["Line 3: train() is one epoch."])
    texts = [lrviz.export(workspace, kind) for kind in ("yaml", "json")]
    for text in (*texts, link.unpack_token(link.to_token(workspace))):
        assert read(text).schedules == workspace.schedules


def test_a_loop_is_exported_through_its_fit_only_where_that_is_exact():
    table = f"{SGD}t = TABLE\nfor i in range(200):\n    {BY_HAND} = t[i]\n    o.step()"
    exact = opened(table.replace("TABLE", "numpy.linspace(0.1, 0, 201)"))
    assert exact.schedules[0].loop
    exported = read(lrviz.export(exact, "torch"))
    assert lrviz.trace(exported).lr == pytest.approx(lrviz.trace(exact).lr)
    wavy = opened(
        table.replace("TABLE", "numpy.linspace(0.1, 0, 201) * (1 + numpy.arange(201) % 2 / 99)")
    )
    with pytest.raises(lrviz.InputError, match=r"own loop.*CSV"):
        lrviz.export(wavy, "torch")
    assert len(lrviz.export(wavy, "csv").splitlines()) == 201
    with pytest.raises(lrviz.InputError, match="runs only on torch"):
        lrviz.trace(wavy, backend="keras")


def test_a_scheduler_is_read_without_a_loop():
    source = f"o = torch.optim.Adam([{{}}, {{}}], 0.1)\ns = {LR}.OneCycleLR(o, [0.1, 0.2], 9)"
    keys = native_schedule(program(source))
    assert keys["args"] == {"max_lr": [0.1, 0.2], "total_steps": 9}
    assert keys["optimizer"]["name"] == "adam"
