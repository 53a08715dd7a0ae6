"""Workspaces for tests: written by keyword, or drawn at random from a seed."""

import random

import lrviz
from lrviz.model.schedule import SHAPE_KEYS, WARMUP_MODES, WARMUP_SHAPES


def data(*schedules, run=None, **keys):
    """A workspace's data. With no schedules given, `keys` describe one called "a"."""
    schedules = schedules or [{"name": "a", "peak_lr": 1.0} | keys]
    return {"version": 1, "run": run or {"steps": 100}, "schedules": list(schedules)}


def workspace(*schedules, run=None, **keys):
    return lrviz.Workspace.from_data(data(*schedules, run=run, **keys))


def native(call, run=None, lr=None, step_every=None, **args):
    """A workspace with one native schedule. `keys` holds any more of the schedule's own."""
    keys = {"lr": lr, "step_every": step_every} | args.pop("keys", {})
    return workspace({"name": "a", "call": call, "args": args} | keys, run=run)


def random_data(seed):
    """A parent, sometimes with a branch and a branch of that. The last is the one to trace."""
    rng = random.Random(seed)
    while True:
        total = rng.choice([1, 7, 60, 300, 1500])
        schedules = [_parent(rng, total)]
        length = total
        while len(schedules) < 3 and rng.random() < 0.25:
            at = rng.choice([0, length, rng.randint(0, length), rng.randint(0, length)])
            length = at + rng.randint(1, total)
            branching = {"schedule": schedules[-1]["name"], "at": at}
            name = f"branch {len(schedules)}"
            branch = {"name": name, "from": branching, "run": {"steps": length}}
            schedules.append(branch | _course(rng, length))
        drawn = data(*schedules, run={"steps": total})
        try:
            lrviz.Workspace.from_data(drawn)
        except lrviz.InputError as error:
            # The only invalid draw: an exponential phase after one that ended at 0.
            if "starts at a rate of 0" not in str(error):
                raise
        else:
            return drawn


def _parent(rng, total):
    parent = {"name": "parent", "peak_lr": rng.choice([2e-5, 3e-4, 0.1, 3.2])} | _course(rng, total)
    if rng.random() < 0.8:
        shape = rng.choice(["linear", "linear", *WARMUP_SHAPES])
        starts = ["0.1%", "20%", "100%", "130%"] + [0] * 4 * (shape != "exponential")
        parent["warmup"] = {
            "length": rng.choice([0, 1, _length(rng, total), rng.randint(0, total // 3)]),
            "shape": shape,
            "mode": rng.choice(["before", *WARMUP_MODES]),
            "start": rng.choice(starts),
        }
    if rng.random() < 0.2:
        parent["optimizer"] = {"groups": [{"name": "slow", "match": ["0"], "lr_scale": 0.01}]}
    return parent


def _course(rng, total):
    phases = [_phase(rng, total) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3, 5]))]
    if phases and rng.random() < 0.7:
        del rng.choice(phases)["length"]
    return {"phases": phases} | ({"min_lr": "7%"} if rng.random() < 0.15 else {})


def _length(rng, total):
    return rng.randint(1, max(1, total // 3 if rng.random() < 0.85 else 2 * total))


def _phase(rng, total):
    shape = rng.choice(list(SHAPE_KEYS))
    targets = ["1%", "10%", "50%", "100%", "140%"] + [0] * 3 * (shape != "exponential")
    values = {
        "to": rng.choice(targets),
        "power": rng.choice([0.1, 0.5, 0.9, 1, 2, 3.5, 60]),
        "timescale": _length(rng, total),
        "milestones": [rng.randint(0, total) for _ in range(rng.randint(1, 4))],
        "factor": rng.choice([0, 0.1, 0.5, 1.2]),
        "period": _length(rng, total // 2),
        "period_mult": rng.choice([1, 1, 2, 3]),
        "peak_mult": rng.choice([1, 1, 0.5, 0.95]),
    }
    phase = {"shape": shape, "length": _length(rng, total)}
    phase |= {key: values[key] for key in SHAPE_KEYS[shape]}
    if shape == "constant" and rng.random() < 0.6:
        del phase["to"]
    return phase
