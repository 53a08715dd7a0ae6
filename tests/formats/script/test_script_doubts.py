"""What lrviz cannot follow in a script is refused or stated, and never drawn as another curve."""

import pytest

import lrviz
from lrviz.formats import read

HEAD = """
import contextlib, copy, torch
opt = torch.optim.SGD(model.parameters(), lr=0.1)
sched = torch.optim.lr_scheduler.LambdaLR(opt, lambda step: 0.5**step)
"""
LOOP = "for step in range(4):\n    opt.step()\n    "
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
        (LOOP + "if model(step).item() > 1:\n        sched.step()", "is always true"),
    ],
)
def test_it_is_stated_and_gets_no_false_warning(code, assumption):
    findings = {each.code: each.message for each in lrviz.check(read(HEAD + code))}
    assert assumption in findings["assumed"]
    assert "never-stepped" not in findings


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
