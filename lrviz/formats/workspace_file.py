"""The workspace file, as YAML or JSON."""

import json
import re
from collections.abc import Callable

from lrviz.formats.syntax import structured
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_CONFIG_BYTES
from lrviz.model.log import PACKED
from lrviz.model.run import LENGTH_KEYS, Run
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import Workspace


def _set_aside(text: str) -> tuple[str, Callable[[str], str]]:
    """The text with a short mark for each packed column, and the way to put those back."""
    columns: list[str] = []

    def mark(column: re.Match[str]) -> str:
        columns.append(column[0])
        return f"packed:{len(columns)}:x"

    def put_back(marked: str) -> str:
        return re.sub(r"packed:(\d+):x", lambda each: columns[int(each[1]) - 1], marked)

    return PACKED.sub(mark, text), put_back


def parse_large(text: str) -> object:
    """A file that is over the limit, which its logs' packed points do not count towards."""
    rest, put_back = _set_aside(text)
    if len(rest) > MAX_CONFIG_BYTES or rest == text:
        return None

    def restored(node: object) -> object:
        if isinstance(node, dict):
            return {key: restored(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(restored, node))
        return put_back(node) if isinstance(node, str) else node

    return restored(structured.parse(rest))


def from_data(data: Data, run: Run | None = None) -> Workspace:
    """With the keys of `run` in place of the file's own."""
    own = data.get("run") or {}
    if run and (given := run.to_data()) and isinstance(own, dict):
        replaced = LENGTH_KEYS if run.length else ()
        data["run"] = {key: own[key] for key in own if key not in replaced} | given
    return Workspace.from_data(data)


def to_yaml(workspace: Workspace, name: str | None = None) -> str:
    # PyYAML's writer would take minutes over a long log's points.
    rest, put_back = _set_aside(json.dumps(_data(workspace, name)))
    return put_back(structured.write_yaml(json.loads(rest)))


def to_json(workspace: Workspace, name: str | None = None) -> str:
    return json.dumps(_data(workspace, name), indent=2, ensure_ascii=False) + "\n"


def _data(workspace: Workspace, name: str | None) -> Data:
    """The whole workspace, or one schedule and the trunks that it needs."""
    data = workspace.to_data()
    if name is None:
        return data
    needed = []
    timeline: Timeline | None = workspace.timeline(name)
    while timeline:
        needed.append(timeline.name)
        timeline = timeline.trunk
    by_name = {schedule["name"]: schedule for schedule in data["schedules"]}
    data.get("view", {}).pop("selected", None)
    # The named one goes first, since that is the one that every command takes by default.
    return data | {"schedules": [by_name[each] for each in needed]}
