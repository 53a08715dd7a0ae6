"""The trainers of transformers and Lightning: what they run for, and how they step a scheduler."""

from typing import Any

from lrviz.formats.context import ABSENT
from lrviz.formats.script import naming
from lrviz.formats.script.context import Context
from lrviz.formats.script.values import (
    Class,
    Invocation,
    Names,
    Optimizer,
    Ref,
    Scheduler,
    Thing,
    Unknown,
    depending_on,
)

_LIGHTNING_RUN = {
    "max_steps": "steps",
    "max_epochs": "epochs",
    "accumulate_grad_batches": "accumulation",
}


def lightning(context: Context, call: Invocation) -> Thing:
    context.record(
        "run", None, call.line, {v: call.kwargs.get(k) for k, v in _LIGHTNING_RUN.items()}
    )
    if "limit_train_batches" in call.kwargs:
        context.report.ignored.append(
            f"limit_train_batches on line {call.line}, which may shorten an epoch."
        )
    return Thing("trainer", line=call.line)


def _arguments_in(call: Invocation) -> Thing | None:
    return next((v for v in call.values if getattr(v, "kind", "") == "arguments"), None)


def transformers(context: Context, call: Invocation) -> Thing:
    arguments = _arguments_in(call)
    match call.kwargs.get("optimizers"):
        case (_, Scheduler() | Unknown() as scheduler):
            _take_over(context, arguments, scheduler)
        case (Optimizer() as optimizer, None) if arguments:
            arguments.attributes["learning_rate"] = optimizer.attributes["param_groups"][0]["lr"]
            arguments.attributes["optimizers"] = optimizer
    return Thing("trainer", line=call.line)


def _take_over(context: Context, arguments: Thing | None, scheduler: Any) -> None:
    """With a scheduler of the script's, the arguments only give the run's length."""
    if isinstance(scheduler, Scheduler):
        scheduler.interval = "step"
    if arguments:
        arguments.is_member = True
        steps, epochs = map(arguments.attributes.get, ("max_steps", "num_train_epochs"))
        run = {"epochs": epochs} if steps in (None, -1) else {"steps": steps}
        context.record("run", None, arguments.line, run)


def subclassed(context: Context, trainer: Thing, call: Invocation) -> None:
    """A subclass of transformers' Trainer may make its own scheduler."""
    transformers(context, call)
    hooks = ("create_optimizer_and_scheduler", "create_scheduler")
    hook = next((each for each in hooks if context.member(trainer, each) is not ABSENT), None)
    if not (hook and (arguments := _arguments_in(call))):
        return
    rate = context.attribute(arguments, "learning_rate", call.line)
    optimizer = context.call(Ref("torch.optim.AdamW"), call.with_args(None, rate))
    trainer.attributes |= {"args": arguments, "optimizer": optimizer, "lr_scheduler": None}
    if context.member(trainer, "create_optimizer") is not ABSENT:
        context.report.ignored.append(f"create_optimizer of {trainer.kind}.")
    if (steps := arguments.attributes.get("max_steps", -1)) == -1:
        steps = context.unknown("num_training_steps", call.line)
    given = {"optimizer": optimizer} if hook == "create_scheduler" else {}
    first = len(context.events)
    context.call_method(trainer, Invocation(hook, [steps], given, call.line))
    for event in context.events[first:]:
        if event.kind in ("built", "foreign"):
            _take_over(context, arguments, event.subject)


def own_arguments(context: Context, made: Class, call: Invocation) -> Any:
    """A dataclass that gives TrainingArguments other defaults, or else ABSENT."""
    lineage = made.lineage()
    bases = [naming.split(each.name)[1] for each in lineage if isinstance(each, Ref)]
    base = next(filter(naming.TRAINER_ARGUMENTS.fullmatch, bases), None)
    if base is None:
        return ABSENT
    fields = {k: v for c in reversed(lineage) if isinstance(c, Class) for k, v in c.names.items()}
    for method in ("__init__", "__post_init__"):
        if method in fields:
            context.report.ignored.append(f"What {method} of {made.node.name} may change.")
    return context.call(Ref(base), call.with_args(**fields | call.kwargs))


def save_hyperparameters(context: Context, module: Thing, names: Names) -> None:
    saved = Thing("hyperparameters", dict(names), "self.hparams")
    context.memory.store(module.attributes, "hparams", saved)


def set_arguments(arguments: Thing, call: Invocation) -> None:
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


def configured(context: Context, module: Any, result: Any) -> None:
    """Reads what a LightningModule's configure_optimizers returns, unless it steps by itself."""
    if not (
        isinstance(module, Thing)
        and context.attribute(module, "automatic_optimization", 1) is False
    ):
        _configured(context, result)


def _configured(context: Context, result: Any, depth: int = 0) -> None:
    if isinstance(result, Scheduler) and result.interval is None:
        result.interval = "epoch"
        context.report.assumed.append("It is stepped once an epoch, Lightning's default.")
    elif isinstance(result, dict) and isinstance(result.get("scheduler"), Scheduler):
        scheduler = result["scheduler"]
        scheduler.interval = result.get("interval")
        scheduler.monitor = result.get("monitor")
        if result.get("frequency", 1) != 1:
            scheduler.doubt = "Lightning is told to step it with a frequency"
        _configured(context, scheduler)
    elif isinstance(result, dict | list | tuple) and depth < 3:
        if isinstance(result, dict) and isinstance(result.get("lr_scheduler"), Scheduler):
            result["lr_scheduler"].monitor = result.get("monitor")
            if "interval" in result:
                context.report.ignored.append(
                    "The interval beside lr_scheduler: Lightning only reads one inside it."
                )
        for each in list(result.values() if isinstance(result, dict) else result)[:20]:
            _configured(context, each, depth + 1)
    elif isinstance(result, Unknown) and not depth:
        for event in context.events_of("built"):
            if event.function == "configure_optimizers" and isinstance(event.subject, Scheduler):
                event.subject.interval = depending_on(result)
