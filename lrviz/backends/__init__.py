"""The table of backends. A planner imports no framework; only a worker imports a runner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import metadata

from lrviz.backends.keras import planner as keras_planner
from lrviz.backends.torch import planner as torch_planner
from lrviz.model.call import Plan
from lrviz.model.errors import InputError, quote, suggest
from lrviz.model.timeline import Timeline


@dataclass(frozen=True)
class Backend:
    name: str  # also the name of its folder here, and of its package
    label: str
    plan: Callable[[Timeline, float], Plan]  # takes a parameter group's scale
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def label_with_version(self) -> str:
        try:
            return f"{self.label} {'.'.join(metadata.version(self.name).split('.')[:2])}"
        except metadata.PackageNotFoundError:
            return self.label


BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("torch", "torch", torch_planner.plan),
        Backend("keras", "Keras", keras_planner.plan, {"KERAS_BACKEND": "tensorflow"}),
    )
}
DEFAULT_BACKEND = "torch"


def backend_named(name: str | None) -> Backend:
    key = DEFAULT_BACKEND if name is None else str(name).lower()
    if key not in BACKENDS:
        raise InputError(f"There is no backend {quote(name)}. {suggest(name, BACKENDS)}")
    return BACKENDS[key]
