"""Notes what trains: optimizer and scheduler steps, data loaders, and the frameworks' trainers.

Each handler gives ABSENT for what it does not know.
"""

import re
from typing import Any

from lrviz.formats.context import ABSENT
from lrviz.formats.script import naming, trainers
from lrviz.formats.script.arithmetic import apply
from lrviz.formats.script.context import Context
from lrviz.formats.script.values import (
    Invocation,
    Ref,
    Scheduler,
    Thing,
    Unknown,
    is_optimizer,
)
from lrviz.model.fields import Data

_UPDATES = ("apply_gradients", "optimizer_step")
_ALSO_STEP = re.compile(r"(?i)prof|bar|ema|timer|writer|logger|env")
_FITS = {
    "fit": ("x", "y", "batch_size", "epochs"),
    "fit_generator": ("generator", "steps_per_epoch", "epochs"),
}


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
            return trainers.transformers(context, call)
        return trainers.lightning(context, call)
    if dotted == "optax.MultiSteps":
        every = call.named("opt", "every_k_schedule").get("every_k_schedule")
        context.record("run", None, call.line, {"accumulation": every})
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
            made = Ref(f"keras.optimizers.{optimizer}")
            optimizer = context.call(made, call.with_args())
        context.compiled = optimizer if is_optimizer(optimizer) else context.compiled
    elif name in _FITS:
        _fit(context, call)
    elif name == "save_hyperparameters" and isinstance(owner, Thing) and context.frames:
        trainers.save_hyperparameters(context, owner, context.frames[-1].names)
    elif name == "add_param_group" and is_optimizer(owner):
        context.report.ignored.append(f"The parameter group added on line {call.line}.")
    elif name == "exclude_from_weight_decay" and is_optimizer(owner):
        context.report.ignored.append(
            f"The exclusions from weight decay on line {call.line}. List them in no_decay."
        )
    elif name.startswith("set_") and isinstance(owner, Thing) and owner.kind == "arguments":
        trainers.set_arguments(owner, call)
        return owner
    return ABSENT


def _fit(context: Context, call: Invocation) -> None:
    # Other libraries have a fit too, whose positional arguments mean something else.
    given = call.named(*_FITS[call.last_name]) if context.compiled else call.kwargs
    epochs, batches = given.get("epochs", given.get("nb_epoch")), given.get("steps_per_epoch")
    if given.get("initial_epoch"):
        context.report.ignored.append(f"initial_epoch on line {call.line}: it is drawn from 0.")
    if epochs is not None or batches is not None:
        context.record("run", None, call.line, {"epochs": epochs or 1, "batches": batches})
