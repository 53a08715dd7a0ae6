"""The `deepspeed` export, and the conditions under which it trains as drawn."""

import json
from contextlib import suppress

from lrviz.analysis.ports import ported, with_advice
from lrviz.analysis.ports.design import design_of, per_update
from lrviz.analysis.ports.workspace_keys import call_data
from lrviz.formats.configs.common import is_one_call
from lrviz.formats.configs.deepspeed import optimizer as deepspeed_optimizer
from lrviz.formats.configs.deepspeed.reader import NO_BATCH_SIZE, TYPES
from lrviz.formats.context import given
from lrviz.libraries.codegen.optimizer_call import without_clipping
from lrviz.libraries.deepspeed import planner
from lrviz.libraries.registry import LIBRARIES
from lrviz.libraries.torch.constructors import TORCH
from lrviz.model.call import Call, Plan
from lrviz.model.errors import Inexpressible
from lrviz.model.fields import Data
from lrviz.model.timeline import Timeline

_NOTE = (
    "DeepSpeed decays all the parameters that you pass it, biases and norms too. "
    "From 0.19.3 it also clips gradients at 1.0, unless you set gradient_clipping."
)
_UNDER_TRAINER = (
    'For this curve under Trainer, delete "optimizer" and "scheduler" here, and use the export '
    "for Trainer arguments or for transformers."
)


def write(timeline: Timeline) -> str:
    """The config with the nearest scheduler that DeepSpeed can name."""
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
    """What must hold for the written config to train as drawn."""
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
        found.append(NO_BATCH_SIZE)
    return (*found, _versions(call.short_name, args, timeline.total), _NOTE)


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
            plan = library.plan(ported(timeline, library))
            if is_one_call(plan.call) and plan.call.name in TYPES.values():
                return _with_rate(plan)
    try:
        design = design_of(timeline)[1] if timeline.native else timeline
        return _with_rate(planner.plan_nearest(design))
    except Inexpressible as reason:
        raise with_advice(reason, timeline, own) from None


def _with_rate(plan: Plan) -> tuple[float, Call]:
    """Trainer needs the optimizer's rate to be warmup_max_lr, which overrules it anyway."""
    assert plan.lr
    args = call_data(dict(plan.call.args))
    is_overruled = args.get("last_batch_iteration", -1) == -1 and args.get("warmup_max_lr")
    return args["warmup_max_lr"] if is_overruled else call_data(plan.lr), plan.call
