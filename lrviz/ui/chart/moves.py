"""Handles as the browser sees them, and its moves as edits. The route and the page share these,
so a release sets the number that the preview showed."""

from typing import Annotated

from pydantic import Field

from lrviz.analysis.handles import Aim, Handle, handles_of, value_for
from lrviz.figures.chart import Axis
from lrviz.figures.style import Json
from lrviz.model.errors import InputError, Path, quote
from lrviz.model.fields import Model
from lrviz.model.quantities import Unit
from lrviz.model.workspace import Workspace
from lrviz.ui.input_text import as_text

Coordinate = Annotated[float, Field(ge=-1e40, le=1e40)]


class Move(Model):
    """A handle's move. `at` and `grain` are in the units of the axis that it moves along."""

    schedule: str
    handle: str
    grain: Annotated[float, Field(ge=1e-40, le=1e40)]
    at: Coordinate | None = None
    notches: Annotated[int, Field(ge=-10_000, le=10_000)] = 0


def edit_for(workspace: Workspace, unit: Unit, move: Move) -> tuple[Path, object] | None:
    """Where the move changes the workspace's data, and to what. None if it changes nothing."""
    timeline = workspace.timeline(move.schedule)
    handle = next((h for h in _handles(workspace, move.schedule) if h.name == move.handle), None)
    if handle is None:
        raise InputError(f"{quote(move.schedule)} has no handle {quote(move.handle)}.")
    aim = Aim(move.grain, move.at, move.notches)
    if handle.rate is None:
        at = None if move.at is None else Axis(timeline, unit).step_at(move.at)
        aim = Aim(move.grain / float(timeline.run.per_step(unit) or 1), at, move.notches)
    value = value_for(handle, timeline, aim)
    path = ("schedules", list(workspace.timelines).index(move.schedule), *handle.path)
    return None if value == handle.written else (path, value.to_data())


def placed_handles(workspace: Workspace, name: str, unit: Unit) -> list[Json]:
    """The handles for the browser. One with a `y` moves up and down, the others across."""
    axis = Axis(workspace.timeline(name), unit)
    return [
        {
            "name": handle.name,
            "label": handle.label,
            "text": _text_of(handle),
            "x": float(axis.position(min(handle.step, axis.length - 1))),
            "y": handle.rate,
        }
        for handle in _handles(workspace, name)
    ]


def _handles(workspace: Workspace, name: str) -> list[Handle]:
    schedule = next(each for each in workspace.schedules if each.name == name)
    return handles_of(schedule, workspace.timeline(name))


def _text_of(handle: Handle) -> str:
    text = as_text(handle.written.to_data())
    if handle.rate is None:
        return f"{text} steps" if text[-1].isdigit() else text
    return f"{text} of the peak" if text.endswith("%") else text
