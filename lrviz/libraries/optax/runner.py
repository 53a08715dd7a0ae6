"""Builds optax's schedules in a worker."""

import optax

from lrviz.libraries.optax import schedulers
from lrviz.libraries.previewable import needs_compiling
from lrviz.model.call import Call, Plan
from lrviz.model.term import Constants
from lrviz.runtimes.common import constructors_for
from lrviz.runtimes.jax import JaxRunner

RUNNER = JaxRunner(constructors_for("optax", optax, schedulers), needs_compiling)

# The first call is slow, so it is made while it loads.
list(RUNNER.trace(Plan(Call("optax.constant_schedule", {"value": 1.0}), Constants()).to_data(), 1))
