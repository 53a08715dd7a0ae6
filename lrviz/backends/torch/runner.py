"""Steps a real torch scheduler. Only a worker process imports this module."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from lrviz.backends.runner import Constructors, build, constructors_for, per_update, step_count
from lrviz.model.curve import Rates
from lrviz.model.metric import metric_values
from lrviz.schedulers import torch_schedulers, torch_trainers

_CHUNK = 5_000  # short enough that a newer job hardly waits
_CONSTRUCTORS = constructors_for("torch", torch, torch_schedulers, torch_trainers)


def _optimizer(lr: float, scale: float) -> torch.optim.Optimizer:
    # As in an export, the group has the scaled rate and the optimizer's default stays.
    group = {"params": [torch.nn.Parameter(torch.zeros(1))], "lr": lr * scale}
    return torch.optim.SGD([group], lr=lr)


def prepare() -> None:
    # The first optimizer triggers more imports than `import torch` does.
    _optimizer(1.0, 1.0).step()


def trace(
    plan: dict[str, Any], steps: int, constructors: Constructors = _CONSTRUCTORS
) -> Iterator[Rates]:
    return per_update(_stepped(plan, step_count(plan, steps), constructors), plan, steps)


def _stepped(plan: dict[str, Any], count: int, constructors: Constructors) -> Iterator[Rates]:
    optimizer = _optimizer(plan["lr"], plan["scale"])
    scheduler = build(plan, constructors, optimizer=optimizer)
    # Schedulers only check that the optimizer has stepped; more steps would change no rate.
    optimizer.step()
    group, key, step = optimizer.param_groups[0], plan.get("read", "lr"), scheduler.step
    if plan["metric"] is not None:
        metrics = iter(metric_values(plan["metric"], count))
        step = lambda: scheduler.step(next(metrics))  # noqa: E731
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
