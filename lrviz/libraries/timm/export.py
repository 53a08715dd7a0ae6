"""The `timm` export, and the code that resumes a run with it."""

from lrviz.libraries.spec import Checkpoint, Library
from lrviz.libraries.torch.export import module_for
from lrviz.model.call import Plan
from lrviz.model.timeline import Timeline

_CODE = '''\
import torch


def save_checkpoint(path, model, optimizer, {count}):
    """`{count}` is how many are done. The scheduler has no state to save."""
    parts = {{"model": model.state_dict(), "optimizer": optimizer.state_dict()}}
    torch.save(parts | {{"{count}": {count}}}, path)


def resume(path, model):
    """Go on counting from the `{count}` that this returns."""
    optimizer = build_optimizer(model)
    scheduler = build_scheduler(optimizer)
    checkpoint = torch.load(path, map_location="cpu")
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    if checkpoint["{count}"]:
        scheduler.{method}(checkpoint["{count}"])
    return optimizer, scheduler, checkpoint["{count}"]
'''


def _counts_epochs(plan: Plan) -> bool:
    return bool(plan.call.args.get("t_in_epochs", True))


def _resuming(plan: Plan) -> str:
    if _counts_epochs(plan):
        return _CODE.format(count="epochs", method="step")
    return _CODE.format(count="num_updates", method="step_update")


CHECKPOINT = Checkpoint(
    code=_resuming,
    ways=lambda plan: {
        "right": "Stepped to the checkpoint",
        "wrong-order": "Built after loading, and not stepped to the checkpoint",
        "no-scheduler": "Counting from 0 again",
    },
    how_to_continue="Build its scheduler on a new optimizer, then load the optimizer's state "
    "and step the scheduler to the checkpoint.",
    can_change_scheduler=False,
)


def write(library: Library, timeline: Timeline) -> str:
    """torch's export, with the call that timm's train.py makes."""
    when = (
        "Call scheduler.step_update(num_updates) after every optimizer.step(), with the number "
        "of updates made so far: 1 after the first."
    )
    if _counts_epochs(library.plan(timeline)):
        when = (
            "Call scheduler.step(epoch + 1) at the end of every epoch of "
            f"{timeline.run.epoch_steps:,} updates, where the first epoch is 0."
        )
    return module_for(library, timeline, when=when).source()
