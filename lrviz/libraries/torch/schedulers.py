"""What torch lacks."""

from typing import Any

import torch


class BranchLR(torch.optim.lr_scheduler.LambdaLR):
    """A LambdaLR that can also load the state of its parent's scheduler, whatever its class."""

    def __init__(self, optimizer: torch.optim.Optimizer, lr_lambda: Any, branch_step: int) -> None:
        self.branch_step = branch_step
        super().__init__(optimizer, lr_lambda)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        step = state_dict["last_epoch"]
        if step > self.branch_step and state_dict.get("branch_step") != self.branch_step:
            raise ValueError(
                f"This checkpoint is from update {step} of the parent, "
                f"but the branch leaves it at update {self.branch_step}."
            )
        # Take only the step count: the rest of that state would bring back the parent's curve.
        self.last_epoch = step
        self._last_lr = [lr * self.lr_lambdas[0](step) for lr in self.base_lrs]
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr


class StretchedLR(torch.optim.lr_scheduler.LRScheduler):
    """Slows the rest of a schedule down, to fill a longer run. It loads the old run's checkpoint.

    Args:
        base_scheduler: The scheduler of the old run.
        branch_step: How often it had been stepped at the checkpoint.
        old_steps: How often the old run steps it.
        new_steps: How often the longer run steps this one.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        base_scheduler: Any,
        branch_step: int,
        old_steps: int,
        new_steps: int,
    ) -> None:
        if not 0 <= branch_step <= old_steps < new_steps:
            raise ValueError("It needs 0 <= branch_step <= old_steps < new_steps.")
        self.base_scheduler, self.stretch = base_scheduler, [branch_step, old_steps, new_steps]
        super().__init__(optimizer)

    def _position(self, step: int) -> int:
        start, old, new = self.stretch
        return min(step, start) + max(0, step - start) * (old - start) // (new - start)

    def step(self, epoch: Any = None) -> None:
        self.last_epoch += 1
        if self._position(self.last_epoch) > self._position(max(0, self.last_epoch - 1)):
            self.base_scheduler.step()
        self._last_lr = [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"base_scheduler": self.base_scheduler.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict.get("stretch") == self.stretch:
            self.base_scheduler.load_state_dict(state_dict["base_scheduler"])
            super().load_state_dict(state_dict | {"base_scheduler": self.base_scheduler})
            return
        # The old run's state may be of another class, so step up to its count instead.
        start = self.stretch[0]
        step = state_dict.get("last_epoch", start)  # ChainedScheduler keeps no count
        if step > start:
            raise ValueError(f"This checkpoint is from step {step}, but branch_step is {start}.")
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr
        while self.last_epoch < step:
            self.step()
