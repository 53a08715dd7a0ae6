"""What is easy to drop from a script is followed, stated or refused, and never passed over."""

import pytest

import lrviz
from lrviz.formats import read

HEAD = """
import contextlib, copy, torch
opt = torch.optim.SGD(model.parameters(), lr=0.1)
sched = torch.optim.lr_scheduler.LambdaLR(opt, lambda step: 0.5**step)
"""
LOOP = "for step in range(4):\n    opt.step()\n    "
RATE = "opt.param_groups[0]['lr']"
VIEW = "import numpy as np\ntable = np.ones(4)\nview = table[:2]\n"
CACHED = "import functools\n@functools.cache\ndef config(): return {'lr': 1}\n"
LIGHTNING = """
import lightning, torch
class Net(lightning.LightningModule):
    def configure_optimizers(self):
        opt = torch.optim.SGD(self.parameters(), lr=1.0)
        return [opt], [torch.optim.lr_scheduler.ExponentialLR(opt, 0.5)]
    {}
trainer = lightning.Trainer(max_epochs=2, devices=1, {})
trainer.fit(Net(), train_loader)
"""


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("sched.lr_lambdas = [abs]\n" + LOOP + "sched.step()", "cannot replace"),
        ("sched.__dict__.update(base_lrs=[1])\n" + LOOP + "sched.step()", "__dict__ on line 5"),
        ("sched.__dict__['last_epoch'] = 2\n" + LOOP + "sched.step()", "through __dict__"),
        ("state = opt.state_dict()\nopt.load_state_dict(state)\n" + LOOP, "makes and loads"),
        ("sched.load_state_dict({'last_epoch': 2})\n" + LOOP, "makes and loads"),
        (f"{VIEW}view *= 0.1\n{LOOP}{RATE} = table[step]", "through a view"),
        (f"{VIEW}table[0] = 0.1\n{LOOP}{RATE} = view[0]", "through a view"),
        (f"{VIEW}view = np.asarray(table)\nview *= 2\n{LOOP}{RATE} = table[step]", "a view"),
        (f"{VIEW}view = table.reshape(-1)\nview *= 2\n{LOOP}{RATE} = table[step]", "a view"),
        ("sched.load_state_dict(dict(sched.state_dict()))\n" + LOOP, "makes and loads"),
        ("opt.param_groups = [{'lr': 1}]\n" + LOOP, "param_groups on line 5"),
        (
            "class Own(torch.optim.lr_scheduler.StepLR): pass\nsched = Own(opt, 2)\n"
            f"sched.__dict__.update(step_size=1)\n{LOOP}sched.step()",
            "through __dict__",
        ),
        ("twin = copy.deepcopy(sched)\n" + LOOP + "twin.step()", "a copy of"),
        (LOOP + "[print, lambda: sched.step()][step % 2]()", "a counter picks"),
        ("events.on('update', sched.step)\n" + LOOP, "may step the scheduler"),
        ("events.on('update', lambda: sched.step())\n" + LOOP, "may step the scheduler"),
    ],
)
def test_it_is_refused(code, reason):
    with pytest.raises(lrviz.InputError, match=reason):
        read(HEAD + code)


@pytest.mark.parametrize(
    ("code", "assumption"),
    [
        (LOOP + "with contextlib.suppress(ValueError):\n        sched.step()", "No error"),
        ("bar = enumerate(range(3))\n" + LOOP + "for _ in bar:\n        sched.step()", "used up"),
        (LOOP + "opt.defaults['lr'] *= 0.5\n    sched.step()", "defaults on line 7"),
        (
            f"def train():\n  {LOOP}sched.step()\n    if step: raise OSError\n"
            "try: train()\nexcept Exception: pass",
            "The run ends",
        ),
        (CACHED + LOOP + "config()['lr'] /= 2\n    sched.step()", "it is cached"),
        (
            "ns = [1, 2]\nfor n in ns:\n    for _ in range(2): opt.step()\n"
            "    sched.step()\n    if n < 2: ns += [3]",
            "list",
        ),
        ("train(model, opt, sched)\ntotal_steps = 4", "train() on line 5"),
        (LOOP + "if model(step).item() > 1:\n        sched.step()", "is always true"),
    ],
)
def test_it_is_stated_and_gets_no_false_warning(code, assumption):
    findings = {each.code: each.message for each in lrviz.check(read(HEAD + code))}
    assert assumption in findings["assumed"]
    assert "never-stepped" not in findings


def test_a_name_that_changes_in_its_own_file_is_stated(tmp_path):
    (tmp_path / "conf.py").write_text("RATE = 0.1\n")
    script = tmp_path / "train.py"
    head = "import conf\nfrom conf import RATE\nconf.RATE = 0.5" + HEAD.replace("0.1", "RATE")
    script.write_text(head + LOOP + "sched.step()")
    findings = {each.code: each.message for each in lrviz.check(lrviz.load(script))}
    assert "RATE is imported after" in findings["assumed"]


@pytest.mark.parametrize(
    ("loader", "batches"),
    [
        ("DataLoader(torch.utils.data.Subset(data, range(20)), 8)", 3),
        ("DataLoader(data.select(range(20)), 8)", 3),
        ("DataLoader(data, 8, False, None, None, 0, None, False, True)", 6),
        ("DataLoader(data, sampler=DistributedSampler(data, num_replicas=4, drop_last=True))", 13),
    ],
)
def test_the_batches_of_a_loader(loader, batches):
    code = f"{HEAD}for batch in {loader}:\n    opt.step()\n    sched.step()"
    assert len(lrviz.trace(read(code, values={"dataset_size": 53})).lr) == batches


@pytest.mark.parametrize(
    ("hook", "arguments", "rates"),
    [
        ("", "overfit_batches=2", [1, 1, 0.5, 0.5]),
        ("", "fast_dev_run=2", [1, 1]),
        ("def on_train_batch_start(self, batch, i): return -1 if i else None", "", [1, 0.5]),
        ("def training_step(self, batch, i): self.trainer.should_stop = i == 1", "", [1, 1]),
    ],
)
def test_lightning_cuts_an_epoch_short(hook, arguments, rates):
    workspace = read(LIGHTNING.format(hook, arguments), values={"len(train_loader)": 3})
    assert list(lrviz.trace(workspace).lr) == rates


@pytest.mark.parametrize("use", ["print(get_lr(2))", "plt.plot([get_lr(n) for n in range(9)])"])
@pytest.mark.parametrize(
    "code", ["def get_lr(step): return 0.5**step", "get_lr = optax.exponential_decay(1.0, 1, 0.5)"]
)
def test_a_schedule_that_is_only_plotted_opens(code, use):
    workspace = read(f"{code}\n{use}", values={"steps": 3})
    assert list(lrviz.trace(workspace).lr) == [1, 0.5, 0.25]


def test_a_lone_configure_optimizers_runs_for_its_schedulers_total():
    code = """def configure_optimizers(self):
    opt = torch.optim.AdamW(self.parameters())
    return [opt], [{"scheduler": OneCycleLR(opt, 0.1, total_steps=20), "interval": "step"}]"""
    assert len(lrviz.trace(read(code)).lr) == 20


@pytest.mark.parametrize(
    ("code", "rates"),
    [
        (LOOP + "sched.step()\n    if step == 1: raise RuntimeError", [0.1, 0.05]),
        (LOOP + "sched.step()\n    assert step < 1", [0.1, 0.05]),
        (f"{CACHED}config()['lr'] = 3\n{LOOP}{RATE} = config()['lr']", [0.1, 3, 3, 3]),
        (f"{VIEW}table[1:] *= 2\n{LOOP}{RATE} = table[step]", [0.1, 1, 2, 2]),
    ],
)
def test_it_is_followed(code, rates):
    assert list(lrviz.trace(read(HEAD + code)).lr) == rates


def assumed(code, values):
    findings = lrviz.check(read(f"{HEAD}{code}\n        opt.step(); sched.step()", values=values))
    return " ".join(each.message for each in findings if each.code == "assumed")


@pytest.mark.parametrize(("inside", "is_stated"), [("pass", True), ("it = iter(loader)", False)])
def test_an_iterator_that_is_used_up_is_stated(inside, is_stated):
    code = f"it = iter(loader)\nfor epoch in range(2):\n    {inside}\n    for _ in enumerate(it):"
    assert ("used up" in assumed(code, {"len(loader)": 3})) == is_stated


@pytest.mark.parametrize(
    ("call", "is_stated"),
    [
        ("train(it)", True),
        ("train(batches=it)", True),
        ("other = it; train(other)", True),
        ("train(loader)", False),
    ],
)
def test_an_iterator_that_is_used_up_under_another_name_is_stated(call, is_stated):
    code = f"""it = iter(loader)
def train(batches):
    for _ in batches:
        opt.step(); sched.step()
for epoch in range(2):
    {call}
    if False:"""
    assert ("used up" in assumed(code, {"len(loader)": 3})) == is_stated


@pytest.mark.parametrize(("body", "is_stated"), [("raise OSError", True), ("pass", False)])
def test_an_error_that_a_counter_leads_to_in_a_function_is_stated(body, is_stated):
    code = f"def stop(): {body}\nfor epoch in range(3):\n    if epoch == 1: stop()\n    if True:"
    assert ("past the error on line 5" in assumed(code, {})) == is_stated


@pytest.mark.parametrize(
    "data",
    [
        "data",
        "data[:20]",
        "data + data",
        "data[indices()[:9]]",
        "ConcatDataset([data, data])",
        "random_split(data, [0.8, 0.2])[0]",
    ],
)
def test_dataset_size_is_stated_to_count_what_is_left_after_a_split(data):
    code = f"loader = DataLoader({data}, 8)\nfor epoch in range(2):\n    for _ in loader:"
    assert ("dataset_size, 53," in assumed(code, {"dataset_size": 53})) == (data != "data")
