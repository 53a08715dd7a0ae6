"""How a run with a torch scheduler is saved and resumed."""

from lrviz.libraries.spec import Checkpoint
from lrviz.model.call import Plan, Way
from lrviz.model.catalog import OURS

_CODE = '''\
import torch


def save_checkpoint(path, model, optimizer, scheduler):
    """Call it after scheduler.step()."""
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    torch.save({name: part.state_dict() for name, part in parts.items()}, path)


def resume(path, model):
    # Build both before loading either: a new scheduler overwrites the optimizer's rate.
    optimizer = build_optimizer(model)
    scheduler = build_scheduler(optimizer)
    checkpoint = torch.load(path, map_location="cpu")
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    scheduler.load_state_dict(checkpoint["scheduler"])
    return optimizer, scheduler
'''


def _ways(plan: Plan) -> dict[Way, str]:
    ways: dict[Way, str] = {
        "right": "Both states, right order",
        "wrong-order": "Both states, wrong order",
        "no-optimizer": "Without the optimizer's state",
        "no-scheduler": "Without the scheduler's state",
    }
    # Neither the schedulers that watch a metric nor our own classes take such an argument.
    if plan.metric is None and not plan.call.name.startswith(OURS):
        ways["last-epoch"] = "Through last_epoch"
    return ways


CHECKPOINT = Checkpoint(
    code=lambda plan: _CODE,
    ways=_ways,
    how_to_continue="Build its scheduler on your optimizer, "
    "then load both states of the checkpoint.",
)
