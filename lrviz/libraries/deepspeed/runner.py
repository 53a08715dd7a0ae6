"""Steps a real scheduler of DeepSpeed, on a torch optimizer. Only a worker imports this module."""

from collections.abc import Iterator
from typing import Any

from deepspeed.runtime import lr_schedules

from lrviz.libraries.torch import runner as torch_runner
from lrviz.model.curve import Rates, Steps
from lrviz.runtimes.common import constructors_for

_CONSTRUCTORS = constructors_for("deepspeed", lr_schedules)

prepare = torch_runner.prepare


def trace(plan: dict[str, Any], steps: int) -> Iterator[Rates]:
    return torch_runner.trace(plan, steps, _CONSTRUCTORS, _with_last_batch_iteration)


def preview(plan: dict[str, Any], positions: Steps) -> Iterator[Rates]:
    begun = plan["args"].get("last_batch_iteration", -1)
    return torch_runner.preview(
        plan, positions, _CONSTRUCTORS, lambda scheduler, position: scheduler.step(begun + position)
    )


def _with_last_batch_iteration(call: dict[str, Any], taken: int) -> dict[str, Any]:
    begun = call["args"].get("last_batch_iteration", -1)
    return call | {"args": call["args"] | {"last_batch_iteration": begun + taken}}
