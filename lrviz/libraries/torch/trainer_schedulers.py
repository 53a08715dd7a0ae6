"""The schedules of two torch trainers, written from how they behave."""

from typing import Any, Literal

import torch


class ModelScopeWarmup(torch.optim.lr_scheduler.LRScheduler):
    """ModelScope's warmup around any scheduler, quirks included.

    Args:
        base_scheduler: The scheduler whose rates are scaled during the warmup.
        type: How the factor rises.
        warmup_iters: How many of the scheduler's steps the warmup lasts.
        warmup_ratio: The factor at the start.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        base_scheduler: Any,
        type: Literal["LinearWarmup", "ConstantWarmup", "ExponentialWarmup"],
        warmup_iters: int,
        warmup_ratio: float = 0.1,
    ) -> None:
        if warmup_iters < 1:
            raise ValueError(f"warmup_iters must be at least 1, not {warmup_iters}.")
        self.base_scheduler, self.type = base_scheduler, type
        self.warmup_iters, self.warmup_ratio = warmup_iters, warmup_ratio
        super().__init__(optimizer)

    def _position(self) -> int:
        # CosineAnnealingWarmRestarts never raises this count, so its warmup never ends.
        return int(getattr(self.base_scheduler, "_step_count", self.last_epoch + 1)) - 1

    def _factor(self) -> float:
        progress = self._position() / self.warmup_iters
        if self.type == "ConstantWarmup":
            return self.warmup_ratio if progress < 1 else 1.0
        if self.type == "LinearWarmup":
            return self.warmup_ratio + (1 - self.warmup_ratio) * progress
        return float(self.warmup_ratio ** (1 - progress))

    def step(self, epoch: Any = None) -> None:
        groups, is_warming_up = self.optimizer.param_groups, self._position() < self.warmup_iters
        if is_warming_up:
            # A scheduler that works from the previous rate forgets its decay here.
            for group, base_lr in zip(groups, self.base_lrs, strict=True):
                group["lr"] = base_lr
        self.last_epoch += 1
        if self.last_epoch > 0:
            self.base_scheduler.step()
        for group in groups if is_warming_up else ():
            group["lr"] *= self._factor()
        self._last_lr = [group["lr"] for group in groups]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"base_scheduler": self.base_scheduler.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.base_scheduler.load_state_dict(state_dict["base_scheduler"])
        super().load_state_dict(state_dict | {"base_scheduler": self.base_scheduler})


class DoublingRestarts(torch.optim.lr_scheduler.CosineAnnealingWarmRestarts):
    """pyannote.audio's restarts: each cycle twice as long as the last, stepped on every update.

    Args:
        num_batches_per_epoch: The updates in one epoch.
        min_lr: Where each cycle ends.
        max_lr: Where each cycle starts. It replaces the optimizer's rate.
        patience: The first cycle's length, in epochs.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        num_batches_per_epoch: int,
        min_lr: float = 1e-8,
        max_lr: float = 1e-3,
        patience: int = 1,
    ) -> None:
        for group in optimizer.param_groups:
            group["lr"] = max_lr
        super().__init__(optimizer, T_0=patience * num_batches_per_epoch, T_mult=2, eta_min=min_lr)
