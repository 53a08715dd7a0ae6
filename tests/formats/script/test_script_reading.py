"""Scripts that cannot simply be run: fragments, open values, and what is refused."""

import json

import pytest

import lrviz
from lrviz.formats import read
from lrviz.formats.context import Missing
from lrviz.model.run import Run

SGD = "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
STEP = SGD + "scheduler = StepLR(optimizer, step_size=3)\n"
RUN = Run(steps=40, steps_per_epoch=4)


def opened(code, run=RUN, **values):
    return read(code, run, values)


def only(code, run=RUN, **values):
    (schedule,) = opened(code, run, **values).schedules
    return schedule


def asked(code, run=RUN, **values):
    with pytest.raises(Missing) as missing:
        opened(code, run, **values)
    return [question.name for question in missing.value.questions]


def report(schedule, part):
    return " ".join(schedule.meta["read"].get(part, ()))


@pytest.mark.parametrize(
    "code",
    [
        STEP,
        "        " + STEP.replace("\n", "\n        "),
        "!pip install torch\n%matplotlib inline\n" + STEP,
        ">>> " + STEP.replace("\n", "\n>>> "),
        SGD + "s = optim.lr_scheduler.StepLR(optimizer, 3, verbose=True)",
        SGD + "s = sched.StepLR(optimizer=optimizer, step_size=6 // 2)",
        SGD + "import torch.optim.lr_scheduler as x\ns = x.StepLR(optimizer, **{'step_size': 3})",
        SGD + "from torch.optim.lr_scheduler import *\ns = StepLR(optimizer, 3)",
        SGD + "s = getattr(torch.optim.lr_scheduler, 'StepLR')(optimizer, 3)",
        SGD + "optimizer = hvd.DistributedOptimizer(optimizer)\ns = StepLR(optimizer, 3)",
        "c = Namespace(lr=1)\nsetattr(c, 'lr', 0.1)\ns = StepLR(SGD(p, lr=c.lr), 3)",
        "g = []\nfor p in ps:\n    g.append({'params': p, 'lr': 0.1})\ns = StepLR(SGD(g, lr=1), 3)",
        "class CFG:\n    lr = 0.1\n    size = 3\ns = StepLR(SGD(p, lr=CFG.lr), CFG.size)",
        "def make(net, lr=0.1):\n    o = Lion(net.parameters(), lr=lr)\n    return StepLR(o, 3)",
        SGD + "def make(optimizer):\n    return StepLR(optimizer, 3)",
        json.dumps(
            {
                "cells": [
                    {"cell_type": "markdown", "source": ["StepLR(optimizer, 9)"]},
                    {"cell_type": "code", "source": ["%%time\n", SGD]},
                    {"cell_type": "code", "source": ["this is not Python ("]},
                    {"cell_type": "code", "source": ["s = StepLR(optimizer, 3)"]},
                ]
            }
        ),
    ],
)
def test_the_ways_to_write_one_scheduler(code):
    schedule = only(code)
    assert (schedule.call, schedule.args, schedule.lr) == (
        "torch.optim.lr_scheduler.StepLR",
        {"step_size": 3},
        0.1,
    )


def test_nothing_is_run(tmp_path):
    marker = tmp_path / "marker"
    code = f"open({str(marker)!r}, 'w').write('x')\nimport os\nos.mkdir({str(marker)!r})\n{STEP}"
    assert only(code).lr == 0.1
    with pytest.raises(lrviz.InputError):
        opened(
            SGD + f"s = LambdaLR(optimizer, lambda t: open({str(marker)!r}, 'w').write('x') * t)"
        )
    assert not marker.exists()


@pytest.mark.parametrize(
    ("loop", "step_every"),
    [
        (
            "for epoch in range(9):\n    train(...)\n    validate(...)\n    scheduler.step()",
            "epoch",
        ),
        ("for i in range(9):\n    run(model, optimizer)\n    scheduler.step()", "epoch"),
        ("for e in range(9):\n    for x in dl:\n        pass\n    scheduler.step()", "epoch"),
        ("for epoch in range(9):\n    for x in dl:\n        scheduler.step()", None),
        ("for epoch in bar:\n    run(model, optimizer)\n    scheduler.step()", "epoch"),
        ("for step in range(9):\n    train_step(x)\n    scheduler.step()", None),
        ("for i in range(steps_per_epoch):\n    scheduler.step()", None),
        ("for x in loader:\n    scaler.step(optimizer)\n    scheduler.step()", None),
        ("def f(o, sched):\n    for x in d:\n        o.step()\n    sched.step()", "epoch"),
        ("def f(opt, sched):\n    for x in d:\n        opt.step()\n        sched.step()", None),
        (
            "for epoch in range(9):\n    for x in dl:\n        optimizer.step()\n"
            "    if early(x):\n        break\n    if scheduler:\n        scheduler.step()",
            "epoch",
        ),
    ],
)
def test_the_loop_that_steps_it(loop, step_every):
    assert (only(STEP + loop).step_every or "update") == (step_every or "update")


@pytest.mark.parametrize(
    ("loop", "first_drop"),
    [
        ("scheduler.step()\n    optimizer.step()", 2),
        ("optimizer.step()\n    scheduler.step(i / 2)", 7),
        ("optimizer.step()\n    if i > 5:\n        scheduler.step()", 9),
        ("optimizer.step()\n    skip = 5\n    if i > skip:\n        scheduler.step()", 9),
        ("optimizer.step()\n    scheduler.step()\n    scheduler.step()", 2),
    ],
)
def test_odd_stepping_is_drawn_as_it_runs_unless_step_every_replaces_it(loop, first_drop):
    code = f"{STEP}for i in range(40):\n    {loop}"
    assert (lrviz.trace(opened(code)).lr < 0.1).argmax() == first_drop
    plain = only(code, step_every="update")
    assert plain.args == {"step_size": 3}
    assert "as if stepped after every update" in report(plain, "ignored")


def test_a_scheduler_that_only_unseen_code_may_step_is_asked_about():
    code = (
        f"from engine import train\n{STEP}for epoch in range(10):\n    train(optimizer, scheduler)"
    )
    with pytest.raises(Missing, match=r"engine\.py"):
        opened(code)
    assert asked(code) == ["step_every"]
    assert only(code, step_every="epoch").step_every == "epoch"


TRAINS = "optimizer.step()\n    scheduler.step()"


@pytest.mark.parametrize(
    ("body", "assumption"),
    [
        (f"if loss().isnan():\n        continue\n    {TRAINS}", "isnan()` on line 4 is never"),
        (f"if i % 1 == 0 and is_fine(x):\n        {TRAINS.replace('    ', ' ' * 8)}", "always"),
        (f"{TRAINS}\n    if i >= 39 or stopper(loss()):\n        break", "stopper(loss())` on"),
        (f"{TRAINS}\n    if loss() > 2:\n        optimizer.param_groups[0]['lr'] /= 2", "> 2` on"),
        (
            f"{TRAINS}\n    bad = 0 if loss() < best or not i else bad + 1\n"
            "    if bad > 5:\n        break",
            "`bad > 5` on line 7 is never",
        ),
    ],
)
def test_a_test_on_data_is_a_stated_assumption(body, assumption):
    schedule = only(f"{STEP}for i in range(40):\n    {body}", None)
    assert schedule.args == {"step_size": 3}
    assert assumption in " ".join(schedule.assumed) + report(schedule, "assumed")


def test_one_loop_over_a_stream_is_not_taken_for_one_epoch():
    assert asked(f"{STEP}for batch in stream:\n    {TRAINS}", None) == ["steps"]
    plain = f"{STEP}for batch in DataLoader(data, batch_size=4):\n    {TRAINS}"
    assert asked(plain, None) == ["steps_per_epoch"]


def test_a_state_that_is_loaded_during_the_run_is_refused():
    code = f"{STEP}for i in range(9):\n    {TRAINS}\n    optimizer.load_state_dict(edited)"
    with pytest.raises(lrviz.InputError, match="loaded on line 6"):
        opened(code)


def test_a_checkpoint_is_not_resumed_from():
    code = STEP + (
        "start = 0\nif os.path.exists(path):\n    state = torch.load(path)\n"
        "    start = state['epoch']\n    scheduler.load_state_dict(state['scheduler'])\n"
        f"for i in range(start, 30):\n    {TRAINS}"
    )
    assert opened(code, None).timeline().total == 30


def test_a_spawned_worker_is_followed():
    code = """
parser = argparse.ArgumentParser()
parser.add_argument("--lr", default=0.3)
STEPS_PER_EPOCH = 6
def worker(rank, options):
    scheduler = StepLR(torch.optim.SGD(model.parameters(), options.lr), 3)
    for epoch in range(5):
        train(loader)
        scheduler.step()
torch.multiprocessing.spawn(worker, args=(parser.parse_args(),))
"""
    assert lrviz.trace(opened(code, None)).lr == pytest.approx([0.3] * 18 + [0.03] * 12)


def test_a_function_with_too_many_paths_is_passed_over():
    forks = "".join(f"    if a{n}:\n        if b{n}:\n            return\n" for n in range(40))
    assert only(f"def tangle():\n{forks}tangle()\n{STEP}").lr == 0.1


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("s = StepLR(optimizer, 3)", ["lr"]),
        (SGD + "s = StepLR(optimizer, args.size, gamma=cfg['g'])", ["args.size", 'cfg["g"]']),
        (SGD + "n = count()\ns = StepLR(optimizer, 2 * n)", ["n"]),
        (SGD + "from config import SIZE\ns = StepLR(optimizer, SIZE)", ["SIZE"]),
        (SGD + "s = StepLR(optimizer, len(data) // 32)", ["len(data)"]),
        (SGD + "s = StepLR(optimizer, int(os.environ['SIZE']))", ["SIZE"]),
        (SGD + "s = StepLR(optimizer, 3 if args.quick else 30)", ["args.quick"]),
        (SGD + "n = 30\nif quick:\n    n = 3\ns = StepLR(optimizer, n)", ["quick"]),
        (SGD + "k = {}\nif quick:\n    k['gamma'] = 0.5\ns = StepLR(optimizer, 3, **k)", ["quick"]),
        (SGD + "m = [1]\nif late:\n    m.append(5)\ns = MultiStepLR(optimizer, m)", ["late"]),
        (SGD + "s = LambdaLR(optimizer, lambda t: min(1, t / warmup))", ["warmup"]),
        ("def lr(step, peak):\n    return peak / (1 + step)", ["peak"]),
        ("a = TrainingArguments('out', learning_rate=args.lr, max_steps=9)", ["args.lr"]),
        ("a = SFTConfig(max_steps=9)", ["learning_rate"]),
    ],
)
def test_it_asks_for_just_what_is_missing(code, names):
    assert asked(code) == names
    assert len(lrviz.trace(opened(code, **dict.fromkeys(names, 64))).lr) == 40


def test_the_run_is_asked_for_in_the_scripts_own_terms():
    code = STEP + "for epoch in range(args.epochs):\n    train()\n    scheduler.step()"
    assert asked(code, None) == ["args.epochs", "steps_per_epoch"]
    assert asked(code, None, **{"args.epochs": 5}) == ["steps_per_epoch"]
    assert opened(code, None, **{"args.epochs": 5, "steps_per_epoch": 7}).timeline().total == 35


def test_an_epoch_has_more_batches_than_updates():
    code = SGD + (
        "s = CosineAnnealingLR(optimizer, len(loader) // 4 * 10)\n"
        "for epoch in range(10):\n    for i, x in enumerate(loader):\n"
        "        if (i + 1) % 4 == 0 or i + 1 == len(loader):\n"
        "            optimizer.step()\n            s.step()"
    )
    workspace = opened(code, Run(steps_per_epoch=25))
    assert workspace.schedules[0].args["T_max"] == workspace.timeline().total == 250


def test_values_replace_defaults_and_constants():
    code = (
        "p = ArgumentParser()\np.add_argument('--lr', default=0.1)\nargs = p.parse_args()\n"
        "SIZE = 3\ns = StepLR(SGD(params, lr=args.lr), SIZE)"
    )
    assert "args.lr is 0.1, its default" in report(only(code), "assumed")
    assert "gamma=0.1" in report(only(code), "assumed")
    changed = only(code, lr=0.5, SIZE=7)
    assert (changed.lr, changed.args) == (0.5, {"step_size": 7})


CHOICE = (
    SGD
    + """
if args.scheduler.lower() == "step":
    scheduler = StepLR(optimizer, 3)
elif args.scheduler in ("cycle",):
    scheduler = OneCycleLR(optimizer, 0.1, total_steps=40)
else:
    raise ValueError(args.scheduler)
for epoch in range(10):
    for batch in loader:
        optimizer.step()
        if args.scheduler == "cycle":
            scheduler.step()
    if args.scheduler != "cycle":
        scheduler.step()
"""
)


def test_each_choice_of_scheduler_opens_with_its_own_stepping():
    def stepping(workspace):
        return [(each.name, each.step_every) for each in workspace.schedules]

    assert stepping(opened(CHOICE)) == [("step", "epoch"), ("cycle", "update")]
    parser = "p = ArgumentParser()\np.add_argument('--scheduler', default='cycle')\n"
    defaulted = opened(f"{parser}args = p.parse_args()\n{CHOICE}")
    assert stepping(defaulted) == [("OneCycleLR", "update"), ("step", "epoch")]
    assert stepping(opened(CHOICE, scheduler="step")) == [("StepLR", "epoch")]


def test_several_schedulers_and_groups_open_under_their_own_names():
    code = (
        "a = Adam([{'params': x}, {'params': y, 'lr': 0.5}], lr=0.1)\nb = Adam(z, lr=0.2)\n"
        "for_g = LambdaLR(a, [lambda t: 1.0, lambda t: 1 / (t + 1)])\nfor_d = StepLR(b, 5)"
    )
    workspace = opened(code)
    assert list(workspace.timelines) == ["for_g", "for_g, group 1", "for_d"]
    assert [lrviz.trace(workspace, name).lr[9] for name in workspace.timelines] == pytest.approx(
        [0.1, 0.05, 0.02]
    )


@pytest.mark.parametrize(
    ("code", "rate"),
    [
        ("lambda step: 0.1 * 0.5 ** step", 0.1 / 2**8),
        (
            "def helper(x):\n    return x * x\ndef lr_at(step):\n    return 1 / helper(step + 2)",
            0.01,
        ),
        ("def decay(epoch):\n    return 0.1 ** epoch", 0.01),
        (SGD + "def lr_lambda(step):\n    return step / 16", 0.05),
        ("def make_lr(peak=0.8):\n    return lambda step: peak / max(step, 1)", 0.1),
        ("def set_lr(optimizer, it):\n    optimizer.param_groups[0]['lr'] = it / 80", 0.1),
        (
            "class S(LearningRateSchedule):\n    def __init__(self, peak=0.8):\n"
            "        self.peak = peak\n    def __call__(self, step):\n"
            "        return self.peak / tf.maximum(step, 1)",
            0.1,
        ),
    ],
)
def test_a_function_or_class_on_its_own(code, rate):
    workspace = opened(code)
    assert len(workspace.schedules) == 1
    assert lrviz.trace(workspace).lr[8] == pytest.approx(rate)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (SGD + "from mine import StepLR\ns = StepLR(optimizer, 3)", "StepLR on line 3"),
        (SGD + "from mine import Warm\ns = Warm(optimizer)\nfor i in r:\n s.step()", "mine.py"),
        (STEP + "s = GradualWarmupScheduler(optimizer, after_scheduler=scheduler)", "cannot build"),
        (SGD + "s = LambdaLR(optimizer, lambda t: table.lookup(t))", "table.lookup() on line 2"),
        (
            SGD + "USE = False\nif USE:\n    s = StepLR(optimizer, 3)",
            "never gets to StepLR on line 4",
        ),
        (SGD + "s = StepLR(optimizer, 3, gama=0.5)", 'Did you mean "gamma"'),
        (SGD + "s = StepLR(optimizer, 1 // 0)", "division by zero"),
        (SGD + "s = StepLR(optimizer, 9 ** 9 ** 9)", "limit"),
        (
            SGD + "def f(n):\n    return f(n + 1) + f(n + 2)\ns = StepLR(optimizer, f(0))",
            "too deep",
        ),
        (SGD + "s = StepLR(optimizer, 3\n", "Line 2"),
        (
            SGD + "a = [1]\n" + "a = [a] * 250\n" + "s = MultiStepLR(optimizer, [a] * 250)",
            "too large",
        ),
        (SGD + "a = [1]\na.append(a)\ns = MultiStepLR(optimizer, a)", "too large"),
        ("class S(StepLR):\n    def __init__(self):\n        pass\nS()", "No schedule"),
        ("def f(epoch):\n    K.set_value(model.optimizer.lr, g())", "g() on line 2"),
        (SGD, "No schedule was found"),
    ],
)
def test_what_cannot_be_followed_is_refused_with_its_cause(code, words):
    with pytest.raises(lrviz.InputError) as error:
        opened(code)
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("code", "last"),
    [
        ("from timm.scheduler import StepLRScheduler as S\ns = S(optimizer, 9, 0.5)", 0.05),
        ("for e in range(10):\n    train()\n    optimizer.param_groups[0]['lr'] *= 0.5", 0.1 / 512),
        ("class S(LRScheduler):\n    def step(self):\n        pass\ns = S(optimizer)", 0.1),
        (
            "e = 0\ns = LambdaLR(optimizer, lambda _: 0.5**e)\n"
            "for e in range(40):\n    optimizer.step()\n    s.step()",
            0.1 * 0.5**38,
        ),
        ("a = [1]\nb = a\nb += [2]\ns = MultiStepLR(optimizer, a)", 0.001),
    ],
)
def test_what_changes_during_the_run_is_drawn(code, last):
    assert lrviz.trace(opened(SGD + code)).lr[-1] == pytest.approx(last)
