"""What the trainers' readers and writers share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from lrviz.analysis.porting.design import design_of
from lrviz.analysis.porting.spans import arguments_of
from lrviz.model.errors import (
    FieldError,
    Inexpressible,
    Path,
    Problem,
    blaming,
    listed,
    refuse,
    suggest,
)
from lrviz.model.fields import Data
from lrviz.model.optimizer import OPTIMIZERS
from lrviz.model.timeline import Segment, Timeline
from lrviz.model.workspace import FORMAT_VERSION

REQUIRED: Any = object()


@dataclass(frozen=True)
class Section:
    """A mapping in a config. A bad value is refused under the config's own key."""

    data: Any
    path: Path = ()

    def __post_init__(self) -> None:
        if not isinstance(self.data, dict):
            raise refuse(self.path, self.data, "it must be a mapping.")

    def section(self, key: str) -> "Section":
        return Section(self.data.get(key) or {}, (*self.path, key))

    def get(self, key: str, parse: Callable[[Any], Any], default: Any = None) -> Any:
        value = self.data.get(key)
        if value is None and default is REQUIRED:
            raise FieldError(Problem((*self.path, key), "is missing."))
        with blaming((*self.path, key), value):
            return default if value is None else parse(value)

    def choice(self, key: str, choices: Iterable[str], default: Any = REQUIRED) -> Any:
        known = {choice.lower(): choice for choice in choices}

        def parse(value: object) -> str:
            if str(value).strip().lower() not in known:
                raise ValueError(f"that is not known. {suggest(value, known.values())}")
            return known[str(value).strip().lower()]

        return self.get(key, parse, default)


def each(parse: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    def parse_list(values: object) -> list[Any]:
        if isinstance(values, str) and values.startswith("(") and values.endswith(")"):
            values = [item for item in values[1:-1].split(",") if item.strip()]  # a Python tuple
        if not isinstance(values, list):
            raise ValueError("it must be a list.")
        return [parse(value) for value in values]

    return parse_list


def given(**values: object) -> Data:
    return {key: value for key, value in values.items() if value is not None and value != {}}


def workspace_data(run: Data, **schedule: object) -> Data:
    return {"version": FORMAT_VERSION, "run": run, "schedules": [given(**schedule)]}


def unmodelled(optimizer: str) -> Data:
    """The `meta` for an optimizer that lrviz has no settings for."""
    note = f"Its optimizer, {optimizer}, is not one that lrviz builds: exported code uses AdamW."
    return {"source": "its trainer's config", "note": note, "optimizer": optimizer}


def kept_keys(timeline: Timeline) -> Data:
    """The optimizer's keys that a reader could not model, for its writer to put back."""
    keys = timeline.meta.get("optimizer_keys")
    return keys if isinstance(keys, dict) else {}


def own_arguments(timeline: Timeline, short_name: str) -> Any:
    """The arguments of a native schedule of that class, or None for any other schedule."""
    native = timeline.native
    is_own = native and native.call.short_name == short_name and native.step_every == "update"
    return arguments_of(native.call) if native and is_own else None


def one_phase(timeline: Timeline, label: str, shapes: tuple[str, ...]) -> tuple[Timeline, Segment]:
    """The schedule as a design, and its first moving phase, which must have one of `shapes`."""
    if timeline.native and timeline.native.step_every != "update":
        raise Inexpressible(
            f"{label} steps its schedule on every update, not every {timeline.native.step_every}."
        )
    design = design_of(timeline)[1] if timeline.native else timeline
    moving = [phase for phase in design.phases if phase.shape != "constant"]
    if not moving or moving[0].shape not in shapes:
        lacking = f"{moving[0].shape} phase" if moving else "constant rate"
        raise Inexpressible(f"{label} has no {lacking}. It has only {listed(shapes, 'and')}.")
    return design, moving[0]


def require_optimizer(timeline: Timeline, label: str, names: Iterable[str]) -> None:
    if timeline.optimizer.name not in names:
        known = listed(OPTIMIZERS[name] for name in names)
        raise Inexpressible(
            f"{label} has no {OPTIMIZERS[timeline.optimizer.name]}. Choose {known}."
        )
