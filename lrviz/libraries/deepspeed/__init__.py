"""DeepSpeed's own schedulers."""

from dataclasses import replace

from lrviz import runtimes
from lrviz.libraries.deepspeed import constructors, planner
from lrviz.libraries.spec import Library
from lrviz.libraries.torch.checkpoint import CHECKPOINT

_NOTE = "# Under DeepSpeed's engine, save_checkpoint and load_checkpoint handle both states.\n"

LIBRARY = Library(
    name="deepspeed",
    label="DeepSpeed",
    runtime=runtimes.TORCH,
    constructors=constructors.CONSTRUCTORS,
    checkpoint=replace(
        CHECKPOINT,
        code=lambda plan: _NOTE + CHECKPOINT.code(plan),
        how_to_continue="Export its config, and load the checkpoint as before.",
        start_argument="last_batch_iteration",
        can_change_scheduler=False,
    ),
    environment={"DS_ACCELERATOR": "cpu"},
    planner=planner.plan,
    plan_nearest=planner.plan_nearest,
    torch_usage="deepspeed.initialize takes as optimizer and lr_scheduler",
)
