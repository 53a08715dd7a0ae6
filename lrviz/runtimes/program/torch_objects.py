"""The optimizers and schedulers of a program on torch. Only a worker imports this module."""

import inspect
from collections.abc import Iterable
from typing import Any

import torch

from lrviz.model.subset import OPTIMIZERS, OTHER_OPTIMIZERS
from lrviz.runtimes.program.observer import Observer
from lrviz.runtimes.program.recorder import MOST_GROUPS
from lrviz.runtimes.program.sandbox import Held


def listed_object(name: str, real: Any, observer: Observer) -> Any:
    """What a program gets under a listed name."""
    if name in OPTIMIZERS:
        return _optimizer_class(name, real, observer)
    wrappers = dict.fromkeys(("step", "step_update"), observer.stepping)
    return observer.constructor(name, real, "scheduler", wrappers)


def _optimizer_class(name: str, real: Any, observer: Observer) -> type:
    """The real class with no parameters to train, so its `step` only records the rates."""
    update, parameters = observer.recorder.update, list(inspect.signature(real).parameters)

    class Recording(real, Held):  # type: ignore[misc]
        __real__ = real
        __trains__ = False

        def __init__(self, params: Iterable[Any], lr: Any = None, *args: Any, **given: Any) -> None:
            groups = [each for each in params if isinstance(each, dict)] or [{}]
            keywords = dict(given) if lr is None else {"lr": lr, **given}
            label = keywords.pop("name", "") if name in OTHER_OPTIMIZERS else name
            if name in OTHER_OPTIMIZERS:
                real.__init__(self, groups, keywords)
            else:
                # Other versions have other keywords, which do not bear on the rate.
                known = {key: value for key, value in given.items() if key in parameters[2:]}
                real.__init__(self, groups, *([] if lr is None else [lr]), *args, **known)
                keywords |= dict(zip(parameters[2:], args, strict=False))
            if observer.optimizer is None:
                observer.default_groups |= {id(x) for x in self.param_groups if x.get("lr") == lr}
            self.__settings__ = observer.last_optimizer = label, keywords, self.param_groups

        def add_param_group(self, group: dict[str, Any]) -> None:
            if len(self.param_groups) >= MOST_GROUPS:
                raise ValueError(f"the limit is {MOST_GROUPS:,} parameter groups")
            group["params"] = []
            torch.optim.Optimizer.add_param_group(self, group)

        def zero_grad(self, set_to_none: bool = True) -> None:
            pass

        def step(self, closure: Any = None) -> None:
            if not self.__trains__:
                self.__trains__ = self._opt_called = True
                observer.begin_training(self.__settings__)
            update([float(group["lr"] + 0.0) for group in self.param_groups])  # refuses text

    # Or torch wraps it, for its profiler and its warnings, at several times the cost of a step.
    vars(Recording.step).update(hooked=True, _wrapped_by_lr_sched=True)
    Recording.__name__ = real.__name__
    return Recording
