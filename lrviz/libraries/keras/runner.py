"""Builds Keras's schedules and callbacks in a worker."""

import keras
import numpy as np

from lrviz.libraries.keras import schedulers, trainer_schedulers
from lrviz.libraries.previewable import needs_compiling
from lrviz.model.call import Call, Plan
from lrviz.model.term import Constants
from lrviz.runtimes.common import constructors_for
from lrviz.runtimes.tensorflow import TensorFlowRunner

_CONSTRUCTORS = constructors_for("keras", keras, schedulers, trainer_schedulers)
RUNNER = TensorFlowRunner(_CONSTRUCTORS, needs_compiling)

# The first calls are slow, so they are made while it loads.
_ARGS = {"initial_learning_rate": 1.0, "decay_steps": 1}
_PLAN = Plan(Call("keras.optimizers.schedules.CosineDecay", _ARGS), Constants()).to_data()
list(RUNNER.trace(_PLAN, 1))
list(RUNNER.preview(_PLAN, np.arange(2)))
