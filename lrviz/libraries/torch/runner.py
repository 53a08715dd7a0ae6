"""Steps a real torch scheduler. Only a worker process imports this module."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from lrviz.model.curve import Rates, Steps
from lrviz.runtimes.common import (
    Constructors,
    build,
    constructors_for,
    metrics_of,
    per_update,
    script_of,
    step_count,
    steps_before,
)
from lrviz.runtimes.torch_seek import seek
from lrviz.schedulers import torch_schedulers, torch_trainers

_CHUNK = 1000  # a few milliseconds, which is how long a preview may have to wait
_CONSTRUCTORS = constructors_for("torch", torch, torch_schedulers, torch_trainers)

# Rewrites a call so that its scheduler starts after the given number of steps.
StartingAfter = Callable[[dict[str, Any], int], dict[str, Any]]


def _optimizer(lr: float, scale: float) -> torch.optim.Optimizer:
    # As in an export, the group has the scaled rate and the optimizer's default stays.
    group = {"params": [torch.nn.Parameter(torch.zeros(1))], "lr": lr * scale}
    return torch.optim.SGD([group], lr=lr)


def prepare() -> None:
    # The first optimizer triggers more imports than `import torch` does.
    _optimizer(1.0, 1.0).step()


def with_last_epoch(call: dict[str, Any], taken: int) -> dict[str, Any]:
    args = call["args"]
    if call["call"].endswith(".ChainedScheduler"):  # it has no count of its own
        members = [with_last_epoch(member, taken) for member in args["schedulers"]]
        return call | {"args": args | {"schedulers": members}}
    return call | {"args": args | {"last_epoch": taken - 1}}


def trace(
    plan: dict[str, Any],
    steps: int,
    constructors: Constructors = _CONSTRUCTORS,
    starting_after: StartingAfter = with_last_epoch,
) -> Iterator[Rates]:
    optimizer = _optimizer(plan["lr"], plan["scale"])
    scheduler = build(plan, constructors, optimizer=optimizer)
    metrics = None if plan["metric"] is None else iter(metrics_of(plan, steps))
    key, start = plan.get("read", "lr"), 0
    if resume := plan.get("resume"):
        start = resume["step"]
        taken = steps_before(plan, start)
        yield from per_update(_stepped(optimizer, scheduler, taken, metrics, key), plan, start)
        # The updates of an epoch that the checkpoint cuts in two.
        yield np.full(start % plan["updates_per_step"], optimizer.param_groups[0][key])
        saved = {"optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}
        script = script_of(plan)
        if resume["way"] == "last-epoch":
            script = starting_after(script, taken)
        optimizer, scheduler = _rebuilt(script, constructors, copy.deepcopy(saved), resume["way"])
    count = step_count(plan, steps) - steps_before(plan, start)
    yield from per_update(_stepped(optimizer, scheduler, count, metrics, key), plan, steps, start)


def preview(
    plan: dict[str, Any],
    positions: Steps,
    constructors: Constructors = _CONSTRUCTORS,
    move: Callable[[Any, int], None] = seek,
) -> Iterator[Rates]:
    optimizer = _optimizer(plan["lr"], plan["scale"])
    scheduler = build(plan, constructors, optimizer=optimizer)
    group, key = optimizer.param_groups[0], plan.get("read", "lr")
    rates: list[float] = []
    try:
        for position in positions.tolist():
            if position:  # the first rate is what the constructor left
                move(scheduler, position)
            rates.append(group[key])
    except Exception:
        yield np.array(rates, dtype=np.float64)
        raise
    yield np.array(rates, dtype=np.float64)


def _rebuilt(
    script: dict[str, Any], constructors: Constructors, saved: dict[str, Any], way: str
) -> tuple[torch.optim.Optimizer, Any]:
    optimizer = _optimizer(script["lr"], script["scale"])
    if way in ("wrong-order", "last-epoch"):
        optimizer.load_state_dict(saved["optimizer"])
    scheduler = build(script, constructors, optimizer=optimizer)
    if way in ("right", "no-scheduler"):
        optimizer.load_state_dict(saved["optimizer"])
    if way in ("right", "wrong-order", "no-optimizer"):
        scheduler.load_state_dict(saved["scheduler"])
    return optimizer, scheduler


def _stepped(
    optimizer: torch.optim.Optimizer,
    scheduler: Any,
    count: int,
    metrics: Iterator[float] | None,
    key: str,
) -> Iterator[Rates]:
    # Schedulers only check that the optimizer has stepped; more steps would change no rate.
    optimizer.step()
    group = optimizer.param_groups[0]
    step = scheduler.step if metrics is None else lambda: scheduler.step(next(metrics))
    for start in range(0, count, _CHUNK):
        rates: list[float] = []
        try:
            for _ in range(min(_CHUNK, count - start)):
                rates.append(group[key])
                step()
        except Exception:
            yield np.array(rates, dtype=np.float64)
            raise
        yield np.array(rates, dtype=np.float64)
