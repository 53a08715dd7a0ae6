"""Steps a real torch scheduler. Only a worker process imports this module."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.optim import lr_scheduler

from lrviz.backends.runner import build, constructors_in
from lrviz.model.curve import Rates
from lrviz.schedulers import torch_schedulers

_CHUNK = 5_000  # short enough that a newer job hardly waits
_CONSTRUCTORS = constructors_in(
    {module.__name__: module for module in (lr_scheduler, torch_schedulers)},
    lr_scheduler.LRScheduler,
)


def _optimizer(lr: float) -> torch.optim.Optimizer:
    return torch.optim.SGD([torch.nn.Parameter(torch.zeros(1))], lr=lr)


def prepare() -> None:
    # The first optimizer triggers more imports than `import torch` does.
    _optimizer(1.0).step()


def trace(plan: dict[str, Any], steps: int) -> Iterator[Rates]:
    optimizer = _optimizer(plan["lr"])
    scheduler = build(plan, _CONSTRUCTORS, optimizer=optimizer)
    # Schedulers only check that the optimizer has stepped; more steps would change no rate.
    optimizer.step()
    group, step = optimizer.param_groups[0], scheduler.step
    for start in range(0, steps, _CHUNK):
        rates: list[float] = []
        try:
            for _ in range(min(_CHUNK, steps - start)):
                rates.append(group["lr"])
                step()
        except Exception:
            yield np.array(rates, dtype=np.float64)
            raise
        yield np.array(rates, dtype=np.float64)
