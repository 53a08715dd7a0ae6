"""Builds optax's schedules in a worker."""

import optax

from lrviz.libraries.optax import schedulers
from lrviz.libraries.previewable import needs_compiling
from lrviz.runtimes.common import constructors_for
from lrviz.runtimes.jax import JaxRunner

RUNNER = JaxRunner(constructors_for("optax", optax, schedulers), needs_compiling)

# The first call is slow, so it is made while it loads.
list(RUNNER.trace({"call": "optax.constant_schedule", "args": {"value": 1.0}}, 1))
