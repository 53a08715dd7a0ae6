"""The workspace's data as it was typed, valid or not."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from lrviz.analysis import edits
from lrviz.model.errors import Path
from lrviz.model.fields import Data
from lrviz.model.workspace import Workspace


class _Part(Data):
    """A part of the draft that has changed its kind. It validates as the plain mapping."""

    aside: Data  # what was typed for its other kinds
    filled: Data  # what its kind needed, and nobody typed


def value_at(data: Any, path: Path) -> Any:
    """What nested `data` holds at `path`, or None."""
    for key in path:
        try:
            data = data[key]
        except (LookupError, TypeError):
            return None
    return data


def put(data: Any, path: Path, value: object) -> None:
    """Sets a value, making the mappings on the way. None removes it, and those it leaves empty."""
    key, *rest = path
    if isinstance(key, int):
        # An input may report its last edit just after its phase or group was removed.
        if rest and key < len(data):
            put(data[key], tuple(rest), value)
        elif key < len(data):
            data[key] = value
    elif rest:
        data[key] = data.get(key) or ([] if isinstance(rest[0], int) else {})
        put(data[key], tuple(rest), value)
        if not data[key]:
            del data[key]
    elif value is None:
        data.pop(key, None)
    else:
        data[key] = value


def set_value(draft: Data, workspace: Workspace, path: Path, value: object) -> None:
    """Like `put`, but a branch that moves stays what it is. `workspace` is the last valid one."""
    match path:
        case ("schedules", int(index), "from", key):
            if value_at(draft, path[:-1]) is None:
                return  # an input may report just after its branch was removed
            name = workspace.schedules[index].name
            if key == "at":
                edits.move_branch(draft["schedules"][index], workspace.timeline(name), value)
            elif value in workspace.timelines:
                edits.change_parent(draft, workspace, name, str(value))
        case _:
            put(draft, path, value)


def is_zero(value: object) -> bool:
    """Whether a rate or a length is empty or 0, in any unit."""
    return re.fullmatch(r"[0.]+\s*[%a-z]*", str(value or 0)) is not None


def switch(
    draft: Data,
    path: Path,
    kind: str,
    keys_of: Callable[[Any], Mapping[str, str]],
    needs: Callable[[Data], Data] = lambda _: {},
    opening: Data | None = None,
) -> None:
    """Sets the kind at `path`, such as a phase's shape, so that switching back loses nothing.

    `keys_of(kind)` gives a kind's keys, each with its meaning: kinds share a value only where it
    means the same. `needs(part)` gives what the new kind cannot do without; that goes with it.
    `opening` holds its values for the first time that it is chosen.
    """
    old, key = value_at(draft, path[:-1]) or {}, str(path[-1])
    part = _Part(old)
    part.aside, filled = (dict(old.aside), old.filled) if isinstance(old, _Part) else ({}, {})
    for name, meaning in keys_of(old.get(key)).items():
        value = part.pop(name, None)
        if name not in filled or value != filled[name]:
            part.aside[meaning] = value
    part[key] = kind
    for name, meaning in keys_of(kind).items():
        if (value := part.aside.get(meaning, (opening or {}).get(name))) is not None:
            part[name] = value
    part.filled = needs(part)
    part.update(part.filled)
    put(draft, path[:-1], part)


def keep_aside(typed: Data, valid: Data, fresh: Data) -> None:
    """Carries what a schedule has set aside into its `fresh` data, where that is still `valid`."""
    for key in ("phases", "warmup", "optimizer", "args"):
        if key in typed and key in fresh and fresh[key] == valid.get(key):
            fresh[key] = typed[key]


def with_value(workspace: Workspace, path: Path, value: object) -> Workspace:
    """The workspace with one value changed. Raises a FieldError if that is not valid."""
    data = workspace.to_data()
    set_value(data, workspace, path, value)
    return Workspace.from_data(data)
