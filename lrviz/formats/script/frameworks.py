"""Builds the frameworks' schedulers and optimizers, as descriptions. Gives ABSENT for the rest."""

import re
from typing import Any

from lrviz.formats.context import ABSENT
from lrviz.formats.optimizer_keys import class_of
from lrviz.formats.script import naming
from lrviz.formats.script.arithmetic import apply
from lrviz.formats.script.context import Context
from lrviz.formats.script.values import (
    SPREAD,
    Class,
    Closure,
    Invocation,
    Optimizer,
    Partial,
    Ref,
    Scheduler,
    Thing,
    Unknown,
    depending_on,
    is_number,
    is_optimizer,
)
from lrviz.libraries.keras.constructors import KERAS
from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.fields import Data
from lrviz.model.optimizer_classes import OPTAX_CLIPS
from lrviz.model.signatures import signature_of

WARM_UP = "WarmUp"  # which transformers had for Keras until version 5
OWN_TORCH, OWN_KERAS = "a torch subclass", "a Keras subclass"

_OPTIMIZER = re.compile(
    r"(?i)adam|sgd|lamb(?!da)|lion|rmsprop|ada(grad|delta|factor)|lars|muon|ftrl"
)
_SCHEDULER = re.compile(r"(?i:schedul|warm_?up|anneal)(?!.{0,200}(Type|Config)$)|LR$|Decay$")
_NOT_TRAINING = re.compile(r"(?i)save|load|log|print|zero|clip|scale|get_|state|check|eval|sched")
_NOT_THE_RATE = ("momentum", "weight_decay", "b1", "b2")
_OPTAX_PARTS = re.compile(
    r"scale_by_(?!schedule|learning_rate)\w+|trace|ema|add_noise|adaptive_grad_clip|clip_by_block_rms"
)
_OPTAX_SETTINGS = {name: key for key, name in OPTAX_CLIPS.items()}
_OPTAX_SETTINGS["optax.add_decayed_weights"] = "weight_decay"
_TRAINER_DEFAULTS = {"learning_rate": 5e-5, "gradient_accumulation_steps": 1, "warmup_steps": 0}


def builds(name: str) -> bool:
    return bool(naming.constructor(name) or naming.TRAINER_ARGUMENTS.fullmatch(name))


def call(context: Context, dotted: str, call: Invocation) -> Any:
    package, name = naming.split(dotted)
    if constructor := naming.constructor(dotted):
        is_keras = not package and "optimizer" not in call.kwargs
        if name == "ReduceLROnPlateau" and is_keras and all(type(a) is str for a in call.args[:1]):
            constructor = f"keras.callbacks.{name}"
        if name == "LearningRateScheduler" and isinstance(
            inner := next(iter(call.values), None), Scheduler
        ):
            inner.interval = "epoch"
            return inner
        return _built(context, _filled(context, Scheduler(constructor, line=call.line), call))
    if package in ("", "transformers", "trl") and naming.TRAINER_ARGUMENTS.fullmatch(name):
        arguments = Thing("arguments", context.memory.new(dict(call.kwargs)), line=call.line)
        arguments.label = name
        context.record("built", arguments, call.line)
        return arguments
    if package in ("", "transformers") and name == WARM_UP:
        args = call.named("initial_learning_rate", "decay_schedule_fn", "warmup_steps", "power")
        return _built(context, Scheduler(WARM_UP, args=args, line=call.line))
    if dotted == "optax.scale" and call.values not in ([1], [-1]):
        context.report.ignored.append(f"The factor of optax.scale on line {call.line}.")
    if dotted in _OPTAX_SETTINGS and call.values:
        return Thing("transformation", {_OPTAX_SETTINGS[dotted]: call.values[0]})
    if dotted == "optax.inject_hyperparams" and call.args:
        return call.args[0]
    if package == "optax" and _OPTAX_PARTS.fullmatch(name):
        context.record("part", f"optax.{name}", call.line)
        context.report.ignored.append(
            f"optax.{name} on line {call.line}, which exports leave out. They build one of optax's "
            "ready-made optimizers, AdamW unless the script has another."
        )
    if dotted == "optax.chain":
        _take_in_transformations(call.args)
    if package == "transformers" and name == "create_optimizer":
        return _created_optimizer(context, call)
    return ABSENT


def _take_in_transformations(chain: list[Any]) -> None:
    """Clipping and weight decay that are chained before an optimizer are settings of it."""
    settings: Data = {}
    for each in chain:
        if is_optimizer(each):
            each.attributes["defaults"] = settings | each.attributes["defaults"]
        elif isinstance(each, Thing) and each.kind == "transformation":
            settings |= each.attributes


def _built(context: Context, scheduler: Scheduler) -> Scheduler:
    for value in scheduler.args.values():
        for member in value if isinstance(value, list | tuple) else [value]:
            if isinstance(member, Scheduler):
                member.is_member = True
    context.record("built", scheduler, scheduler.line)
    return scheduler


def _filled(context: Context, scheduler: Scheduler, call: Invocation) -> Scheduler:
    constructor, signature = CONSTRUCTORS[scheduler.kind], signature_of(scheduler.kind)
    names = list(signature.parameters) if signature else []
    takes_optimizer = constructor.works_from_lr and not constructor.is_callback
    if takes_optimizer:
        names.insert(constructor.attribute in ("ChainedScheduler", "get_scheduler"), "optimizer")
    args = {k: list(v) if isinstance(v, list) else v for k, v in call.named(*names).items()}
    for key in ("verbose", "name"):
        if key not in names:
            args.pop(key, None)
    optimizer = args.pop("optimizer", None)
    members = args.get("schedulers")
    if isinstance(members, list | tuple) and members and isinstance(members[0], Scheduler):
        scheduler.optimizer, scheduler.rates = members[0].optimizer, members[0].rates
    elif takes_optimizer:
        _attach(context, scheduler, optimizer)
    scheduler.args = args
    return scheduler


def _attach(context: Context, scheduler: Scheduler, optimizer: Any) -> None:
    scheduler.optimizer = context.as_optimizer(optimizer, scheduler.line)
    groups = scheduler.optimizer.attributes["param_groups"]
    scheduler.rates = [group["lr"] for group in groups]
    scheduler.attributes |= {"optimizer": scheduler.optimizer, "base_lrs": list(scheduler.rates)}


def _created_optimizer(context: Context, call: Invocation) -> tuple[Thing, Scheduler]:
    given = call.named("init_lr", "num_train_steps", "num_warmup_steps", "min_lr_ratio")
    peak, steps, warmup = (
        given[key] if key in given else context.unknown(key, call.line)
        for key in ("init_lr", "num_train_steps", "num_warmup_steps")
    )
    args = {
        "initial_learning_rate": peak,
        "decay_steps": apply("-", steps, warmup),
        "end_learning_rate": apply("*", peak, given.get("min_lr_ratio", 0.0)),
        "power": given.get("power", 1.0),
    }
    schedule = _built(context, Scheduler(f"{KERAS}.PolynomialDecay", args=args, line=call.line))
    if warmup:
        args = {
            "initial_learning_rate": peak,
            "decay_schedule_fn": schedule,
            "warmup_steps": warmup,
        }
        schedule = _built(context, Scheduler(WARM_UP, args=args, line=call.line))
    schedule.attributes["total"] = steps
    names = {"adam_beta1": "beta_1", "adam_beta2": "beta_2", "adam_epsilon": "epsilon"}
    names |= {f"adam_{key}": key for key in ("clipnorm", "global_clipnorm")}
    names |= {"weight_decay_rate": "weight_decay"}
    settings = {"epsilon": 1e-8} | {names[key]: given[key] for key in names if key in given}
    made = "keras.AdamW" if settings.get("weight_decay") else "keras.Adam"
    return _optimizer(context, made, call.with_args(learning_rate=schedule, **settings)), schedule


def subclass(bases: list[str], made: Class) -> Scheduler | None:
    for base in bases:
        last = naming.split(base)[1]
        kind = OWN_TORCH if last in naming.TORCH_BASES else naming.constructor(base)
        if kind := OWN_KERAS if last == naming.KERAS_BASE else kind:
            return Scheduler(kind, of_class=made)
    return None


def call_base(context: Context, instance: Any, call: Invocation) -> Any:
    """A method that the instance has from a framework's class."""
    if isinstance(instance, Scheduler) and call.last_name == "__init__":
        if instance.kind in CONSTRUCTORS:
            _filled(context, instance, call)
            instance.attributes = instance.args | instance.attributes
            context.memory.new(instance.attributes)
        elif instance.kind == OWN_TORCH:
            _attach(context, instance, call.named("optimizer").get("optimizer"))
        return None
    if (
        isinstance(instance, Scheduler)
        and call.last_name == "__call__"
        and instance.kind in CONSTRUCTORS
    ):
        return context.call(Scheduler(instance.kind, args=instance.args, line=instance.line), call)
    return Unknown(why=f"{call.text}() on line {call.line}", varies=True)


def attribute(context: Context, thing: Thing, name: str) -> Any:
    if isinstance(thing, Scheduler) and name in thing.args:
        return thing.args[name]
    if thing.kind == "arguments" and name in _TRAINER_DEFAULTS:
        return _TRAINER_DEFAULTS[name]
    if thing.kind == "accelerator" and name == "num_processes":
        return 1  # the scheduler steps once per process, which cancels a length multiplied by it
    return ABSENT


def call_unknown(context: Context, callee: Any, call: Invocation) -> Any:
    """A call into code that is not here. Its name and arguments may still tell what it does."""
    dotted = callee.name if isinstance(callee, Ref) else context.imported.get(call.text, "")
    name = naming.split(dotted)[1] or call.last_name
    if call.args and isinstance(call.args[0], range) and re.search("bar|progress|track", name):
        return call.args[0]
    if call.text in ("sys.exit", "exit", "quit"):
        context.record("stop", None, call.line)
    if name == "StochasticWeightAveraging":
        context.report.ignored.append(f"{name} on line {call.line}, which takes over the rate.")
    for key in _NOT_THE_RATE:
        if isinstance(other := call.kwargs.get(key), Scheduler):
            other.is_member = True
    has_optimizer = any(map(is_optimizer, call.values))
    is_chosen = isinstance(callee, Unknown) and not any(callee.name == q.name for q in callee.needs)
    if not has_optimizer and (
        (_OPTIMIZER.search(name) and not name.startswith(("get_", "scale_by")))
        or class_of(dotted or name, "torch")
        or ("lr" in call.kwargs and re.search("(?i)optim", call.text))
        or ("lr" in call.kwargs and re.match(r"[\w.]*[A-Z]\w*\([\w.]+\.parameters\(", call.source))
    ):
        head, _, rest = call.text.partition(".")
        source = context.imported.get(head) if rest else None
        label = dotted or (f"{source}.{rest}" if source else name)
        return _optimizer(context, label if dotted or name.isidentifier() else call.text, call)
    # A bare model.train() only switches the mode.
    is_named_so = re.search("train|fit", name) and (call.values or "." not in call.text)
    takes_part = has_optimizer or re.search(r"[(,=] ?(self\.)?opt\w*[,)]", call.source)
    if (_SCHEDULER.search(name) and (takes_part or name[:1].isupper())) or (
        has_optimizer and is_chosen and callee.needs and not context.loops
    ):
        for member in call.values:
            if isinstance(member, Scheduler):
                member.is_member = True
        context.record("foreign", call.text, call.line, callee if is_chosen else None)
    elif context.loops and (has_optimizer or is_named_so) and not _NOT_TRAINING.search(name):
        context.record("training", name, call.line, context.rates_now())
    return context.opaque(call)


def _optimizer(context: Context, dotted: str, call: Invocation) -> Thing:
    package, name = naming.split(dotted)
    first = call.args[0] if call.args else None
    is_keras = package in (*naming.KERAS_PACKAGES, "optax") or (
        package != "torch"
        and "params" not in call.kwargs
        and (first is None or is_number(first) or isinstance(first, Scheduler))
    )
    family = "optax" if package == "optax" else "keras" if is_keras else "torch"
    made = class_of(dotted, family)
    names = list(made.signature) if made else ["learning_rate" if is_keras else "lr"]
    settings = call.named(*["params"] * (not is_keras), *names)
    optimizer = Optimizer("optimizer", line=call.line, label=dotted, family=family)
    rate = settings.get("learning_rate", settings.get("lr", settings.get(SPREAD, ABSENT)))
    if rate is ABSENT:
        usual = made.default_rate if made else 1e-3 if family == "keras" else None
        rate = context.setting("lr", usual) or context.unknown("lr", call.line)
        if rate is usual:
            optimizer.assumption = f"The rate is {usual:g}, the default of {name}."
    optimizer.attributes["defaults"] = settings | {"lr": rate}
    if isinstance(rate, Scheduler):
        rate.optimizer = optimizer
        if family == "keras" and settings.get("decay"):
            note = f"The decay on line {call.line}, by which Keras 2 lowers this schedule's rate."
            context.report.ignored.append(note)
    elif family == "optax" and not is_number(rate) and not isinstance(rate, Unknown):
        context.record("built", as_schedule(rate, optimizer, call.line), call.line)
    elif family == "keras" and isinstance(rate, Closure | Partial):
        context.report.ignored.append(f"The function that is the rate on line {call.line}.")
    elif family == "keras" and settings.get("decay"):  # Keras 2 divides by 1 + decay * step
        args = {"initial_learning_rate": rate, "decay_steps": 1, "decay_rate": settings["decay"]}
        decayed = Scheduler(f"{KERAS}.InverseTimeDecay", name="decay", line=call.line, args=args)
        _built(context, decayed).optimizer = optimizer
    return context.add_optimizer(
        optimizer, _groups(context, settings.get("params"), rate, call.line)
    )


def as_schedule(function: Any, optimizer: Thing | None, line: int) -> Scheduler:
    """optax takes any function of the step."""
    return Scheduler("a function", args={"function": function}, optimizer=optimizer, line=line)


def _groups(context: Context, groups: Any, rate: Any, line: int) -> list[Data]:
    appended, context.appended_groups = context.appended_groups, {}
    if isinstance(groups, Unknown) and appended:
        groups = [group for each in appended.values() for group in each]
    if isinstance(groups, list | tuple) and groups and all(isinstance(g, dict) for g in groups):
        return [{"lr": rate} | each for each in groups[:64]]
    if isinstance(groups, Unknown) and context.group_lines:
        lines = context.group_lines[:5]
        context.report.ignored += [f"The rate of the parameter group on line {n}." for n in lines]
    elif isinstance(groups, Unknown) and "group" in groups.name:
        context.report.assumed.append(
            f"The parameter groups on line {line} have no rates of their own."
        )
    return [{"lr": depending_on(rate) if isinstance(rate, Ref) else rate}]
