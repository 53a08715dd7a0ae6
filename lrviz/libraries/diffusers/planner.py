"""Plans a timeline as one of diffusers' scheduler types, or says that they lack it."""

from contextlib import suppress
from dataclasses import replace

from lrviz.libraries.diffusers.constructors import GET_SCHEDULER
from lrviz.libraries.pieces import outline
from lrviz.libraries.transformers import planner as transformers_planner
from lrviz.model.call import Call, Plan
from lrviz.model.errors import Inexpressible
from lrviz.model.quantities import format_number, tidy
from lrviz.model.timeline import Timeline

_SHARED_TYPES = ("linear", "cosine", "cosine_with_restarts", "constant", "constant_with_warmup")


def plan(timeline: Timeline) -> Plan:
    """The type that gives the design exactly."""
    if timeline.parent:
        raise Inexpressible("diffusers' scheduler types have no branch.")
    with suppress(Inexpressible):
        theirs = transformers_planner.plan(timeline)
        if call := _like_transformers(theirs.call):
            return replace(theirs, call=call)
    segments = timeline.segments
    if all(each.shape in ("constant", "steps") for each in segments):
        design = outline(timeline)
        edges = {step for each in segments for step in (each.start, each.stop, *each.milestones)}
        args = {"name": "piecewise_constant", "step_rules": _step_rules(timeline, edges)}
        notes = {"step_rules": "each factor on the optimizer's rate, and the step at which it ends"}
        return Plan(Call(GET_SCHEDULER, args, notes), design.constants, lr=design.peak)
    raise Inexpressible(
        "diffusers' scheduler types have only constant rates in turn, or a linear warmup from 0 "
        "before a constant rate, a line, a polynomial, or cosines that end at 0 with the run."
    )


def _like_transformers(call: Call) -> Call | None:
    args = dict(call.args)
    args |= args.pop("scheduler_specific_kwargs", {})
    notes = {"num_training_steps": "diffusers counts the warmup in this"} if call.notes else {}
    if args["name"] == "polynomial":  # get_scheduler would end it at 1e-7
        del args["name"]
        notes["lr_end"] = "a rate, which get_scheduler does not take"
        return Call("diffusers.get_polynomial_decay_schedule_with_warmup", args, notes)
    return Call(GET_SCHEDULER, args, notes) if args["name"] in _SHARED_TYPES else None


def _step_rules(timeline: Timeline, edges: set[int]) -> str:
    def factor(step: int) -> str:
        return format_number(tidy(timeline.rate(step) / timeline.peak))

    inside = sorted(step for step in edges if 0 < step < timeline.total)
    rules = [f"{factor(step - 1)}:{step}" for step in inside if factor(step - 1) != factor(step)]
    return ",".join([*rules, factor(timeline.total - 1)])
