"""timm's schedulers, stepped as its train.py steps them."""

from lrviz import runtimes
from lrviz.libraries.spec import CodeExport, Library
from lrviz.libraries.timm import constructors, export, planner

LIBRARY = Library(
    name="timm",
    label="timm",
    runtime=runtimes.TORCH,
    constructors=constructors.CONSTRUCTORS,
    checkpoint=export.CHECKPOINT,
    exports={"timm": CodeExport("timm", export.write)},
    pip_options="--no-deps",  # or it brings torchvision, which may not fit the installed torch
    planner=planner.plan,
)
