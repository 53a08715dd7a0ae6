"""Builds torch's schedulers in a worker."""

import torch

from lrviz.libraries.torch import schedulers, trainer_schedulers
from lrviz.runtimes.common import constructors_for
from lrviz.runtimes.torch import TorchRunner

RUNNER = TorchRunner(constructors_for("torch", torch, schedulers, trainer_schedulers))
