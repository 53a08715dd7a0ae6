"""Plans a timeline as one of DeepSpeed's schedulers, or says why none gives it."""

from lrviz.backends.pieces import outline
from lrviz.model.call import Argument, Call, Plan
from lrviz.model.errors import Inexpressible
from lrviz.model.quantities import tidy
from lrviz.model.timeline import Timeline

REACH = (
    "only a constant rate, a line up and back down, and warmups that run one step late "
    "before a hold, a line or a cosine"
)


def plan(timeline: Timeline) -> Plan:
    drawn = outline(timeline)
    pieces = [piece for piece in drawn.pieces if piece.start.value < timeline.total]
    ramps = [piece.ramp for piece in pieces]
    is_plain = all(piece.is_plain and piece.start == piece.ramp.origin for piece in pieces)
    shapes = [ramp.shape for ramp in ramps]
    # Its classes take their rates as arguments, so they would drop a group's scale.
    if is_plain and not timeline.trunk and not timeline.optimizer.groups:
        if set(shapes) == {"constant"} and len({ramp.target.value for ramp in ramps}) == 1:
            level = {"warmup_min_lr": ramps[0].target, "warmup_max_lr": ramps[0].target}
            return Plan(Call("deepspeed.WarmupLR", level), drawn.constants, drawn.peak)
        if shapes == ["linear", "linear"] and ramps[0].first.value == ramps[1].target.value:
            rise, fall = ramps
            args: dict[str, Argument] = {
                "cycle_min_lr": rise.first,
                "cycle_max_lr": rise.target,
                "cycle_first_step_size": rise.length,
                "cycle_second_step_size": fall.length,
                "cycle_momentum": False,
            }
            return Plan(Call("deepspeed.OneCycle", args), drawn.constants, drawn.peak)
    raise Inexpressible(f"DeepSpeed's schedulers have {REACH}, and no parameter groups.")


def nearest(timeline: Timeline) -> Call:
    """The warmup class with this design's first decay."""
    decay = next((phase for phase in timeline.phases if phase.shape != "constant"), None)
    start = timeline.warmup.first if timeline.warmup else timeline.peak
    length = timeline.warmup.length if timeline.warmup else 1
    warmup: dict[str, Argument] = {"warmup_num_steps": length, "warmup_type": "linear"}
    rates = {"warmup_min_lr": start, "warmup_max_lr": timeline.peak}
    if decay is None:
        return Call("deepspeed.WarmupLR", rates | warmup)
    total = {"total_num_steps": decay.stop}
    if decay.shape == "linear":
        return Call("deepspeed.WarmupDecayLR", total | rates | warmup)
    if decay.shape != "cosine":
        raise Inexpressible(f"DeepSpeed has no {decay.shape} phase. It has {REACH}.")
    ratios = {"warmup_min_ratio": start, "cos_min_ratio": decay.target}
    ratios = {key: tidy(rate / timeline.peak) for key, rate in ratios.items()}
    return Call("deepspeed.WarmupCosineLR", total | ratios | warmup)
