"""The workspace file, as YAML or JSON."""

import json

from lrviz.formats import structured
from lrviz.model.fields import Data
from lrviz.model.run import LENGTH_KEYS, Run
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import Workspace


def from_data(data: Data, run: Run | None = None) -> Workspace:
    """With the keys of `run` in place of the file's own."""
    own = data.get("run") or {}
    if run and (given := run.to_data()) and isinstance(own, dict):
        replaced = LENGTH_KEYS if run.length else ()
        data["run"] = {key: own[key] for key in own if key not in replaced} | given
    return Workspace.from_data(data)


def to_yaml(workspace: Workspace, name: str | None = None) -> str:
    return structured.write_yaml(_data(workspace, name))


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
