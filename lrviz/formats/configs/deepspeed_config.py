"""DeepSpeed's JSON config, whose scheduler is one of its own or one of torch's."""

import json
from contextlib import suppress

from lrviz.analysis.ports import ported, with_advice
from lrviz.analysis.ports.design import design_of, per_update
from lrviz.analysis.ports.workspace_keys import call_data
from lrviz.formats import file_notes
from lrviz.formats.configs import deepspeed_optimizer
from lrviz.formats.configs.section import Section
from lrviz.formats.context import Missing, Question, given, workspace_data
from lrviz.libraries.codegen.optimizer_call import without_clipping
from lrviz.libraries.deepspeed import planner
from lrviz.libraries.registry import LIBRARIES
from lrviz.libraries.torch.constructors import TORCH
from lrviz.model.call import Call, Function, Plan
from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.errors import Inexpressible, InputError, listed
from lrviz.model.fields import Data
from lrviz.model.quantities import parse_count, parse_number, parse_peak
from lrviz.model.timeline import Timeline

LABEL, EXTENSION, REACH = "DeepSpeed", "json", planner.REACH
NOTE = (
    "DeepSpeed decays all the parameters that you pass it, biases and norms too. "
    "From 0.19.3 it also clips gradients at 1.0, unless you set gradient_clipping."
)
_NO_BATCH_SIZE = (
    "The run has no batch size, so train_micro_batch_size_per_gpu is 1. "
    'Set it to yours, or under Trainer to "auto".'
)
_UNDER_TRAINER = (
    'For this curve under Trainer, delete "optimizer" and "scheduler" here, and use the export '
    "for Trainer arguments or for transformers."
)

_TYPES = {
    each.attribute: name
    for name, each in CONSTRUCTORS.items()
    if name.startswith((TORCH, "deepspeed.")) and each.attribute != "ReduceLROnPlateau"
}
_OWN_KEYS = {"zero_optimization", "train_micro_batch_size_per_gpu", "steps_per_print"}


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
    batch_size = top.optional("train_micro_batch_size_per_gpu", parse_count)
    notes = top.data.get(file_notes.KEY)
    is_stand_in = batch_size == 1 and isinstance(notes, list) and _NO_BATCH_SIZE in notes
    run = given(
        steps=_total_in(schedule["call"], schedule["args"]),
        batch_size=None if is_stand_in else batch_size,
        accumulation=top.optional("gradient_accumulation_steps", parse_count),
    )
    name = schedule["call"].rpartition(".")[2]
    return workspace_data(run, name=name, **schedule, **deepspeed_optimizer.read(top))


def _total_in(call: str, args: Data) -> object:
    """The updates that are left, for a scheduler that is told that it has begun."""
    total = args.get("total_num_steps") or args.get("total_steps")
    begun = args.get("last_batch_iteration", -1)
    if begun == -1 or not isinstance(total, int) or not isinstance(begun, int):
        return total
    return total - begun - call.endswith("CosineLR")  # which counts one ahead


def scheduler_in(top: Section, automatic: Data) -> Data | None:
    """A native schedule's keys. `automatic` has what Trainer puts in place of "auto"."""
    scheduler = top.section("scheduler")
    if not scheduler.data:
        return None
    call, params = _TYPES[scheduler.choice("type", _TYPES)], scheduler.section("params")
    params.require(*params.data)
    args = {key: params.get(key) for key in params.data}
    takes_its_rate = call == "deepspeed.WarmupLR" and args.get("warmup_max_lr") is None
    has_begun = args.get("last_batch_iteration", -1) != -1  # it then leaves the first rate alone
    if takes_its_rate or has_begun or not CONSTRUCTORS[call].sets_own_rate:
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
        args["warmup_max_lr"] = args["lr"] if has_begun else args.pop("lr")
    report = top.reading.report
    if call.startswith("deepspeed.Warmup") and "warmup_type" not in args and not has_begun:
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


def write(timeline: Timeline) -> str:
    lr, call = _scheduler(timeline)
    (settings, norm), run = without_clipping(timeline.optimizer), timeline.run
    config: Data = {
        "train_micro_batch_size_per_gpu": run.batch_size or 1,
        "gradient_accumulation_steps": run.batches_per_step,
        "optimizer": deepspeed_optimizer.write(settings, lr),
        "scheduler": {"type": call.short_name, "params": call_data(dict(call.args))},
    }
    config |= given(gradient_clipping=norm)
    if settings.name not in ("adam", "adamw"):
        config["zero_allow_untested_optimizer"] = True  # or ZeRO refuses to start
    if settings.loss_scale:
        is_lamb = config["optimizer"]["type"].lower() == "lamb"
        if is_lamb or call.name.startswith(TORCH):
            part = "LAMB" if is_lamb else f"torch's {call.short_name}"
            raise Inexpressible(
                f"A DeepSpeed config cannot have {part} beside a fixed loss scale. "
                "Clear the loss scale, or export to torch."
            )
        config["fp16"] = {"enabled": True, "loss_scale": settings.loss_scale}
    return json.dumps(config, indent=2) + "\n"


def conditions(timeline: Timeline, is_nearest: bool) -> tuple[str, ...]:
    """Under which the written config trains as drawn."""
    lr, call = _scheduler(timeline)
    args, found = call_data(dict(call.args)), []
    if call.name.startswith(TORCH):
        listing = "".join(f", {key}={value!r}" for key, value in args.items())
        found.append(
            f"DeepSpeed can build torch's {call.short_name} only in fp32 without ZeRO. With bf16, "
            "fp16 or ZeRO, also pass deepspeed.initialize this: "
            f"lr_scheduler=lambda optimizer: {call.name}(optimizer{listing})"
        )
    if args.get("last_batch_iteration", -1) != -1:
        found.append(
            "last_batch_iteration keeps the scheduler from running late. The first update then has "
            "the optimizer's own lr, so keep that."
        )
    # It wants its own numbers in the config, and its error advises "auto".
    trainers = {"total_num_steps": timeline.total, "warmup_max_lr": lr}
    if any(args.get(key, value) != value for key, value in trainers.items()):
        found.append(
            f'Trainer refuses these numbers, and "auto" gives another curve. {_UNDER_TRAINER}'
        )
    elif is_nearest or call.name.startswith(TORCH):
        found.append(_UNDER_TRAINER)
    if not timeline.run.batch_size:
        found.append(_NO_BATCH_SIZE)
    return (*found, _versions(call.short_name, args, timeline.total), NOTE)


def _versions(name: str, args: Data, total: int) -> str:
    written = f"Written for {LIBRARIES['deepspeed'].label_with_version}."
    begun = args.get("last_batch_iteration", -1)
    if args.get("cycle_first_stair_count") or args.get("cycle_second_stair_count"):
        return f"{written} Before 0.19.4, OneCycle ignores its stairs."
    if name == "WarmupCosineLR" and begun + total > args["total_num_steps"]:
        return f"{written} Before 0.19.3, the cosine climbs again after its end."
    if name == "WarmupLR" and "warmup_max_lr" not in args:
        return f"{written} Before 0.17.2, the warmup ends at 1e-3 instead of the optimizer's lr."
    is_level = name == "WarmupLR" and args.get("warmup_min_lr") == args["warmup_max_lr"]
    if name.startswith("Warmup") and begun == -1 and not is_level:
        return f"{written} Before 0.15.3, the first update has the optimizer's own lr."
    return f"{written} Its rates hold from 0.13 on."


def _scheduler(timeline: Timeline) -> tuple[float, Call]:
    """An exact one of DeepSpeed's, or else of torch's, or else the nearest of DeepSpeed's."""
    native, own = timeline.native, LIBRARIES["deepspeed"]
    if native and native.metric:
        raise Inexpressible("DeepSpeed steps its scheduler on every update, and with no metric.")
    try:
        timeline = per_update(timeline)
    except Inexpressible as reason:
        raise Inexpressible(f"DeepSpeed steps its scheduler on every update. {reason}") from None
    for library in (own, LIBRARIES["torch"]):
        with suppress(Inexpressible):
            if _can_be_named(plan := library.plan(ported(timeline, library))):
                return _with_rate(plan)
    try:
        design = design_of(timeline)[1] if timeline.native else timeline
        return _with_rate(planner.plan_nearest(design))
    except Inexpressible as reason:
        raise with_advice(reason, timeline, own) from None


def _can_be_named(plan: Plan) -> bool:
    is_plain = not any(isinstance(node, Function) for node in plan.call.walk())
    return is_plain and len(plan.call.calls()) == 1 and plan.call.name in _TYPES.values()


def _with_rate(plan: Plan) -> tuple[float, Call]:
    """Trainer needs the optimizer's rate to be warmup_max_lr, which overrules it anyway."""
    assert plan.lr
    args = call_data(dict(plan.call.args))
    is_overruled = args.get("last_batch_iteration", -1) == -1 and args.get("warmup_max_lr")
    return args["warmup_max_lr"] if is_overruled else call_data(plan.lr), plan.call
