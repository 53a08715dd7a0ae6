"""Steps a real scheduler of transformers, which is torch's. Only a worker imports this module."""

import inspect
from collections.abc import Iterator
from typing import Any

from transformers import optimization

from lrviz.libraries.torch import runner as torch_runner
from lrviz.model.catalog import GET_SCHEDULER, TRANSFORMERS_TYPES
from lrviz.model.curve import Rates, Steps
from lrviz.runtimes.common import constructors_for

_CONSTRUCTORS = constructors_for("transformers", optimization)

prepare = torch_runner.prepare


def trace(plan: dict[str, Any], steps: int) -> Iterator[Rates]:
    return torch_runner.trace(plan, steps, _CONSTRUCTORS, _with_last_epoch)


def preview(plan: dict[str, Any], positions: Steps) -> Iterator[Rates]:
    return torch_runner.preview(plan, positions, _CONSTRUCTORS)


def _with_last_epoch(call: dict[str, Any], taken: int) -> dict[str, Any]:
    """`get_scheduler` takes no last_epoch, so a script calls the function that it stands for."""
    if call["call"] == GET_SCHEDULER:
        given = call["args"]
        name = f"transformers.{TRANSFORMERS_TYPES[given['name']]}"
        given = given | dict(given.get("scheduler_specific_kwargs", {}).get("pairs", ()))
        accepted = inspect.signature(_CONSTRUCTORS[name]).parameters
        call = call | {"call": name, "args": {k: v for k, v in given.items() if k in accepted}}
    return torch_runner.with_last_epoch(call, taken)
