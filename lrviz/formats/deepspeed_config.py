"""DeepSpeed's JSON config, whose scheduler is one of its own or one of torch's."""

import json

from lrviz.analysis.porting import ported
from lrviz.analysis.porting.design import design_of
from lrviz.analysis.porting.storing import call_data
from lrviz.backends import BACKENDS
from lrviz.backends.deepspeed import planner
from lrviz.formats.hydra_config import optimizer_settings
from lrviz.formats.reading import Missing, Question, given, workspace_data
from lrviz.formats.section import Section
from lrviz.formats.torch_optimizer import optimizer_keys
from lrviz.model.call import Call, Function
from lrviz.model.catalog import CONSTRUCTORS, TORCH
from lrviz.model.errors import Inexpressible, InputError, listed
from lrviz.model.fields import Data, parse_flag
from lrviz.model.quantities import parse_count, parse_number, parse_peak
from lrviz.model.timeline import Timeline

LABEL, EXTENSION, REACH = "DeepSpeed", "json", planner.REACH
NOTE = "Weight decay applies to all the parameters that you pass to deepspeed.initialize."

_TYPES = {
    each.attribute: name
    for name, each in CONSTRUCTORS.items()
    if name.startswith((TORCH, "deepspeed.")) and each.attribute != "ReduceLROnPlateau"
}
_OWN_KEYS = {"zero_optimization", "train_micro_batch_size_per_gpu", "steps_per_print"}
_OPTIMIZERS = {"adamw": "AdamW", "adam": "Adam", "sgd": "SGD", "lamb": "Lamb"}


def is_config(data: object) -> bool:
    if not isinstance(data, dict) or "schedules" in data:
        return False
    keys = node.keys() if isinstance(node := data.get("scheduler"), dict) else set()
    return {"type", "params"} <= keys or keys == {"type"} or _has_own_keys(data)


def _has_own_keys(data: Data) -> bool:
    # Trainer's arguments have an fp16 too, but as a flag.
    is_mixed = any(isinstance(data.get(key), dict) for key in ("fp16", "bf16"))
    is_sized = "train_batch_size" in data and isinstance(data.get("optimizer"), dict)
    return bool(data.keys() & _OWN_KEYS) or is_mixed or is_sized


def read(top: Section) -> Data | None:
    if not is_config(top.data):
        return None
    schedule = scheduler_in(top, given(total_num_steps=top.reading.run.steps))
    if schedule is None:
        raise InputError(
            "This DeepSpeed config has no scheduler. Open it together with the Trainer arguments "
            "or the script that makes one."
        )
    if schedule["call"].startswith(TORCH):
        top.reading.report.assumed.append("It is stepped on every update, as DeepSpeed does.")
    run = given(
        steps=schedule["args"].get("total_num_steps") or schedule["args"].get("total_steps"),
        batch_size=top.optional("train_micro_batch_size_per_gpu", parse_count),
        accumulation=top.optional("gradient_accumulation_steps", parse_count),
    )
    name = schedule["call"].rpartition(".")[2]
    return workspace_data(run, name=name, **schedule, **_read_optimizer(top))


def scheduler_in(top: Section, automatic: Data) -> Data | None:
    """A native schedule's keys. `automatic` has what Trainer puts in place of "auto"."""
    scheduler = top.section("scheduler")
    if not scheduler.data:
        return None
    call, params = _TYPES[scheduler.choice("type", _TYPES)], scheduler.section("params")
    params.require(*params.data)
    args = {key: params.get(key) for key in params.data}
    takes_its_rate = call == "deepspeed.WarmupLR" and args.get("warmup_max_lr") is None
    if takes_its_rate or not CONSTRUCTORS[call].sets_own_rate:
        args["lr"] = _optimizers_rate(top, "lr" in automatic)
    automatic = automatic | {"warmup_min_lr": 0.0}
    wanted = [key for key, value in args.items() if value == "auto"]
    if lacking := [key for key in wanted if key not in automatic]:
        advice = "Open it together with its Trainer arguments, which fill those in."
        raise Missing(
            f'The DeepSpeed config leaves {listed(lacking, "and")} as "auto". '
            + ("Trainer does not fill that in." if "lr" in automatic else advice),
            *(Question(key, '"auto" in the config') for key in lacking),
        )
    for key in wanted:
        args[key] = automatic[key]
        top.reading.report.find(key if key == "lr" else f"scheduler.params.{key}", args[key])
    if takes_its_rate:
        args["warmup_max_lr"] = args.pop("lr")
    report = top.reading.report
    if call.startswith("deepspeed.Warmup") and "warmup_type" not in args:
        report.assumed.append("The warmup is logarithmic, DeepSpeed's default.")
    report.assume_defaults(call, args)
    return given(lr=args.pop("lr", None), call=call) | {"args": args}


def _optimizers_rate(top: Section, has_trainer: bool) -> float | str:
    optimizer = top.section("optimizer")
    params = optimizer.section("params")
    if params.raw("lr") == "auto" or (has_trainer and not optimizer.data):
        return "auto"
    if not params.get("lr", parse_number):
        question = Question("lr", "the optimizer's rate")
        raise Missing(
            "Its scheduler works from the optimizer's lr, which is 0 or missing.", question
        )
    return float(params.get("lr", parse_peak))


def _read_optimizer(top: Section) -> Data:
    optimizer = top.section("optimizer")
    if not optimizer.data:
        return {}
    name, params = optimizer.optional("type", str) or "AdamW", optimizer.section("params")
    if name.lower() == "adam" and params.optional("adam_w_mode", parse_flag) is not False:
        name = "AdamW"
    keys = optimizer_keys(name, lambda key: params.optional(key, lambda value: value), 0.0)
    if scale := top.section("fp16").optional("loss_scale", parse_number):
        keys.setdefault("optimizer", {})["loss_scale"] = scale
    return keys


def write(timeline: Timeline) -> str:
    if timeline.native and (timeline.native.step_every != "update" or timeline.native.metric):
        raise Inexpressible("DeepSpeed steps its scheduler on every update, and with no metric.")
    lr, call = _scheduler(timeline)
    settings, run = timeline.optimizer, timeline.run
    params = {"lr": lr} | optimizer_settings(timeline)
    params |= {"adam_w_mode": False} if settings.name == "adam" else {}
    config: Data = {
        "train_micro_batch_size_per_gpu": run.batch_size or "auto",
        "gradient_accumulation_steps": run.batches_per_step,
        "optimizer": {"type": _OPTIMIZERS[settings.name], "params": params},
        "scheduler": {"type": call.short_name, "params": call_data(dict(call.args))},
    }
    if settings.loss_scale:
        config["fp16"] = {"enabled": True, "loss_scale": settings.loss_scale}
    return json.dumps(config, indent=2) + "\n"


def _scheduler(timeline: Timeline) -> tuple[float, Call]:
    """An exact one of DeepSpeed's or of torch's, or else the nearest."""
    for backend in (BACKENDS["deepspeed"], BACKENDS["torch"]):
        try:
            plan = backend.plan(ported(timeline, backend))
        except Inexpressible:
            continue
        is_plain = not any(isinstance(node, Function) for node in plan.call.walk())
        if (
            plan.lr
            and is_plain
            and [each.name for each in plan.call.calls()] in ([n] for n in _TYPES.values())
        ):
            return plan.lr.value, plan.call
    design = design_of(timeline)[1] if timeline.native else timeline
    return design.peak, planner.nearest(design)
