"""Seeded training scripts, and the rates that they give when they are really run.

python -m tests.support.scripts FIRST STOP compares lrviz with them, for that range of seeds.
"""

import random
import sys
import tempfile
import textwrap
import types
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import lrviz

IMPORTS = "import math\nimport numpy as np\nimport torch\nfrom torch.optim import lr_scheduler\n"
OWN = """
class Poly(lr_scheduler.LRScheduler):
    def __init__(self, optimizer, length, power=0.9):
        self.length, self.power = length, power
        super().__init__(optimizer)

    def get_lr(self):
        left = max(0.0, 1 - self.last_epoch / self.length)
        return [base * left**self.power for base in self.base_lrs]

class Late(lr_scheduler.StepLR):
    def __init__(self, optimizer, wait):
        self.wait = wait
        super().__init__(optimizer, 2, gamma=0.8)

    def step(self, epoch=None):
        self.wait -= 1
        if self.wait < 0 or self.last_epoch < 0:
            super().step()

class Noam:
    def __init__(self, optimizer, warmup):
        self.optimizer, self.warmup, self.count = optimizer, warmup, 0

    def step(self, epoch=None):
        self.count += 1
        for group in self.optimizer.param_groups:
            group["lr"] = 0.1 * min(self.count**-0.5, self.count * self.warmup**-1.5)

def warmed_up(warmup, total):
    def factor(step):
        if step < warmup:
            return (step + 1) / warmup
        return 0.55 + 0.45 * math.cos(math.pi * (step - warmup) / max(1, total - warmup))
    return factor
"""
SCHEDULERS = [
    "lr_scheduler.StepLR(optimizer, {k}, gamma=0.9)",
    "lr_scheduler.MultiStepLR(optimizer, [{k}, total // 2 + 1], 0.5)",
    "lr_scheduler.ExponentialLR(optimizer, 0.97)",
    "lr_scheduler.CosineAnnealingLR(optimizer, T_max=total, eta_min=1e-5)",
    "lr_scheduler.CosineAnnealingWarmRestarts(optimizer, {k}, T_mult=2)",
    "lr_scheduler.LinearLR(optimizer, 0.1, total_iters={k})",
    "lr_scheduler.OneCycleLR(optimizer, 0.2, total_steps=4 * total + 400)",
    "lr_scheduler.LambdaLR(optimizer, lambda t: 1 / (1 + t / {k}))",
    "lr_scheduler.LambdaLR(optimizer, warmed_up({k}, total))",
    "lr_scheduler.SequentialLR(optimizer, [lr_scheduler.ConstantLR(optimizer, 0.5, {k}), "
    "lr_scheduler.PolynomialLR(optimizer, total)], [{k}])",
    "Poly(optimizer, total + 1)",
    "Late(optimizer, {k})",
    "Noam(optimizer, {k})",
]
# What is done with the rate. COUNT and EPOCH are the script's counters, and N its batches.
STEPPINGS = [
    *["scheduler.step()"] * 5,
    "scheduler.step()\nscheduler.step()",
    "if COUNT % {k} == 0:\n    scheduler.step()",
    "if epoch >= {k}:\n    scheduler.step()",
    "if epoch < {k}:\n    other.step()\nelse:\n    scheduler.step()",
    "other.step()\nscheduler.step()",
    "if COUNT < {k}:\n    for group in optimizer.param_groups:\n"
    "        group['lr'] = LR * (COUNT + 1) / {k}\nelse:\n    scheduler.step()",
    "if epoch in (1, {k}):\n    for group in optimizer.param_groups:\n        group['lr'] *= 0.7",
    "for group in optimizer.param_groups:\n    group['lr'] = table[COUNT]",
    "optimizer.param_groups[0]['lr'] = LR * warmed_up({k}, total)(COUNT)",
    "pass",
]
UPDATES = [
    *["UPDATE"] * 3,
    "if (i + 1) % {a} == 0:\n    UPDATE",
    "if i % {a} == 0:\n    UPDATE",
    "if (i + 1) % {a} == 0 or i + 1 == len(train_loader):\n    UPDATE",
    "if (i + 1) % {a}:\n    continue\nUPDATE",
    "if i > {a}:\n    break\nUPDATE",
]
COUNTERS = {
    "count": "count = 0",
    "state['count']": "state = {'count': 0}",
    "progress.count": "progress = Progress()",
}
SETTINGS = {
    "LR, EPOCHS = {lr}, {epochs}": ("LR", "EPOCHS"),
    "import argparse\ndef parse():\n    parser = argparse.ArgumentParser()\n"
    "    parser.add_argument('--lr', type=float, default={lr})\n"
    "    parser.add_argument('--epochs', type=int, default={epochs})\n"
    "    return parser.parse_args()\nargs = parse()": ("args.lr", "args.epochs"),
    "from dataclasses import dataclass\n@dataclass\nclass Config:\n    lr: float = {lr}\n"
    "    epochs: int = 1\nconfig = Config(epochs={epochs})": ("config.lr", "config.epochs"),
    "config = dict(lr={lr}, epochs={epochs})": ("config['lr']", "config['epochs']"),
}


def put(template, **blocks):
    """Each block takes the indent of the line that its name stands on."""
    lines = []
    for line in template.split("\n"):
        indent = line[: len(line) - len(line.lstrip())]
        lines.append(
            textwrap.indent(blocks[line.strip()], indent) if line.strip() in blocks else line
        )
    return "\n".join(lines)


def random_script(seed):
    """The files, of which train.py is the script, and the batches in an epoch."""
    rng = random.Random(seed)
    batches, epochs = rng.randint(5, 9), rng.randint(3, 6)

    def pick(options):
        return rng.choice(options).format(k=rng.randint(2, 4), a=rng.randint(2, 3))

    counter, settings = rng.choice(list(COUNTERS)), rng.choice(list(SETTINGS))
    scheduler, stepping = pick(SCHEDULERS), pick(STEPPINGS)
    slots = dict.fromkeys(["EPOCH_START", "BATCH_START", "AFTER_UPDATE", "EPOCH_END"], "pass")
    slot = rng.choice([*slots, "AFTER_UPDATE", "EPOCH_END"])
    if "Restarts" in scheduler and "EPOCH" not in slot and rng.random() < 0.5:
        stepping = "scheduler.step(epoch + i / len(train_loader))"
    elif "Cosine" in scheduler and rng.random() < 0.2:
        stepping = "scheduler.step(epoch)"
    slots[slot] = stepping
    update = put("optimizer.step()\noptimizer.zero_grad()\nAFTER_UPDATE\nCOUNT += 1", **slots)
    batch = put(
        f"BATCH_START\nloss = loss_of(model, batch)\nloss.backward()\n{pick(UPDATES)}",
        UPDATE=update,
        **slots,
    )
    stop = f"if COUNT >= {rng.randint(4, 25)}:\n    break"
    epoch = put(
        "EPOCH_START\nfor i, batch in enumerate(train_loader):\n    BATCH\n    STOP\n"
        "print(epoch, validate(model))\nEPOCH_END\nSTOP",
        BATCH=batch,
        STOP=stop if rng.random() < 0.2 else "pass",
        **slots,
    )
    loops = [
        "for epoch in range(EPOCHS):\n    BODY",
        "for epoch in range(1, EPOCHS + 1):\n    BODY",
        "epoch = 0\nwhile epoch < EPOCHS:\n    BODY\n    epoch += 1",
        "epoch = 0\nwhile True:\n    BODY\n    epoch += 1\n    if epoch == EPOCHS:\n        break",
    ]
    if counter != "count" and "break" not in epoch.split("validate")[1]:
        loops.append("def train(epoch):\n    BODY\nfor epoch in range(EPOCHS):\n    train(epoch)")
    loop = put(rng.choice(loops), BODY=epoch)
    groups = "[{'params': model[0].parameters()}, {'params': model[1].parameters(), 'lr': LR / 9}]"
    parameters = groups if rng.random() < 0.2 else "model.parameters()"
    builder = f"def build(optimizer, total):\n    return {scheduler}\n"
    body = [
        f"optimizer = torch.optim.{rng.choice(['SGD', 'AdamW'])}({parameters}, lr=LR)",
        "total = EPOCHS" + " * len(train_loader)" * ("EPOCH" not in slot),
        f"scheduler = {rng.choice([scheduler, 'build(optimizer, total)'])}",
        "other = lr_scheduler.ExponentialLR(optimizer, 0.95)" * ("other" in stepping),
        "table = np.concatenate([np.linspace(0, LR, 4), LR * 0.9 ** np.arange(99)])",
        COUNTERS[counter],
        loop,
    ]
    if rng.random() < 0.15:  # a second stage, on the same optimizer or a new one
        renewed = "optimizer = torch.optim.SGD(model.parameters(), lr=LR / 2)" * (
            parameters != groups
        )
        body += [rng.choice(["", renewed]), "scheduler = lr_scheduler.StepLR(optimizer, 1, 0.5)"]
        body += ["for _ in range(3):\n    optimizer.step()\n    scheduler.step()"]
    main = "\n".join(filter(None, body)).replace("COUNT", counter)
    rate, length = SETTINGS[settings]
    main = main.replace("EPOCHS", length).replace("LR /", f"{rate} /").replace("LR *", f"{rate} *")
    main = main.replace("=LR", f"={rate}").replace(" LR,", f" {rate},")
    if rng.random() < 0.5:
        main = put("def main():\n    BODY\nif __name__ == '__main__':\n    main()", BODY=main)
    helpers = (
        f"{OWN}\n{builder}\nclass Progress:\n    def __init__(self):\n        self.count = 0\n"
    )
    files = rng.choice(
        [
            {"": helpers},
            {"": "from rates import *", "rates.py": IMPORTS + helpers},
            {
                "": "from tools import Late, Noam, Poly, Progress, build, warmed_up",
                "tools/__init__.py": "from .rates import *",
                "tools/rates.py": IMPORTS + helpers,
            },
        ]
    )
    head = f"{IMPORTS}from project import loss_of, model, train_loader, validate\n{files.pop('')}\n"
    values = settings.format(lr=rng.choice([0.1, 3e-4]), epochs=epochs)
    return files | {"train.py": f"{head}{values}\n{main}\n"}, batches


def true_rates(script, batches):
    """Runs it with a toy model, and gives the rate of each group at each update."""
    project, rates = types.ModuleType("project"), []
    project.model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Linear(1, 1))
    project.train_loader = [0] * batches
    project.loss_of = lambda model, batch: torch.zeros((), requires_grad=True)
    project.validate = lambda model: 0.0
    hook = register_optimizer_step_pre_hook(
        lambda optimizer, *_: rates.append([float(g["lr"]) for g in optimizer.param_groups])
    )
    path, argv = sys.path, sys.argv
    sys.path, sys.argv, sys.modules["project"] = [str(script.parent), *path], ["train.py"], project
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(script.read_text(), {"__name__": "__main__", "print": lambda *_: None})
    finally:
        hook.remove()
        sys.path, sys.argv = path, argv
        for name in ("project", "rates", "tools", "tools.rates"):
            sys.modules.pop(name, None)
    return np.array(rates)


def compare(seed, folder):
    """Asserts that lrviz has every group's curve, and the one with the optimizer's rate first."""
    files, batches = random_script(seed)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    expected = true_rates(folder / "train.py", batches).T
    workspace = lrviz.load(folder / "train.py", values={"len(train_loader)": batches})
    curves = [lrviz.trace(workspace, name).lr for name in workspace.timelines]
    np.testing.assert_allclose(curves[0], expected[0], rtol=1e-9, atol=1e-15)
    for rates in expected:
        assert any(np.allclose(each, rates, rtol=1e-9, atol=1e-15) for each in curves)
    return workspace


if __name__ == "__main__":
    seeds, failures, loops = range(*map(int, sys.argv[1:])), 0, 0
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            try:
                loops += bool(compare(seed, Path(folder)).schedules[0].loop)
            except Exception as error:
                failures += 1
                print(seed, type(error).__name__, " ".join(str(error).split())[:200], flush=True)
    print(f"{len(seeds) - failures} of {len(seeds)} are equal, and {loops} opened as loops")
    sys.exit(bool(failures))
