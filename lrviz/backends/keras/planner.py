"""Plans a timeline with Keras's own schedules, joined and completed by ours where needed."""

from dataclasses import replace

from lrviz.backends.pieces import Outline, Piece, Ramp, outline
from lrviz.model.call import Argument, Call, Plan
from lrviz.model.quantities import format_number
from lrviz.model.term import Term
from lrviz.model.timeline import Timeline

_KERAS = "keras.optimizers.schedules"
_OURS = "lrviz.schedulers.keras_schedules"

_EXACT_FLOAT32_STEPS = 2**24
# PolynomialDecay's float32 progress is off by up to 1.2e-7, which its slope multiplies.
_STEEPEST_POLYNOMIAL = 30


def plan(timeline: Timeline, scale: float) -> Plan:
    drawn = outline(timeline)
    floors = [piece.floor for piece in drawn.pieces if piece.floor]
    if floors and timeline.trunk is None:
        unfloored = replace(drawn, pieces=[replace(piece, floor=None) for piece in drawn.pieces])
        call = _at_least(_joined(unfloored), floors[0])
    else:
        call = _joined(drawn)
    if scale != 1:
        call = Call(f"{_OURS}.Scaled", {"schedule": call, "factor": scale})
    return Plan(call, drawn.constants)


def _joined(drawn: Outline) -> Call:
    pieces = _without_needless_ends(drawn)
    if all(piece.is_plain and piece.ramp.shape in ("constant", "steps") for piece in pieces):
        return _as_schedule(_piecewise(replace(drawn, pieces=pieces)))
    if len(pieces) == 2 and (call := _warmup_cosine(pieces[0], pieces[1], drawn.total)):
        return call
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
    return Call(f"{_OURS}.Phases", args, notes)


def _without_needless_ends(drawn: Outline) -> list[Piece]:
    pieces = [piece for piece in drawn.pieces if piece.start.value < drawn.total.value]
    if len(pieces) > 1 and pieces[-1].holds_the_end_of(pieces[-2]):
        # These hold by themselves. A decay to 0 would hold float32 dust instead of 0.
        ramp = pieces[-2].ramp
        if ramp.shape == "cosine" or (ramp.shape == "linear" and ramp.target.value):
            return pieces[:-1]
    return pieces


def _warmup_cosine(warmup: Piece, decay: Piece, total: Term) -> Call | None:
    rise, fall = warmup.ramp, decay.ramp
    if not (
        (rise.shape, fall.shape) == ("linear", "cosine")
        and warmup.is_plain
        and decay.is_plain
        and rise.segment.stop == decay.start.value == fall.origin.value
        and rise.target.value == fall.first.value > 0
        and total.value <= _EXACT_FLOAT32_STEPS
    ):
        return None
    args = _warmup_args(rise) | {"decay_steps": fall.length, "alpha": fall.target / fall.first}
    notes = {
        "initial_learning_rate": "where the warmup starts, not the peak",
        "decay_steps": "Keras counts the decay after the warmup",
        "alpha": _alpha_note(fall),
    }
    return Call(f"{_KERAS}.CosineDecay", args, notes)


def _unfinished_warmup(piece: Piece, total: Term) -> Call | None:
    """PolynomialDecay counts down from its end, and is coarse in a run that stays far below it."""
    rise = piece.ramp
    is_rising = rise.shape == "linear" and rise.target.value > rise.first.value
    if not (piece.is_plain and is_rising and rise.segment.stop > total.value):
        return None
    args = _warmup_args(rise) | {"decay_steps": 1, "alpha": 1.0}
    return Call(f"{_KERAS}.CosineDecay", args, {"alpha": "no decay: only the warmup is used"})


def _warmup_args(rise: Ramp) -> dict[str, Argument]:
    return {
        "initial_learning_rate": rise.first,
        "warmup_target": rise.target,
        "warmup_steps": rise.length,
    }


def _alpha_note(ramp: Ramp) -> str:
    if not ramp.target.value:
        return ""
    whole = "the peak" if ramp.first.code == "PEAK_LR" else "the initial rate"
    return f"a fraction of {whole}: it ends at {format_number(ramp.target.value, 6)}"


def _piece(piece: Piece, peak: Term) -> Call | Term:
    schedule = _ramp(piece.ramp)
    if piece.warmup:
        if piece.ramp.origin.value:
            args: dict[str, Argument] = {"schedules": [schedule], "starts": [piece.ramp.origin]}
            schedule = Call(f"{_OURS}.Phases", args)
        warmup = piece.warmup
        factor = _ramp(replace(warmup, first=warmup.first / peak, target=warmup.target / peak))
        schedule = Call(
            f"{_OURS}.Scaled",
            {"schedule": _as_schedule(schedule), "factor": factor},
            {"factor": "the warmup, as a factor that rises to 1"},
        )
    return _at_least(schedule, piece.floor) if piece.floor else schedule


def _at_least(schedule: Call | Term, floor: Term) -> Call:
    return Call(f"{_OURS}.AtLeast", {"schedule": _as_schedule(schedule), "min_lr": floor})


def _as_schedule(rate: Call | Term) -> Call:
    if isinstance(rate, Call):
        return rate
    args: dict[str, Argument] = {"initial_learning_rate": rate, "decay_steps": 1, "decay_rate": 1.0}
    notes = {"decay_rate": "no decay: Keras has no constant schedule"}
    return Call(f"{_KERAS}.ExponentialDecay", args, notes)


def _ramp(ramp: Ramp) -> Call | Term:
    segment = ramp.segment
    span: dict[str, Argument] = {"start": ramp.first, "end": ramp.target, "steps": ramp.length}
    args: dict[str, Argument] = {"initial_learning_rate": ramp.first, "decay_steps": ramp.length}
    match ramp.shape:
        case "constant":
            return ramp.target
        case "steps":
            return _constant_decay([(step - ramp.origin, rate) for step, rate in _levels(ramp)])
        case "cosine" if ramp.target.value > ramp.first.value or not ramp.first.value:
            return Call(f"{_OURS}.CosineRamp", span)
        case "cosine":
            args["alpha"] = ramp.target / ramp.first
            return Call(f"{_KERAS}.CosineDecay", args, {"alpha": _alpha_note(ramp)})
        case "exponential":
            args["decay_rate"] = ramp.target / ramp.first
            notes = {"decay_rate": "the factor over all of decay_steps"}
            return Call(f"{_KERAS}.ExponentialDecay", args, notes)
        case "one_minus_sqrt":
            return Call(f"{_OURS}.OneMinusSqrtDecay", span)
        case "inverse_sqrt":
            args = {"start": ramp.first, "timescale": ramp.timescale}
            return Call(f"{_OURS}.InverseSqrtDecay", args)
        case "restarts":
            args = {"start": ramp.first, "end": ramp.target, "period": ramp.period}
            args |= {"period_mult": segment.period_mult, "peak_mult": segment.peak_mult}
            notes = {"period": "in whole steps: CosineDecayRestarts can restart one late"}
            return Call(f"{_OURS}.CosineRestarts", args, notes)
    if segment.power * max(1, segment.length ** (1 - segment.power)) > _STEEPEST_POLYNOMIAL:
        return Call(f"{_OURS}.PowerDecay", span | {"power": segment.power})
    args |= {"end_learning_rate": ramp.target, "power": segment.power}
    notes = {"power": "a straight line"} if segment.power == 1 else {}
    return Call(f"{_KERAS}.PolynomialDecay", args, notes)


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
        f"{_KERAS}.PiecewiseConstantDecay",
        {"boundaries": [step - 1 for step, _ in levels[1:]], "values": [r for _, r in levels]},
        {"boundaries": "one lower: Keras keeps the old rate at the boundary itself"},
    )
