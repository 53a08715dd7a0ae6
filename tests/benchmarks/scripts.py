"""`make bench`: opening a long script, and tracing a long loop. In CPU time, the worker's too."""

import itertools
import time

import psutil

import lrviz
from lrviz.formats import read
from tests.benchmarks.tracing import MISSED, REPEATS, STEPS, at_most
from tests.support.programs import LR, opened

TRAINING = """
optimizer = torch.optim.AdamW(model.parameters(), lr={rate})
scheduler = {scheduler}
for epoch in range(100):
    for i in range(100):
        loss = model(batch)
        optimizer.step()
    scheduler.step()
"""
LAYER = """
class Layer{n}(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inner = torch.nn.Linear(width, 4 * width)
        self.scale = width ** -0.5 if width > {n} else 1.0
    def forward(self, x):
        return self.inner(x) * self.scale
layer{n} = Layer{n}(64)
print("layer", {n}, layer{n})
"""
# Each class has both of the two before it as bases, so the paths to the first one multiply.
DIAMONDS = f"class C0({LR}.StepLR): pass\nclass C1(C0): pass\n" + "".join(
    f"class C{n}(C{n - 1}, C{n - 2}): pass\n" for n in range(2, 60)
)
SCRIPTS = {
    "a script of 1,000 lines": ("".join(LAYER.format(n=n) for n in range(100)), f"{LR}.StepLR"),
    "a scheduler under 60 classes with two bases each": (DIAMONDS, "C59"),
}
LOOP = (
    f"o = torch.optim.SGD([{{}}], lr=RATE)\ns = {LR}.CosineAnnealingLR(o, {STEPS})\n"
    f"for epoch in range({STEPS // 1000}):\n    for i in range(1000):\n        s.step()\n"
    "        o.step()"
)
_rates = (number * 1e-4 for number in itertools.count(1))  # so that nothing comes from the cache


def cpu_seconds(work):
    def spent():
        workers = psutil.Process().children()
        return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in workers)

    started = spent()
    work()
    return spent() - started


def opening_rows():
    for name, (head, scheduler) in SCRIPTS.items():
        tails = (
            TRAINING.format(rate=rate, scheduler=f"{scheduler}(optimizer, 30)") for rate in _rates
        )
        texts = (f"import torch\n{head}{tail}" for tail in tails)
        least = min(cpu_seconds(lambda texts=texts: read(next(texts))) for _ in range(REPEATS))
        yield f"Opening {name}", f"{least:.2f} s", "", "", "under 1 s" + MISSED * (least >= 1)


def loop_row():
    import torch

    def step_alone():
        optimizer = torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=0.1)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
        optimizer.step()
        for _ in range(STEPS):
            scheduler.step()

    def traced():
        data = opened(LOOP.replace("RATE", str(next(_rates))), steps=10).to_data()
        workspace = lrviz.Workspace.from_data(data | {"run": {"steps": STEPS}})
        return cpu_seconds(lambda: lrviz.trace(workspace))

    rounds = [(traced(), cpu_seconds(step_alone)) for _ in range(REPEATS)]
    ours, alone = map(min, zip(*rounds, strict=True))
    measure, baseline = "A script's loop of 1M updates", f"`scheduler.step()` alone: {alone:.2f} s"
    return measure, f"{ours:.2f} s", baseline, *at_most(ours / alone, 2)


def rows():
    return [loop_row(), *opening_rows()]
