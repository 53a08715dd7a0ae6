"""Builds timm's schedulers in a worker. They keep no count, so the loop passes its own."""

import sys
from importlib import import_module, util
from itertools import count
from types import ModuleType
from typing import Any

from lrviz.model.call import PlanData
from lrviz.runtimes.common import constructors_for
from lrviz.runtimes.torch import Step, TorchRunner


def schedulers_only() -> ModuleType:
    """The package with timm.scheduler in it. Its own __init__ would import torchvision."""
    if (spec := util.find_spec("timm")) is None:
        raise ModuleNotFoundError("No module named 'timm'")
    package = sys.modules.setdefault("timm", util.module_from_spec(spec))
    import_module("timm.scheduler")
    return package


class _Runner(TorchRunner):
    def rebuilt(self, script: PlanData, saved: dict[str, Any], way: str) -> tuple[Any, Any]:
        # train.py saves no state of the scheduler, so a changed script takes effect.
        return super().rebuilt(script, saved, "no-scheduler" if way == "right" else way)

    def step_function(self, scheduler: Any, plan: PlanData, taken: int) -> Step:
        way = plan["resume"]["way"] if taken and plan["resume"] else None
        if way == "right":
            self.seek(scheduler, plan, taken)
        positions = count(1 if way == "no-scheduler" else taken + 1)
        return lambda: self.seek(scheduler, plan, next(positions))

    def seek(self, scheduler: Any, plan: PlanData, position: int) -> None:
        (scheduler.step if scheduler.t_in_epochs else scheduler.step_update)(position)


RUNNER = _Runner(constructors_for("timm", schedulers_only()))
