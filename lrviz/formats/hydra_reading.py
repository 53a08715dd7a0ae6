"""Reads a config that names its classes: Hydra's `_target_`, or LightningCLI's `class_path`."""

from collections.abc import Iterator
from typing import Any

from lrviz.formats import run_note
from lrviz.formats.reading import ABSENT, Missing, Question, given
from lrviz.formats.section import REQUIRED, Section
from lrviz.formats.torch_optimizer import DEFAULT_RATES, optimizer_keys
from lrviz.model.arguments import watches_metric
from lrviz.model.catalog import CONSTRUCTORS, TORCH, canonical
from lrviz.model.errors import InputError, listed, quote
from lrviz.model.fields import Data, as_it_is
from lrviz.model.quantities import parse_count, parse_peak, parse_whole
from lrviz.model.workspace import FORMAT_VERSION

LABEL = "a Hydra or LightningCLI config"

_CLASS_KEYS = ("_target_", "class_path")
_NOT_ARGUMENTS = ("optimizer", "verbose", "monitor", "interval", "frequency")
_TOTALS = ("total_steps", "num_training_steps")


def _class_of(node: Any) -> str:
    names = (node[key] for key in _CLASS_KEYS if isinstance(node, dict) and key in node)
    return str(next(names, "")).strip()


def _constructor(node: Any) -> str | None:
    name = canonical(_class_of(node))
    if name.endswith("cli.ReduceLROnPlateau") or "." not in name:
        name = f"{TORCH}.{name.rpartition('.')[2]}"
    return name if name in CONSTRUCTORS else None


def _nodes(section: Section, parent: Section | None = None) -> Iterator[tuple[Section, Section]]:
    """Each mapping that is not inside a scheduler, with the one that holds it."""
    yield section, parent or section
    for key, value in section.data.items() if not _constructor(section.data) else ():
        items = enumerate(value) if isinstance(value, list) else [(None, value)]
        for index, item in items:
            if isinstance(item, dict):
                path = (key,) if index is None else (key, index)
                yield from _nodes(section.inner(item, *path), section)


def _arguments(node: Section) -> Section:
    return node.section("init_args") if "class_path" in node.data else node


def read(top: Section, text: str) -> Data | None:
    nodes = list(_nodes(top))
    classes = [_class_of(node.data) for node, _ in nodes]
    schedulers = [(node, parent) for node, parent in nodes if _constructor(node.data)]
    if not schedulers:
        if foreign := [name for name in classes if "sched" in name.lower()]:
            raise InputError(
                f"It names {listed(map(quote, foreign[:3]), 'and')}, which lrviz cannot build. "
                "If that class is your own, open its Python source instead."
            )
        return None
    is_lightning = any("class_path" in n.data or "lightning" in _class_of(n.data) for n, _ in nodes)
    is_lightning |= bool({"max_epochs", "accumulate_grad_batches"} & _trainer(top).data.keys())
    run, step_every = run_note.read(text) or (_run(top), "")
    optimizers = [node for node, _ in nodes if _is_optimizer(node)]
    schedules = []
    for node, parent in schedulers:
        schedule = _call(node)
        schedule["step_every"] = step_every or _stepping(node, parent, is_lightning)
        if watches_metric(schedule["call"], schedule["args"]):
            top.reading.report.assumed.append("The metric is a loss that levels off.")
        if CONSTRUCTORS[schedule["call"]].works_from_lr:
            schedule |= _optimizer(node, optimizers, schedule["call"])
        total = next((schedule["args"][key] for key in _TOTALS if key in schedule["args"]), None)
        if total and not run.keys() & {"steps", "epochs"} and schedule["step_every"] == "update":
            run["steps"] = total
        name = schedule["call"].rpartition(".")[2] if len(schedulers) == 1 else None
        schedules.append({"name": name or ".".join(map(str, node.path))} | schedule)
    return {"version": FORMAT_VERSION, "run": run, "schedules": schedules}


def _is_optimizer(node: Section) -> bool:
    name = _class_of(node.data)
    is_named = name and "optim" in f"{name} {node.path[-1:]}".lower()
    return bool(is_named and not _constructor(node.data) and "sched" not in name.lower())


def _call(node: Section) -> Data:
    call, section = _constructor(node.data), _arguments(node)
    if call is None:
        raise InputError(f"It names {quote(_class_of(node.data))}, which lrviz cannot build.")
    keys = [k for k in section.data if k not in _NOT_ARGUMENTS and not str(k).startswith("_")]
    members = {
        k: v
        for k in keys
        if isinstance(v := section.data[k], list) and v and all(map(_class_of, v))
    }
    section.require(*(key for key in keys if key not in members))
    args = {
        key: [_call(section.inner(item, key, n)) for n, item in enumerate(members[key])]
        if key in members
        else section.get(key)
        for key in keys
    }
    return {"call": call, "args": given(**{str(key): value for key, value in args.items()})}


def _stepping(node: Section, parent: Section, is_lightning: bool) -> str:
    report = node.reading.report
    if (answer := node.reading.values.get("step_every")) is not ABSENT:
        return str(answer)
    for holder in (node, parent):
        if holder.get("frequency", parse_count) not in (None, 1):
            question = Question("step_every", "update or epoch, to open it as if frequency were 1")
            raise Missing(
                "It steps the scheduler with a frequency, which lrviz cannot follow.", question
            )
        for key in holder.data:
            if str(key) in ("interval", "scheduler_interval", "lr_scheduler_interval"):
                return "update" if holder.choice(key, ("step", "epoch")) == "step" else "epoch"
    if is_lightning and CONSTRUCTORS[_constructor(node.data) or ""].works_from_lr:
        report.assumed.append("It is stepped once an epoch, Lightning's default.")
        return "epoch"
    report.assumed.append("It is stepped on every update: the config does not say.")
    return "update"


def _optimizer(scheduler: Section, optimizers: list[Section], call: str) -> Data:
    def nearness(node: Section) -> tuple[int, bool]:
        shared = [a == b for a, b in zip(node.path, scheduler.path, strict=False)]
        twin = (
            str(scheduler.path[-1:])
            .replace("lr_scheduler", "scheduler")
            .replace("scheduler", "optimizer")
        )
        return [*shared, False].index(False), str(node.path[-1:]) == twin

    node = max(optimizers, key=nearness, default=scheduler.inner({}, "optimizer"))
    name, section = _class_of(node.data).rpartition(".")[2], _arguments(node)
    keys = optimizer_keys(name, lambda key: section.optional(key, as_it_is)) if name else {}
    if CONSTRUCTORS[call].sets_own_rate:
        return keys
    is_torchs = _class_of(node.data) in (name, f"torch.optim.{name}")
    if section.raw("lr") is None and not (is_torchs and name in DEFAULT_RATES):
        question = Question("lr", "the optimizer's rate")
        raise Missing(
            "Its scheduler works from the optimizer's lr, which it does not give.", question
        )
    return keys | {"lr": section.get("lr", parse_peak, DEFAULT_RATES.get(name, REQUIRED))}


def _trainer(top: Section) -> Section:
    return top.section("trainer") if isinstance(top.data.get("trainer"), dict) else top.inner({})


def _run(top: Section) -> Data:
    trainer = _trainer(top)
    run = given(accumulation=trainer.optional("accumulate_grad_batches", parse_count))
    read = trainer.optional if top.reading.run.length else trainer.get
    steps, epochs = (max(read(key, parse_whole) or 0, 0) for key in ("max_steps", "max_epochs"))
    epoch = top.reading.run.epoch_steps
    # Lightning stops at whichever comes first.
    if steps and not (epochs and epoch and epochs * epoch < steps):
        return run | {"steps": steps}
    return run | given(epochs=epochs or None)
