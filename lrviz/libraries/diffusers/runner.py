"""Builds the schedulers of diffusers in a worker. Each is a LambdaLR of torch."""

from importlib import import_module

from lrviz.runtimes.common import constructors_for
from lrviz.runtimes.torch import TorchRunner

# By name, so that mypy does not read all of diffusers.
RUNNER = TorchRunner(constructors_for("diffusers", import_module("diffusers")))
