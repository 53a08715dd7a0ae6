"""Builds the schedulers of transformers in a worker. They are torch's classes."""

import inspect

from transformers import optimization

from lrviz.libraries.transformers.constructors import GET_SCHEDULER, TRANSFORMERS_TYPES
from lrviz.model.call import PlanData
from lrviz.runtimes.common import constructors_for
from lrviz.runtimes.torch import TorchRunner


class _Runner(TorchRunner):
    def starting_after(self, call: PlanData, taken: int) -> PlanData:
        # get_scheduler takes no last_epoch, so a script calls the function that it stands for.
        if call["call"] == GET_SCHEDULER:
            given = call["args"]
            name = f"transformers.{TRANSFORMERS_TYPES[given['name']]}"
            given = given | dict(given.get("scheduler_specific_kwargs", {}).get("pairs", ()))
            accepted = inspect.signature(self.constructors[name]).parameters
            call = call | {"call": name, "args": {k: v for k, v in given.items() if k in accepted}}
        return super().starting_after(call, taken)


RUNNER = _Runner(constructors_for("transformers", optimization))
