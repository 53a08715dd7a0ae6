"""The `trainer` export: transformers' TrainingArguments as YAML."""

from dataclasses import replace

from lrviz.analysis.ports import as_native
from lrviz.analysis.ports.design import per_update
from lrviz.analysis.ports.workspace_keys import call_data
from lrviz.formats.configs.trainer import optimizer
from lrviz.formats.spec import Conversion, convert_to
from lrviz.formats.syntax.structured import write_yaml
from lrviz.libraries.codegen import versions
from lrviz.libraries.codegen.optimizer_call import without_clipping
from lrviz.libraries.codegen.python_code import comment
from lrviz.libraries.registry import LIBRARIES
from lrviz.libraries.transformers.constructors import GET_SCHEDULER, TRANSFORMERS_TYPES
from lrviz.libraries.transformers.export import trainers_need
from lrviz.model.call import Call
from lrviz.model.errors import Inexpressible
from lrviz.model.fields import Data
from lrviz.model.timeline import Timeline

_REACH = "Trainer makes its scheduler span max_steps, and steps it on every update."

_DECAYS_NORMS = (
    "Trainer leaves biases and LayerNorm out of weight decay, but it decays BatchNorm and "
    "GroupNorm weights, unless their layer is named norm. The design leaves those out too: for "
    "that, use the transformers export."
)
_CLIPS = "Trainer clips the gradients' norm at 1.0, unless you set max_grad_norm."
# A config cannot test a version, but it can hold a key that older versions refuse.
_GUARD = """\
# This key changes nothing, but versions before 5.6 refuse it. From {need} on, you may delete it.
ddp_static_graph: null
"""

_LENGTHS = ("num_warmup_steps", "num_training_steps")
_TYPE_OF = {function: name for name, function in TRANSFORMERS_TYPES.items()}


def convert(timeline: Timeline) -> Conversion:
    """The schedule as Trainer would run it."""
    try:
        in_updates = per_update(timeline)
    except Inexpressible as reason:
        raise Inexpressible(f"{_REACH} {reason}") from None
    port = convert_to("transformers", in_updates)
    return replace(port, timeline=as_run(port.timeline), lack=port.lack or _REACH)


def as_run(timeline: Timeline) -> Timeline:
    """With the call that Trainer will make: get_scheduler, over the whole run."""
    if timeline.native is None:
        timeline = as_native(timeline, LIBRARIES["transformers"], timeline)
    native = timeline.native
    assert native
    args = call_data(dict(native.call.args))
    if native.call.name != GET_SCHEDULER:
        shared = {key: args.pop(key) for key in _LENGTHS if key in args}
        name = _TYPE_OF[native.call.short_name]
        args = shared | {"name": name, "scheduler_specific_kwargs": args}
    options = args.get("scheduler_specific_kwargs") or {}
    warmup = args.get("num_warmup_steps", 0)
    own_total = args.get("num_training_steps", timeline.total)
    if args["name"] == "warmup_stable_decay" and own_total != timeline.total:
        stable = own_total - warmup - options.get("num_decay_steps", 0)
        options.setdefault("num_stable_steps", stable)
    made = {"name": args["name"], "num_warmup_steps": warmup, "num_training_steps": timeline.total}
    made |= {"scheduler_specific_kwargs": options} if options else {}
    step_every = native.step_every if native.metric else "update"
    native = replace(native, call=Call(GET_SCHEDULER, made), step_every=step_every)
    return replace(timeline, native=native)


def write(timeline: Timeline) -> str:
    """The YAML for a schedule that `convert` has made."""
    native, run = timeline.native, timeline.run
    assert native
    args = native.call.args
    data: Data = {
        "learning_rate": native.lr,
        "lr_scheduler_type": args["name"],
        "lr_scheduler_kwargs": args.get("scheduler_specific_kwargs"),
        "warmup_steps": args["num_warmup_steps"],
        "max_steps": timeline.total,
        "per_device_train_batch_size": run.batch_size,
        "gradient_accumulation_steps": run.accumulation,
        "dataloader_drop_last": run.drop_last,
    }
    if native.metric:
        if native.step_every == "batch":
            raise optimizer.lacks("way to step a scheduler on every batch")
        is_max = (data["lr_scheduler_kwargs"] or {}).get("mode") == "max"
        every_step = {"eval_strategy": "steps", "eval_steps": 1}
        data |= {"eval_strategy": "epoch"} if native.step_every == "epoch" else every_step
        data |= {"metric_for_best_model": "accuracy" if is_max else "loss"}
    settings, norm = without_clipping(timeline.optimizer)
    data |= optimizer.write(settings) | {"max_grad_norm": norm}
    devices = f" on {run.devices} devices" if (run.devices or 1) > 1 else ""
    library = LIBRARIES["transformers"]
    need = trainers_need(native.call, "optim_args" in data)
    notes = [f"Keywords for the TrainingArguments of {library.label_with_version}{devices}."]
    notes += [versions.statement(library, need), *[_DECAYS_NORMS] * bool(data["weight_decay"])]
    notes += [_CLIPS] * (norm is None)
    head = "".join(f"{comment(note, depth=0)}\n" for note in notes)
    text = write_yaml({key: value for key, value in data.items() if value is not None}, flat=True)
    return head + text + (_GUARD.format(need=need) if need else "")
