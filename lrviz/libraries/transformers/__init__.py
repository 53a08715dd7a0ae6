"""transformers.get_scheduler."""

from dataclasses import replace

from lrviz import runtimes
from lrviz.libraries.spec import CodeExport, Library
from lrviz.libraries.torch.checkpoint import CHECKPOINT
from lrviz.libraries.transformers import constructors, export, planner

LIBRARY = Library(
    name="transformers",
    label="transformers",
    runtime=runtimes.TORCH,
    constructors=constructors.CONSTRUCTORS,
    checkpoint=replace(CHECKPOINT, trainer_code=export.trainer_code),
    exports={"transformers": CodeExport("transformers", export.write, export.BRANCH_NOTE)},
    oldest="4.46",
    planner=planner.plan,
    plan_nearest=planner.plan_nearest,
    torch_usage="Trainer takes as optimizers=(optimizer, scheduler), "
    "or with DeepSpeed only from its create_optimizer and create_scheduler",
)
