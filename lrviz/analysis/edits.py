"""Changes to a workspace's list of schedules. Each returns a new, valid workspace."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from lrviz.model.fields import Data
from lrviz.model.limits import MAX_NAME_LENGTH
from lrviz.model.optimizer import OPTIMIZERS, Optimizer
from lrviz.model.quantities import Length, Unit
from lrviz.model.run import LENGTH_KEYS, Run
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import Workspace

# The numbers that lrviz writes into the names of branches and rescaled copies. A last number
# after one is `unique_name`'s.
_CLAIMS: dict[str, Callable[[Timeline], int | None]] = {
    r"\bat (?:step )?": lambda timeline: timeline.branch_step if timeline.parent else None,
    ", to ": lambda timeline: timeline.total,
    ", batch ": lambda timeline: timeline.run.samples_per_step,
}
_CLAIMED = r"(\d{1,3}(?:,\d{3})+|\d+)(?: \d+$|(?![\w%]|\.\d))"


def unique_name(name: str, taken: Iterable[str]) -> str:
    """`name`, with a number added if it is taken."""
    taken, stem, number = set(taken), name[: MAX_NAME_LENGTH - 4], 1
    name = name[:MAX_NAME_LENGTH]
    while name in taken:
        number += 1
        name = f"{stem} {number}"
    return name


def schedule_data(workspace: Workspace, name: str) -> Data:
    """One schedule as a workspace file spells it."""
    return next(each for each in workspace.schedules if each.name == name).to_data()


def branches_of(workspace: Workspace, name: str) -> list[str]:
    """The branches that leave `name`, and theirs in turn."""
    direct = [s.name for s in workspace.schedules if s.branching and s.branching.schedule == name]
    return [each for branch in direct for each in (branch, *branches_of(workspace, branch))]


def added(workspace: Workspace, schedule: Data) -> Workspace:
    """The workspace with `schedule` at the end, under a free name."""
    data = workspace.to_data()
    schedule = schedule | {"name": unique_name(schedule["name"], workspace.timelines)}
    schedule.pop("hidden", None)
    return Workspace.from_data(data | {"schedules": [*data["schedules"], schedule]})


def renamed(workspace: Workspace, old: str, new: str) -> Workspace:
    """The workspace with a schedule renamed, in its branches too."""
    data = workspace.to_data()
    rename_in(data["schedules"], {old: new})
    return Workspace.from_data(data)


def removed(workspace: Workspace, name: str, new_parent: str | None = None) -> Workspace:
    """The workspace without `name`. Its branches move to `new_parent`, or else go with it."""
    data = workspace.to_data()
    gone = {name} if new_parent else {name, *branches_of(workspace, name)}
    for branch, timeline in workspace.timelines.items():
        if new_parent and timeline.parent and timeline.parent.name == name:
            change_parent(data, workspace, branch, new_parent)
    data["schedules"] = [each for each in data["schedules"] if each["name"] not in gone]
    return Workspace.from_data(data)


def change_parent(data: Data, workspace: Workspace, name: str, new_parent: str) -> None:
    """Gives a branch another parent in `data`. It takes other rates from that, and nothing else.

    So what it inherited becomes its own, where the new parent's differs.
    """
    branch, parent = workspace.timeline(name), workspace.timeline(new_parent)
    schedules = dict(zip(workspace.timelines, data["schedules"], strict=True))
    schedule = schedules[name]
    schedule["from"]["schedule"] = new_parent
    if step_on(parent, schedule["from"].get("at")) != branch.branch_step:
        schedule["from"]["at"] = branch.branch_step
    optimizer = _optimizer_over(
        written_optimizer(workspace, branch), written_optimizer(workspace, parent)
    )
    for key, kept in (("run", branch.run.overrides_from(parent.run)), ("optimizer", optimizer)):
        if kept:
            schedule[key] = kept | (schedule.get(key) or {})
    warmup, other = branch.root.warmup, parent.root.warmup
    if warmup and warmup.length != (other and other.length):
        for each in (name, *branches_of(workspace, name)):
            for phase in schedules[each].get("phases", ()):
                if phase["shape"] == "inverse_sqrt" and phase.get("timescale") is None:
                    phase["timescale"] = warmup.length


def move_branch(schedule: Data, branch: Timeline, at: object) -> None:
    """Sets where a branch leaves its parent. Its own steps move along, and stay as they are.

    One that has no length of its own goes on ending with its parent.
    """
    assert branch.parent
    old, new = (step_on(branch.parent, each) for each in (schedule["from"].get("at"), at))
    schedule["from"]["at"] = at
    if new is None or not (shift := new - (branch.branch_step if old is None else old)):
        return
    moved = copy.deepcopy(schedule)
    try:
        if (own := Run.from_data(schedule.get("run") or {})).length:
            _shift(moved, own.over(branch.parent.run), own.length.unit, shift)
            schedule.update(moved)
    except ValueError:
        pass  # another input of the branch is not valid, and has its own message


def _shift(schedule: Data, run: Run, unit: Unit, shift: int) -> None:
    def pinned(value: object) -> object:
        length = Length.parse(value)
        return run.to_steps(length) if length.unit == "%" else value

    convert_lengths(schedule, pinned)
    for phase in schedule.get("phases", ()):
        if "milestones" in phase:
            steps = (run.to_steps(Length.parse(each)) for each in phase["milestones"])
            phase["milestones"] = [max(0, step + shift) for step in steps]
    amount = (run.total + shift) * (run.per_step(unit) or 1)
    del schedule["run"][unit]
    schedule["run"] |= {unit: int(amount)} if amount % 1 == 0 else {"steps": run.total + shift}


def step_on(parent: Timeline, at: object) -> int | None:
    """The step of `parent` that the length `at` stands for, or None if it has no such step."""
    try:
        step = parent.run.to_steps(Length.parse(at))
    except ValueError:
        return None
    return step if step <= parent.total else None


def written_optimizer(workspace: Workspace, timeline: Timeline) -> Optimizer:
    """A schedule's optimizer as it is written, with what a branch inherits."""
    own = next(each for each in workspace.schedules if each.name == timeline.name).optimizer
    return own.over(written_optimizer(workspace, timeline.parent)) if timeline.parent else own


def _optimizer_over(new: Optimizer, old: Optimizer) -> Data:
    """The keys that turn `old` into `new`. A null unsets one."""
    wanted, inherited = (
        {k: v for k, v in x.to_data().items() if v is not None} for x in (new, old)
    )
    keys = {key for key in wanted | inherited if wanted.get(key) != inherited.get(key)}
    if "name" in keys:  # arguments stay with their optimizer
        keys |= wanted.keys() & {"args", "third_party"}
    name = wanted.get("name", "adamw")
    taken = {"momentum" if name == "sgd" else "betas", "epsilon"} if name in OPTIMIZERS else set()
    keys -= {"betas", "momentum", "epsilon"} - taken
    return {key: wanted.get(key, [] if key == "groups" else None) for key in sorted(keys)}


def true_names(before: Workspace, after: Workspace) -> dict[str, str]:
    """New names for those that a change has made false, such as "cooldown at 6000"."""
    names: dict[str, str] = {}
    for name in (each for each in after.timelines if each in before.timelines):
        new = name
        for lead, fact in _CLAIMS.items():
            was, now = fact(before.timeline(name)), fact(after.timeline(name))
            claim = re.search(lead + _CLAIMED, new)
            if claim and now not in (was, None) and int(claim[1].replace(",", "")) == was:
                number = f"{now:,}" if "," in claim[1] else now
                new = f"{new[: claim.start(1)]}{number}{new[claim.end() :]}"
        if new != name:
            names[name] = unique_name(new, (*after.timelines, *names.values()))
    return names


def with_run(workspace: Workspace, run: Run, keep: Iterable[str] = ()) -> Workspace:
    """The workspace on another run. The schedules named in `keep` stay on the run they have."""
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
        rename_in(schedules, names)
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
    """Whether the workspace has no plan."""
    return all(schedule.log for schedule in workspace.schedules)


def set_own_run(schedule: Data, run: Run, inherited: Run) -> None:
    """Gives a schedule's data `run`, as the keys in which it differs from `inherited`."""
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


def rename_in(schedules: list[Data], names: dict[str, str]) -> None:
    """Renames schedules in their data, from the keys of `names` to its values."""
    for schedule in schedules:
        schedule["name"] = names.get(schedule["name"], schedule["name"])
        if branching := schedule.get("from"):
            branching["schedule"] = names.get(branching["schedule"], branching["schedule"])


def alone(workspace: Workspace, name: str) -> Data:
    """The data of a workspace with only this schedule and its parents, without their notes."""
    names, timeline = {name}, workspace.timeline(name)
    while timeline.parent:
        timeline = timeline.parent
        names.add(timeline.name)
    schedules = [
        {key: value for key, value in each.to_data().items() if key != "meta"}
        for each in workspace.schedules
        if each.name in names
    ]
    return {"version": workspace.version, "run": workspace.run.to_data(), "schedules": schedules}
