"""Plans a timeline with optax's own schedules, completed by ours where needed."""

from collections import Counter

from lrviz.libraries import functional
from lrviz.libraries.pieces import Outline, Piece, Ramp
from lrviz.model.call import Call, Plan
from lrviz.model.catalog import OURS
from lrviz.model.term import Term
from lrviz.model.timeline import Timeline


def helper(name: str) -> str:
    """The Call name of one of our functions."""
    return f"{OURS}.optax.schedulers.{name}"


def plan(timeline: Timeline) -> Plan:
    """optax can give every design."""
    return functional.plan(timeline, _joined, helper)


def _joined(drawn: Outline) -> Call:
    pieces = functional.without_needless_ends(drawn)
    if functional.is_warmup_then_cosine(pieces):
        rise, fall = (piece.ramp for piece in pieces)
        stop = fall.origin + fall.length
        args = {
            "init_value": rise.first,
            "peak_value": rise.target,
            "warmup_steps": rise.length,
            "decay_steps": drawn.total if stop.value == drawn.total.value else stop,
            "end_value": fall.target,
        }
        notes = {"decay_steps": "optax counts the warmup in this", "end_value": "a rate"}
        return Call("optax.warmup_cosine_decay_schedule", args, notes)
    schedules = [_piece(piece, drawn.peak) for piece in pieces]
    if len(pieces) == 1:
        return schedules[0]
    boundaries = [piece.start for piece in pieces[1:]]
    return Call("optax.join_schedules", {"schedules": schedules, "boundaries": boundaries})


def _piece(piece: Piece, peak: Term) -> Call:
    schedule = _from(piece.start, piece.ramp)
    if piece.warmup:
        factor = _from(piece.start, functional.as_factor(piece.warmup, peak))
        schedule = functional.warmed_up(schedule, factor, helper)
    return functional.at_least(schedule, piece.floor, helper)


def _from(start: Term, ramp: Ramp) -> Call:
    """The ramp, counting from the run's step `start`."""
    if ramp.shape == "constant":
        return Call("optax.constant_schedule", {"value": ramp.target})
    if ramp.shape == "steps":
        return _drops(start, ramp)
    schedule = functional.helper_for(ramp, helper) or _own(ramp)
    if start.value == ramp.origin.value:
        return schedule
    notes = {"by": "the steps that have passed when it takes over"}
    return Call(helper("shifted"), {"schedule": schedule, "by": start - ramp.origin}, notes)


def _drops(start: Term, ramp: Ramp) -> Call:
    factor, counts = Term.of(ramp.segment.factor), Counter(step.value for step in ramp.milestones)
    later = {step.value: step for step in ramp.milestones if step.value > start.value}
    passed = sum(count for step, count in counts.items() if step not in later)
    scales = {step - start: factor ** counts[value] for value, step in later.items()}
    return Call(
        "optax.piecewise_constant_schedule",
        {"init_value": ramp.first * factor**passed, "boundaries_and_scales": scales},
        {"boundaries_and_scales": "factors, not rates"},
    )


def _own(ramp: Ramp) -> Call:
    first, steps = {"init_value": ramp.first}, {"transition_steps": ramp.length}
    if ramp.shape == "cosine":
        args = first | {"decay_steps": ramp.length, "alpha": ramp.target / ramp.first}
        return Call("optax.cosine_decay_schedule", args, {"alpha": functional.alpha_note(ramp)})
    if ramp.shape == "exponential":
        notes = {"decay_rate": "the factor over all of transition_steps"}
        args = first | steps | {"decay_rate": ramp.target / ramp.first}
        return Call("optax.exponential_decay", args, notes)
    args = first | {"end_value": ramp.target} | steps
    if ramp.shape == "linear":
        return Call("optax.linear_schedule", args)
    return Call("optax.polynomial_schedule", args | {"power": Term.of(ramp.segment.power)})
