"""diffusers.get_scheduler."""

from lrviz import runtimes
from lrviz.libraries.diffusers import constructors, planner
from lrviz.libraries.spec import CodeExport, Library
from lrviz.libraries.torch import checkpoint, export

LIBRARY = Library(
    name="diffusers",
    label="diffusers",
    runtime=runtimes.TORCH,
    constructors=constructors.CONSTRUCTORS,
    checkpoint=checkpoint.CHECKPOINT,
    exports={"diffusers": CodeExport("diffusers", export.write)},
    planner=planner.plan,
    torch_usage="a diffusers script takes in place of get_scheduler",
)
