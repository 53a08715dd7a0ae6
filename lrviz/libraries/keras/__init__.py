"""keras.optimizers.schedules and Keras's callbacks, on TensorFlow."""

from lrviz import runtimes
from lrviz.libraries.keras import checkpoint, export, planner
from lrviz.libraries.spec import CodeExport, Library

LIBRARY = Library(
    name="keras",
    label="Keras",
    runtime=runtimes.TENSORFLOW,
    checkpoint=checkpoint.CHECKPOINT,
    exports={"keras": CodeExport("Keras", export.write)},
    oldest="2.15",
    is_extra=False,
    environment={"KERAS_BACKEND": "tensorflow"},
    planner=planner.plan,
    helper=planner.helper,
)
