"""Notes what trains: optimizer and scheduler steps, data loaders, and the frameworks' trainers.

Each handler gives ABSENT for what it does not know.
"""

import re
from typing import Any

from lrviz.formats.reading import ABSENT
from lrviz.formats.script import naming
from lrviz.formats.script.arithmetic import apply
from lrviz.formats.script.context import Context
from lrviz.formats.script.values import (
    Invocation,
    Names,
    Ref,
    Scheduler,
    Thing,
    Unknown,
    depending_on,
    is_optimizer,
)
from lrviz.model.fields import Data

_UPDATES = ("apply_gradients", "optimizer_step")
_ALSO_STEP = re.compile(r"(?i)prof|bar|ema|timer|writer|logger|env")
_KERAS_OPTIMIZERS = {"sgd": "SGD", "adamw": "AdamW", "adam": "Adam"}


def call(context: Context, dotted: str, call: Invocation) -> Any:
    package, name = naming.split(dotted)
    if name == "DataLoader":
        return _loader(context, call.named("dataset", "batch_size"))
    if name == "Accelerator":
        accumulation = call.kwargs.get("gradient_accumulation_steps")
        context.record("run", None, call.line, {"accumulation": accumulation})
        return Thing("accelerator", line=call.line)
    if name.endswith("Trainer"):
        if package in ("transformers", "trl") or "args" in call.kwargs:
            return _transformers_trainer(call)
        keys = {
            "max_steps": "steps",
            "max_epochs": "epochs",
            "accumulate_grad_batches": "accumulation",
        }
        context.record("run", None, call.line, {keys[k]: call.kwargs.get(k) for k in keys})
        return Thing("trainer", line=call.line)
    if name == "set_value" and re.search(r"\blr\b|learning_rate", call.source):
        context.record("set", None, call.line, {})
    return ABSENT


def _loader(context: Context, given: Data) -> Thing:
    def length(name: str, line: int) -> Any:
        batches, dataset = context.length_of(name, line, is_loader=True), given.get("dataset")
        if isinstance(batches, Unknown) and "sampler" not in " ".join(given):
            share = apply("/", context.size_of(dataset, line), given.get("batch_size", 1))
            if not isinstance(share, Unknown):
                return apply("math.floor" if given.get("drop_last") else "math.ceil", share)
        return batches

    return Thing("loader", given | {"length": length})


def _transformers_trainer(call: Invocation) -> Thing:
    arguments = next((v for v in call.values if getattr(v, "kind", "") == "arguments"), None)
    match call.kwargs.get("optimizers"):
        case (_, Scheduler() as scheduler):
            scheduler.interval = "step"
            if arguments:
                arguments.is_member = True
        case (Thing(kind="optimizer") as optimizer, None) if arguments:
            arguments.attributes["learning_rate"] = optimizer.attributes["param_groups"][0]["lr"]
        case (_, Unknown()) if arguments:
            arguments.is_member = True
    return Thing("trainer", line=call.line)


def call_method(context: Context, owner: Any, call: Invocation) -> Any:
    name, receiver = call.last_name, call.text.rpartition(".")[0]
    if name == "step" and (isinstance(owner, Scheduler) or re.search("(?i)sch(ed|$)", receiver)):
        argument = call.source.removeprefix(call.text) if call.values else ""
        context.record("step", owner if isinstance(owner, Scheduler) else None, call.line, argument)
        return None
    is_bare = not call.values and not _ALSO_STEP.search(receiver)
    is_step = name == "step" and (is_optimizer(owner) or is_bare or "scaler" in receiver)
    if is_step or name in _UPDATES:
        optimizer = next(filter(is_optimizer, [owner, *call.args]), None)
        context.record("update", optimizer, call.line, context.rates_now())
        return None
    if name in ("get_last_lr", "get_lr") and isinstance(owner, Scheduler):
        return Unknown(why=f"{call.text}() on line {call.line}", varies=True)
    if name == "assign" and receiver.endswith((".lr", ".learning_rate")):
        context.record("set", None, call.line, {})
    elif (
        name == "prepare" and call.args and "accelerat" in f"{receiver}{getattr(owner, 'kind', '')}"
    ):
        if any(isinstance(each, Scheduler) for each in call.args):
            context.report.assumed.append(
                "It runs in one process. With more, Accelerate steps the scheduler once for each."
            )
        return tuple(call.args) if len(call.args) > 1 else call.args[0]
    elif name == "compile" and (optimizer := call.named("optimizer").get("optimizer")):
        if isinstance(optimizer, str):
            made = Ref(f"keras.optimizers.{_KERAS_OPTIMIZERS.get(optimizer.lower(), 'RMSprop')}")
            optimizer = context.call(made, call.with_args())
        context.compiled = optimizer if is_optimizer(optimizer) else context.compiled
    elif name == "fit" and call.kwargs.keys() & {"epochs", "steps_per_epoch"}:
        run = {
            "epochs": call.kwargs.get("epochs", 1),
            "batches": call.kwargs.get("steps_per_epoch"),
        }
        context.record("run", None, call.line, run)
    elif name == "save_hyperparameters" and isinstance(owner, Thing) and context.frames:
        _save_hyperparameters(context, owner, context.frames[-1].names)
    elif name == "add_param_group" and is_optimizer(owner):
        context.report.ignored.append(f"The parameter group added on line {call.line}.")
    elif name.startswith("set_") and isinstance(owner, Thing) and owner.kind == "arguments":
        _set_arguments(owner, call)
        return owner
    return ABSENT


def _save_hyperparameters(context: Context, module: Thing, names: Names) -> None:
    saved = Thing("hyperparameters", dict(names), "self.hparams")
    context.memory.store(module.attributes, "hparams", saved)


def _set_arguments(arguments: Thing, call: Invocation) -> None:
    """These methods also put back the defaults of what they are not given."""
    if call.last_name == "set_lr_scheduler":
        given = call.named("name", "num_epochs", "max_steps")
        own = {"lr_scheduler_type": given.get("name"), "warmup_ratio": given.get("warmup_ratio")}
        own["warmup_steps"] = given.get("warmup_steps")
    elif call.last_name in ("set_training", "set_optimizer"):
        given = call.named(*["name"] * (call.last_name == "set_optimizer"), "learning_rate")
        own = {"learning_rate": given.get("learning_rate", 5e-5)}
    else:
        return
    if call.last_name != "set_optimizer":
        own |= {"num_train_epochs": given.get("num_epochs"), "max_steps": given.get("max_steps")}
    if call.last_name == "set_training":
        own["per_device_train_batch_size"] = given.get("batch_size")
        own["gradient_accumulation_steps"] = given.get("gradient_accumulation_steps")
    arguments.attributes |= own


def configured(context: Context, result: Any, depth: int = 0) -> None:
    """Reads what a LightningModule's configure_optimizers returns."""
    if isinstance(result, Scheduler) and result.interval is None:
        result.interval = "epoch"
        context.report.assumed.append("It is stepped once an epoch, Lightning's default.")
    elif isinstance(result, dict) and isinstance(result.get("scheduler"), Scheduler):
        scheduler = result["scheduler"]
        scheduler.interval = result.get("interval")
        scheduler.monitor = result.get("monitor")
        if result.get("frequency", 1) != 1:
            scheduler.doubt = "Lightning is told to step it with a frequency"
        configured(context, scheduler)
    elif isinstance(result, dict | list | tuple) and depth < 3:
        if isinstance(result, dict) and isinstance(result.get("lr_scheduler"), Scheduler):
            result["lr_scheduler"].monitor = result.get("monitor")
        for each in list(result.values() if isinstance(result, dict) else result)[:20]:
            configured(context, each, depth + 1)
    elif isinstance(result, Unknown) and not depth:
        for event in context.events_of("built"):
            if event.function == "configure_optimizers" and isinstance(event.subject, Scheduler):
                event.subject.interval = depending_on(result)
