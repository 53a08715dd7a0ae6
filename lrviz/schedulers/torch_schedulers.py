"""What torch lacks."""

from typing import Any

import torch


class BranchLR(torch.optim.lr_scheduler.LambdaLR):
    """A LambdaLR that can also load the state of its trunk's scheduler, whatever its class."""

    def __init__(self, optimizer: torch.optim.Optimizer, lr_lambda: Any, branch_step: int) -> None:
        self.branch_step = branch_step
        super().__init__(optimizer, lr_lambda)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        step = state_dict["last_epoch"]
        if step > self.branch_step and state_dict.get("branch_step") != self.branch_step:
            raise ValueError(
                f"This checkpoint is from update {step} of the trunk, "
                f"but the branch leaves it at update {self.branch_step}."
            )
        # Take only the step count: the rest of that state would bring back the trunk's curve.
        self.last_epoch = step
        self._last_lr = [lr * self.lr_lambdas[0](step) for lr in self.base_lrs]
        for group, lr in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = lr
