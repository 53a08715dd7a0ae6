"""Changes to a workspace's list of schedules. Each returns a new, valid workspace."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from lrviz.model.fields import Data
from lrviz.model.limits import MAX_NAME_LENGTH
from lrviz.model.run import LENGTH_KEYS, Run
from lrviz.model.workspace import Workspace


def unique_name(name: str, taken: Iterable[str]) -> str:
    taken, stem, number = set(taken), name[: MAX_NAME_LENGTH - 4], 1
    name = name[:MAX_NAME_LENGTH]
    while name in taken:
        number += 1
        name = f"{stem} {number}"
    return name


def schedule_data(workspace: Workspace, name: str) -> Data:
    return next(each for each in workspace.schedules if each.name == name).to_data()


def branches_of(workspace: Workspace, name: str) -> list[str]:
    """The branches that leave `name`, and theirs in turn."""
    direct = [s.name for s in workspace.schedules if s.branching and s.branching.schedule == name]
    return [each for branch in direct for each in (branch, *branches_of(workspace, branch))]


def added(workspace: Workspace, schedule: Data) -> Workspace:
    """With `schedule` at the end, under a free name."""
    data = workspace.to_data()
    schedule = schedule | {"name": unique_name(schedule["name"], workspace.timelines)}
    schedule.pop("hidden", None)
    return Workspace.from_data(data | {"schedules": [*data["schedules"], schedule]})


def renamed(workspace: Workspace, old: str, new: str) -> Workspace:
    data = workspace.to_data()
    _rename(data["schedules"], {old: new})
    return Workspace.from_data(data)


def removed(workspace: Workspace, name: str, new_trunk: str | None = None) -> Workspace:
    """Without `name`. Its branches move to `new_trunk`, or else go with it."""
    data = workspace.to_data()
    gone = {name} if new_trunk else {name, *branches_of(workspace, name)}
    data["schedules"] = [each for each in data["schedules"] if each["name"] not in gone]
    if new_trunk:
        _rename(data["schedules"], {name: new_trunk})
    return Workspace.from_data(data)


def with_run(workspace: Workspace, run: Run, keep: Iterable[str] = ()) -> Workspace:
    """On another run. The schedules named in `keep` stay on the run that they have now."""
    data, keep = workspace.to_data(), set(keep)
    for schedule in data["schedules"]:
        if schedule["name"] in keep and not schedule.get("from"):
            set_own_run(schedule, workspace.timeline(schedule["name"]).run, run)
    return Workspace.from_data(data | {"run": run.to_data()})


def merged(workspaces: Sequence[Workspace]) -> Workspace:
    """The first workspace with the schedules of the others, each still on its own run."""
    first, *others = workspaces
    data = first.to_data()
    for other in others:
        schedules = with_run(other, first.run, keep=other.timelines).to_data()["schedules"]
        names: dict[str, str] = {}
        for name in other.timelines:
            taken = [*(each["name"] for each in data["schedules"]), *names.values()]
            names[name] = unique_name(name, taken)
        _rename(schedules, names)
        data["schedules"] += schedules
        if other.law and not data.get("law"):
            data["law"] = other.law.to_data()
    return Workspace.from_data(data)


def joined(workspace: Workspace, other: Workspace) -> Workspace:
    """Like `merged`, but logs that had no plan take its run, as if they had been opened with it."""
    if not has_only_logs(workspace) or has_only_logs(other):
        return merged([workspace, other])
    data = workspace.to_data()
    for schedule, timeline in zip(data["schedules"], workspace.timelines.values(), strict=True):
        guessed = LENGTH_KEYS if timeline.log and timeline.log.is_open_ended else ()
        known = {k: v for k, v in timeline.run.to_data().items() if k not in guessed}
        set_own_run(schedule, Run.from_data(known).over(other.run), other.run)
    return merged([Workspace.from_data(data | {"run": other.run.to_data()}), other])


def has_only_logs(workspace: Workspace) -> bool:
    return all(schedule.log for schedule in workspace.schedules)


def set_own_run(schedule: Data, run: Run, inherited: Run) -> None:
    schedule["run"] = run.overrides_from(inherited)
    if not schedule["run"]:
        del schedule["run"]


def convert_lengths(schedule: Data, convert: Callable[[object], object]) -> None:
    """Replaces each length in the warmup and the phases."""
    for part in _parts(schedule):
        for key in ("length", "period", "timescale"):
            if part.get(key) is not None:
                part[key] = convert(part[key])
        if "milestones" in part:
            part["milestones"] = [convert(milestone) for milestone in part["milestones"]]


def convert_rates(schedule: Data, convert: Callable[[float], float]) -> None:
    """Replaces each rate that is not a share of the peak."""
    for part in (schedule, *_parts(schedule)):
        for key in ("peak_lr", "min_lr", "start", "to"):
            if isinstance(part.get(key), float):
                part[key] = convert(part[key])


def _parts(schedule: Data) -> Iterator[Data]:
    return filter(None, (schedule.get("warmup"), *schedule.get("phases", ())))


def _rename(schedules: list[Data], names: dict[str, str]) -> None:
    for schedule in schedules:
        schedule["name"] = names.get(schedule["name"], schedule["name"])
        if branching := schedule.get("from"):
            branching["schedule"] = names.get(branching["schedule"], branching["schedule"])
