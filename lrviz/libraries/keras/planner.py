"""Plans a timeline with Keras's own schedules, joined and completed by ours where needed."""

from dataclasses import replace

from lrviz.libraries import functional
from lrviz.libraries.keras.constructors import KERAS
from lrviz.libraries.pieces import Outline, Piece, Ramp
from lrviz.model.call import Argument, Call, Plan
from lrviz.model.catalog import OURS
from lrviz.model.term import Term
from lrviz.model.timeline import Timeline


def helper(name: str) -> str:
    """The Call name of one of our classes, from its name in snake case."""
    return f"{OURS}.keras.schedulers.{name.title().replace('_', '')}"


def plan(timeline: Timeline) -> Plan:
    """Keras can give every design."""
    return functional.plan(timeline, _joined, helper)


def _joined(drawn: Outline) -> Call:
    pieces = functional.without_needless_ends(drawn)
    if all(piece.is_plain and piece.ramp.shape in ("constant", "steps") for piece in pieces):
        return _as_schedule(_piecewise(replace(drawn, pieces=pieces)))
    is_short = drawn.total.value <= functional.EXACT_FLOAT32_STEPS
    if is_short and functional.is_warmup_then_cosine(pieces):
        return _warmup_cosine(pieces[0].ramp, pieces[1].ramp)
    if len(pieces) == 1 and (call := _unfinished_warmup(pieces[0], drawn.total)):
        return call
    schedules = [_piece(piece, drawn.peak) for piece in pieces]
    if len(pieces) == 1:
        return _as_schedule(schedules[0])
    starts = [piece.start for piece in pieces]
    origins = [piece.warmup.origin if piece.warmup else piece.ramp.origin for piece in pieces]
    args: dict[str, Argument] = {"schedules": schedules, "starts": starts}
    if [term.value for term in origins] != [term.value for term in starts]:
        args["origins"] = origins
    notes = {"origins": "a phase that overlaps the warmup counts from before it shows"}
    return Call(helper("phases"), args, notes)


def _warmup_cosine(rise: Ramp, fall: Ramp) -> Call:
    args = _cosine_args(rise, fall.length, fall.target / fall.first)
    notes = {
        "initial_learning_rate": "where the warmup starts, not the peak",
        "decay_steps": "Keras counts the decay after the warmup",
        "alpha": functional.alpha_note(fall),
    }
    return Call(f"{KERAS}.CosineDecay", args, notes)


def _unfinished_warmup(piece: Piece, total: Term) -> Call | None:
    """PolynomialDecay counts down from its end, and is coarse in a run that stays far below it."""
    rise = piece.ramp
    is_rising = rise.shape == "linear" and rise.target.value > rise.first.value
    if not (piece.is_plain and is_rising and rise.segment.stop > total.value):
        return None
    args = _cosine_args(rise, 1, 1.0)
    return Call(f"{KERAS}.CosineDecay", args, {"alpha": "no decay: only the warmup is used"})


def _cosine_args(rise: Ramp, decay_steps: Term | int, alpha: Term | float) -> dict[str, Argument]:
    ends = {"initial_learning_rate": rise.first, "warmup_target": rise.target}
    return {**ends, "warmup_steps": rise.length, "decay_steps": decay_steps, "alpha": alpha}


def _piece(piece: Piece, peak: Term) -> Call | Term:
    schedule = _ramp(piece.ramp)
    if piece.warmup:
        if piece.ramp.origin.value:
            args = {"schedules": [schedule], "starts": [piece.ramp.origin]}
            schedule = Call(helper("phases"), args)
        factor = _ramp(functional.as_factor(piece.warmup, peak))
        schedule = functional.warmed_up(_as_schedule(schedule), factor, helper)
    if piece.floor:
        return functional.at_least(_as_schedule(schedule), piece.floor, helper)
    return schedule


def _as_schedule(rate: Call | Term) -> Call:
    if isinstance(rate, Call):
        return rate
    args = {"initial_learning_rate": rate, "decay_steps": 1, "decay_rate": 1.0}
    notes = {"decay_rate": "no decay: Keras has no constant schedule"}
    return Call(f"{KERAS}.ExponentialDecay", args, notes)


def _ramp(ramp: Ramp) -> Call | Term:
    if ours := functional.helper_for(ramp, helper):
        return ours
    args: dict[str, Argument] = {"initial_learning_rate": ramp.first, "decay_steps": ramp.length}
    match ramp.shape:
        case "constant":
            return ramp.target
        case "steps":
            return _constant_decay([(step - ramp.origin, rate) for step, rate in _levels(ramp)])
        case "cosine":
            args["alpha"] = ramp.target / ramp.first
            return Call(f"{KERAS}.CosineDecay", args, {"alpha": functional.alpha_note(ramp)})
        case "exponential":
            args["decay_rate"] = ramp.target / ramp.first
            notes = {"decay_rate": "the factor over all of decay_steps"}
            return Call(f"{KERAS}.ExponentialDecay", args, notes)
    args |= {"end_learning_rate": ramp.target, "power": ramp.segment.power}
    notes = {"power": "a straight line"} if ramp.shape == "linear" else {}
    return Call(f"{KERAS}.PolynomialDecay", args, notes)


def _levels(ramp: Ramp) -> list[tuple[Term, Term]]:
    """Each rate of a constant or stepped ramp, with the run's step at which it sets in."""
    if ramp.shape == "constant":
        return [(ramp.origin, ramp.target)]
    factor = Term.of(ramp.segment.factor)
    steps = (ramp.origin, *ramp.milestones)
    return [(step, ramp.first * factor**drops) for drops, step in enumerate(steps)]


def _piecewise(drawn: Outline) -> Call | Term:
    levels = []
    for index, piece in enumerate(drawn.pieces):
        stop = drawn.stop_of(index) or drawn.total
        own = [(step, rate) for step, rate in _levels(piece.ramp) if step.value < stop.value]
        passed = [rate for step, rate in own if step.value <= piece.start.value]
        levels += [(piece.start, passed[-1]), *own[len(passed) :]]
    return _constant_decay(levels)


def _constant_decay(levels: list[tuple[Term, Term]]) -> Call | Term:
    if len(levels) == 1:
        return levels[0][1]
    return Call(
        f"{KERAS}.PiecewiseConstantDecay",
        {"boundaries": [step - 1 for step, _ in levels[1:]], "values": [r for _, r in levels]},
        {"boundaries": "one lower: Keras keeps the old rate at the boundary itself"},
    )
