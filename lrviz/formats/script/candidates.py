"""The schedules that a script builds: its schedulers, and the arguments of its trainers."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lrviz.formats.configs.keras import reader as keras_reader
from lrviz.formats.configs.section import Section
from lrviz.formats.configs.trainer import reader
from lrviz.formats.context import Reading, Report, given, workspace_data
from lrviz.formats.optimizer_keys import optimizer_keys as keys_of_class
from lrviz.formats.script import naming, remarks, stepping
from lrviz.formats.script.arithmetic import apply
from lrviz.formats.script.calls import Calls, plain_value
from lrviz.formats.script.context import Context
from lrviz.formats.script.rates import label_of, require_known
from lrviz.formats.script.run_length import run_of
from lrviz.formats.script.values import SPREAD, Optimizer, Scheduler, Thing, is_number, unknowns_in
from lrviz.formats.syntax.placeholders import Unanswered
from lrviz.libraries.torch.constructors import TORCH
from lrviz.model.catalog import CONSTRUCTORS, watches_metric
from lrviz.model.errors import InputError
from lrviz.model.fields import Data
from lrviz.model.metric import PRESETS, direction_of

_TOTALS = ("total_steps", "num_training_steps", "total_num_steps", "total")


@dataclass(frozen=True)
class Candidate:
    name: str
    read: Callable[[Reading], Data]  # a workspace's data, with one schedule
    is_spare: bool = False  # then it is left out, with a note, if it cannot be read


def built_in(context: Context, main: int) -> Iterator[Candidate]:
    """`main` is the number of events before those of the functions that nothing calls."""
    spare = {event.subject for event in context.events[main:] if event.kind == "built"}
    things = list(dict.fromkeys(event.subject for event in context.events_of("built")))
    for thing in things:
        _find_members(context, thing)
    things = _chained(context, [each for each in things if not each.is_member])
    for thing in things:
        is_distinct = len(things) > 1 and [each.name for each in things].count(thing.name) == 1
        name = thing.name if is_distinct and thing.name else label_of(thing)
        if not isinstance(thing, Scheduler):
            yield Candidate(name, partial(_arguments, thing), thing in spare)
            continue
        for group in range(max(len(thing.rates), 1)):
            label = f"{name}, group {group}" if group else name
            yield Candidate(label, partial(scheduled, context, thing, group), thing in spare)


def _find_members(context: Context, thing: Thing) -> None:
    """Those that a function calls only show once it has been followed."""
    if isinstance(thing, Scheduler) and not thing.is_member:
        for value in thing.attributes.values():
            if isinstance(value, Scheduler) and value is not thing:
                value.is_member = True
        try:
            Calls(context, 0, Report()).of(thing)
        except InputError:
            return  # it is raised again when the candidate is read


def _chained(context: Context, things: list[Any]) -> list[Any]:
    """Schedulers that are stepped together on one optimizer act as a ChainedScheduler."""
    places: dict[Any, list[Scheduler]] = {}
    for event in context.events_of("step"):
        scheduler = event.subject
        if (
            scheduler in things
            and not event.value
            and len(stepping.steps_of(context, scheduler)) == 1
        ):
            place = scheduler.optimizer, event.loops, tuple(c.test for c in event.conditions)
            places.setdefault(place, []).append(scheduler)
    for members in (list(dict.fromkeys(each)) for each in places.values()):
        if len(members) > 1 and all(each in things for each in members):
            first = members[0]
            chain = replace(first, kind=f"{TORCH}.ChainedScheduler", args={"schedulers": members})
            chain.of_class, chain.stepped_as = None, first
            things = [
                chain if each is first else each for each in things if each not in members[1:]
            ]
    return things


def scheduled(context: Context, scheduler: Scheduler, group: int, reading: Reading) -> Data:
    report, calls = reading.report, Calls(context, group, reading.report)
    require_known(_all_arguments(scheduler), _needed_rate(scheduler, group))
    schedule = calls.of(scheduler)
    constructor, args = CONSTRUCTORS[schedule["call"]], schedule["args"]
    optimizer = scheduler.optimizer
    if constructor.is_callback:
        optimizer = context.compiled or next(iter(context.optimizers[-1:]), None)
        schedule["lr"] = _callback_rate(context, optimizer, args)
    elif constructor.works_from_lr and not scheduler.rates:
        raise InputError(f"{label_of(scheduler)} is never given to an optimizer.")
    elif constructor.works_from_lr and not constructor.sets_own_rate:
        schedule["lr"] = plain_value(calls.lr or scheduler.rates[group])
    if "lr" in schedule:
        report.find("the optimizer's rate", schedule["lr"])
        report.assumed += filter(None, [optimizer and optimizer.assumption])
    if optimizer and len({each.label for each in context.optimizers if each.family}) > 1:
        report.assumed.append(f"Of the script's optimizers, it has that of line {optimizer.line}.")
    if takes_metric := watches_metric(schedule["call"], args):
        schedule["metric"] = _metric(context, scheduler, args)
        preset = PRESETS[schedule["metric"]].lower()
        report.assumed.append(f"The metric is {preset}. Choose another in the form.")

    if constructor.works_from_lr and not constructor.is_callback:
        stepped = scheduler.stepped_as or scheduler
        every, training = stepping.stepping_of(context, stepped, takes_metric, report)
        report.ignored += remarks.on_torch(context, scheduler)
    else:
        every, training = _keras_stepping(context, scheduler, constructor.is_callback)
        report.ignored += remarks.on_keras(context, scheduler)
    run = run_of(context, training, every, _own_total(scheduler), report)
    if schedule["call"] == naming.AWS and optimizer is None:
        schedule["optimizer"] = {"name": "lamb"}
    if (
        constructor.backend == "optax"
        and optimizer is None
        and (parts := context.events_of("part"))
    ):
        schedule["optimizer"] = {"third_party": parts[0].subject}
    is_seen = training.update is not None and bool(stepping.steps_of(context, scheduler))
    step_every = every if every != "update" or is_seen else None
    return workspace_data(
        run, name="", step_every=step_every, **schedule | optimizer_keys(optimizer, report)
    )


def _all_arguments(scheduler: Scheduler, depth: int = 0) -> list[Any]:
    """Its members' too, so that one round of questions covers them."""
    values = [v for key, v in scheduler.args.items() if not key.startswith("last_")]
    flat = (each for value in values for each in (value if isinstance(value, list) else [value]))
    members = [each for each in flat if isinstance(each, Scheduler)][: 20 * (depth < 2)]
    return [*values, *(value for each in members for value in _all_arguments(each, depth + 1))]


def _needed_rate(scheduler: Scheduler, group: int) -> Any:
    is_own = scheduler.kind in CONSTRUCTORS and CONSTRUCTORS[scheduler.kind].sets_own_rate
    return scheduler.rates[group] if scheduler.rates and not is_own else None


def _metric(context: Context, scheduler: Scheduler, args: Data) -> str:
    """The preset that is like what the script watches: by its name, or else by the mode."""
    names = [args.get("monitor"), scheduler.monitor]
    names += [event.value for event in stepping.steps_of(context, scheduler)]
    plain = (name for name in names if isinstance(name, str) and "-" not in name)  # as in -loss
    directions = (direction_of(name, "auto") for name in plain)
    direction = next((each for each in directions if each != "auto"), args.get("mode"))
    return "accuracy" if direction == "max" else "plateau"


def _callback_rate(context: Context, optimizer: Thing | None, args: Data) -> Any:
    rate = optimizer.attributes["defaults"]["lr"] if optimizer else context.unknown("lr", 1)
    function = args.get("schedule", {}).get("function")
    if unknowns_in(rate) and function and len(re.findall(r"\blr\b", function)) < 2:
        return 1e-3  # the function replaces it before the first update
    require_known(rate)
    return plain_value(rate)


def _keras_stepping(
    context: Context, scheduler: Scheduler, is_callback: bool
) -> tuple[str, stepping.Training]:
    settings = scheduler.optimizer.attributes["defaults"] if scheduler.optimizer else {}
    every = "batch" if settings.get("gradient_accumulation_steps") else "update"
    is_by_epoch = is_callback or scheduler.interval == "epoch"
    return "epoch" if is_by_epoch else every, stepping.any_training(context)


def _own_total(scheduler: Scheduler) -> Any:
    known = scheduler.args | scheduler.attributes
    if known.get("epochs") and known.get("steps_per_epoch") and not known.get("total_steps"):
        return apply("*", known["epochs"], known["steps_per_epoch"])
    return next((known[key] for key in _TOTALS if type(known.get(key)) is int), None)


def optimizer_keys(optimizer: Optimizer | None, report: Report) -> Data:
    if optimizer is None or not optimizer.family:
        if optimizer:
            report.assumed.append("The optimizer is AdamW: lrviz cannot see which one it is.")
        return {}
    name, keywords = optimizer.label, dict(optimizer.attributes["defaults"])
    if keywords.pop(SPREAD, None) is not None:
        report.ignored.append(f"The optimizer's ** arguments on line {optimizer.line}.")
    if optimizer.family == "keras":
        return {"optimizer": keras_reader.keras_optimizer_keys(name, keywords, report)}
    decays = [group.get("weight_decay") for group in optimizer.attributes["param_groups"]]
    if highest := max((each for each in decays if is_number(each)), default=0):
        keywords["weight_decay"] = highest
    keys = keys_of_class(name, optimizer.family, keywords, report)
    if any(is_number(each) and each == 0 for each in decays) and any(each != 0 for each in decays):
        report.assumed.append("The group without weight decay holds the biases and the norms.")
        del keys["no_decay"]
    return {"optimizer": keys}


def _arguments(thing: Thing, reading: Reading) -> Data:
    require_known(thing.attributes.get(SPREAD))
    data = {key: _as_setting(v) for key, v in thing.attributes.items() if key != "optimizers"}
    default_rate = 5e-5 if label_of(thing).endswith("TrainingArguments") else None
    section = Section(given(**data), reading)
    workspace = reader.read_arguments(section, None, False, default_rate)
    if isinstance(own := thing.attributes.get("optimizers"), Optimizer):
        workspace["schedules"][0] |= optimizer_keys(own, reading.report)
    return workspace


def _as_setting(value: Any) -> Any:
    if needs := [question for each in unknowns_in(value) for question in each.needs]:
        return Unanswered(tuple(needs))
    try:
        return plain_value(value)
    except InputError:
        return "???"


def not_reached(context: Context, tree: ast.Module) -> list[str]:
    """The schedulers in code that the script's own settings lead past."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    heads = {n: getattr(n.func, "id", None) or getattr(n.func, "attr", "") for n in calls}
    return [
        f"{name} on line {node.lineno}"
        for node, name in heads.items()
        if node not in context.reached and naming.constructor(name)
    ]
