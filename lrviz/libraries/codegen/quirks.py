"""What a native schedule or an optimizer does that its arguments do not suggest."""

from lrviz.model.call import PerGroup
from lrviz.model.catalog import BY_TARGET
from lrviz.model.native import scheduler_steps
from lrviz.model.timeline import Timeline

_WORK_FROM_THE_LAST_RATE = (
    *("StepLR", "MultiStepLR", "ExponentialLR", "CosineAnnealingLR", "PolynomialLR", "LinearLR"),
    *("MultiplicativeLR", "ConstantLR"),
)


def quirks_of(timeline: Timeline) -> list[str]:
    native, notes = timeline.native, list(filter(None, [timeline.optimizer.rate_quirk]))
    if native is None:
        return notes
    for call in native.call.calls():
        base = (
            call.args["base_scheduler"].short_name if call.short_name == "ModelScopeWarmup" else ""
        )
        if base in ("CosineAnnealingWarmRestarts", "DoublingRestarts"):
            notes.append(
                f"ModelScope's warmup never ends around {base}, which does not count its steps: "
                "the whole run is scaled by the factor at step -1."
            )
        elif base in _WORK_FROM_THE_LAST_RATE:
            notes.append(
                f"ModelScope's warmup resets the rate at each of its steps, so {base} forgets "
                "any decay that falls inside the warmup."
            )
        is_per_group = any(isinstance(value, PerGroup) for value in call.args.values())
        sets_own_rate = call.name in BY_TARGET and BY_TARGET[call.name].sets_own_rate
        if timeline.optimizer.groups and sets_own_rate and not is_per_group:
            notes.append(
                f"{call.short_name} sets each group's rate itself, so their scales do nothing."
            )
    if native.is_without_momentum:
        notes.append("The original also moves the momentum. A port carries only the rate.")
    count = scheduler_steps(timeline.run, native.step_every)
    if isinstance(native.metric, tuple) and len(native.metric) < count:
        notes.append(
            f"The metric has {len(native.metric):,} values for {count:,} steps of the scheduler, "
            "so its last one is repeated."
        )
    return notes
