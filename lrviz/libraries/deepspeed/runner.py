"""Builds DeepSpeed's schedulers in a worker. They count in `last_batch_iteration`."""

from typing import Any

from deepspeed.runtime import lr_schedules

from lrviz.model.call import PlanData
from lrviz.runtimes.common import constructors_for
from lrviz.runtimes.torch import TorchRunner


class _Runner(TorchRunner):
    def seek(self, scheduler: Any, plan: PlanData, position: int) -> None:
        scheduler.step(plan["args"].get("last_batch_iteration", -1) + position)

    def starting_after(self, call: PlanData, taken: int) -> PlanData:
        begun = call["args"].get("last_batch_iteration", -1)
        return {**call, "args": call["args"] | {"last_batch_iteration": begun + taken}}


RUNNER = _Runner(constructors_for("deepspeed", lr_schedules))
