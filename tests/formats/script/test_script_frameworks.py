"""The loops that frameworks own, against the frameworks themselves."""

import pytest
from numpy.testing import assert_allclose

import lrviz
from lrviz.formats import read
from tests.formats.script.test_script_curves import rates_when_run

LIGHTNING = """
import lightning as L
class Net(L.LightningModule):
    def __init__(self, lr, **unused):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch):
        return self.layer(batch).sum()
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=self.hparams.lr)
        total = self.trainer.estimated_stepping_batches
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, total)
        return [optimizer], [dict(scheduler=scheduler, {})]
loader = torch.utils.data.DataLoader(torch.zeros(11, 1))
L.Trainer(devices=1, barebones=True, {}).fit(Net(0.1), loader)
"""
ACCELERATE = """
from accelerate import Accelerator
accelerator = Accelerator(gradient_accumulation_steps=4, cpu=True)
loader = torch.utils.data.DataLoader(torch.zeros(11, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
{0} = accelerator.prepare({0})
for epoch in range(3):
    for batch in loader:
        with accelerator.accumulate(model):
            optimizer.step()
            scheduler.step()
"""
SCALER = """
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
scaler = torch.amp.GradScaler("cpu", enabled=False)
for step in range(9):
    before = scaler.get_scale()
    scaler.step(optimizer)
    scaler.update()
    if scaler.get_scale() >= before:
        scheduler.step()
"""
GENERATOR = """
def cycle(loader):
    while True:
        yield from loader
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
batches = iter(train_loader)
for step, _ in enumerate(cycle(train_loader)):
    try:
        batch = next(batches)
    except StopIteration:
        batches = iter(train_loader)
        scheduler.step()
    optimizer.step()
    if step == 30:
        break
"""
CASES = {
    "steps": LIGHTNING.format("interval='step'", "max_epochs=3, accumulate_grad_batches=4"),
    "frequency": LIGHTNING.format("interval='step', frequency=3", "max_steps=25"),
    "epochs": LIGHTNING.format("frequency=2", "max_epochs=5, limit_train_batches=0.5"),
    "prepared": ACCELERATE.format("optimizer, loader, scheduler"),
    "unprepared": ACCELERATE.format("optimizer, loader"),
    "scaler": SCALER,
    "iterators": GENERATOR,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_it_reads_as_it_trains(name):
    code = CASES[name]
    workspace = read(code, values={"len(train_loader)": 12} if "train_loader" in code else {})
    assert_allclose(lrviz.trace(workspace).lr, rates_when_run(code), atol=1e-15)


def test_timms_factory_is_read_from_timm():
    code = """
from timm.scheduler import create_scheduler
args = argparse.Namespace(sched="cosine", epochs=8, warmup_epochs=2, warmup_lr=0.01, min_lr=0.0)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler, epochs = create_scheduler(args, optimizer)
for epoch in range(epochs):
    optimizer.step()
    scheduler.step(epoch + 1)
"""
    lr = lrviz.trace(read(code)).lr
    assert (len(lr), *lr[[0, 1, 4]]) == pytest.approx((8, 0.01, 0.055, 0.05))


def test_optimizers_that_train_together_open_apart_and_those_in_turn_as_one():
    build = "g = SGD(a.parameters(), lr=0.1)\nd = SGD({}.parameters(), lr=0.2)\n"
    together = read(build.format("b") + "for i in range(3):\n    g.step()\n    d.step()")
    assert list(together.timelines) == ["g", "d"]
    in_turn = read(
        build.format("a") + "for i in range(2):\n    g.step()\nfor i in range(1):\n    d.step()"
    )
    assert list(lrviz.trace(in_turn).lr) == [0.1, 0.1, 0.2]
