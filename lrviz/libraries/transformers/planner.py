"""Plans a timeline as one of transformers' own scheduler types, or says which part they lack."""

from dataclasses import replace

from lrviz.libraries.pieces import Outline, Ramp, outline
from lrviz.libraries.transformers.constructors import GET_SCHEDULER
from lrviz.model.call import Argument, Call, Plan
from lrviz.model.errors import Inexpressible, listed
from lrviz.model.term import Term
from lrviz.model.timeline import Timeline

_MOST_CYCLES_CHECKED = 10_000
_DECAY_TYPES = {"linear": "linear", "cosine": "cosine", "one_minus_sqrt": "1-sqrt"}


def _lacks(part: str) -> Inexpressible:
    return Inexpressible(f"transformers' scheduler types have no {part}.")


def plan(timeline: Timeline) -> Plan:
    """The type of `get_scheduler` that gives the design exactly."""
    if timeline.parent:
        raise _lacks("branch")
    drawn = outline(timeline)
    pieces = drawn.in_run
    if any(piece.floor for piece in pieces):
        raise _lacks("minimum rate (min_lr)")
    is_shifted = (p.start != p.ramp.origin and p.ramp.shape != "constant" for p in pieces)
    if any(piece.warmup for piece in pieces) or any(is_shifted):
        raise _lacks("warmup that overlaps or scales the decay")
    ramps = drawn.ramps
    warmup = ramps.pop(0) if timeline.warmup else None
    stable = False
    while ramps and ramps[0].shape == "constant" and ramps[0].target == drawn.peak:
        stable, ramps = True, ramps[1:]
    if len(ramps) > 1:
        shapes = listed((ramp.shape for ramp in ramps), "and")
        raise _lacks(f"sequence of {shapes if len(ramps) < 4 else len(ramps)} phases")
    call = _Types(drawn, warmup).call(ramps[0] if ramps else None, stable)
    return Plan(call, drawn.constants, lr=drawn.peak)


class _Types:
    def __init__(self, drawn: Outline, warmup: Ramp | None) -> None:
        self.peak, self.total, self.warmup = drawn.peak, drawn.total, warmup

    def call(self, decay: Ramp | None, has_stable_phase: bool) -> Call:
        warmup = self.warmup
        is_usual = warmup is None or (warmup.shape == "linear" and not warmup.first.value)
        if decay and decay.target.value > self.peak.value:
            raise _lacks("phase that rises above the peak")
        if is_usual and not has_stable_phase and decay and (call := self._one_decay(decay)):
            return call
        if is_usual and decay is None:
            return self._typed("constant_with_warmup" if warmup else "constant", self.total, {})
        if decay and decay.shape not in _DECAY_TYPES:
            where = "after a constant phase" if is_usual else "after this warmup"
            raise _lacks(f"{decay.shape} phase" + f" {where}" * (has_stable_phase or not is_usual))
        return self._warmup_stable_decay(decay)

    def _typed(self, name: str, steps: Term, options: dict[str, Argument], note: str = "") -> Call:
        args: dict[str, Argument] = {
            "name": name,
            "num_warmup_steps": self.warmup.length if self.warmup else 0,
            "num_training_steps": self.total if steps.value == self.total.value else steps,
        }
        notes = {"num_training_steps": "transformers counts the warmup in this"}
        if options:
            args["scheduler_specific_kwargs"], notes["scheduler_specific_kwargs"] = options, note
        return Call(GET_SCHEDULER, args, notes if self.warmup or note else {})

    def _one_decay(self, decay: Ramp) -> Call | None:
        segment, stop, end = decay.segment, decay.origin + decay.length, decay.target
        match decay.shape:
            case "linear" if not end.value:
                return self._typed("linear", stop, {})
            case "linear" | "polynomial" if end.value < self.peak.value:
                options = {"lr_end": end, "power": segment.power}
                return self._typed("polynomial", stop, options, "lr_end is a rate")
            # Past its end, this cosine climbs again.
            case "cosine" if stop.value >= self.total.value and end.value:
                options = {"min_lr_rate": end / self.peak}
                return self._typed("cosine_with_min_lr", stop, options, "a fraction of the peak")
            case "cosine" if stop.value >= self.total.value:
                return self._typed("cosine", stop, {})
            case "inverse_sqrt" if stop.value >= self.total.value:
                return self._typed("inverse_sqrt", self.total, {"timescale": decay.timescale})
            case "restarts":
                return self._restarts(decay)
        return None

    def _restarts(self, decay: Ramp) -> Call:
        segment = decay.segment
        if decay.target.value or (segment.period_mult, segment.peak_mult) != (1, 1):
            raise _lacks("restarts with a floor, or with cycles that change")
        cycles = -(-segment.length // segment.period)
        length = cycles * segment.period
        # transformers finds the cycle in floating point, and may land just short of a restart.
        is_exact = cycles <= _MOST_CYCLES_CHECKED and all(
            cycles * (n * segment.period / length) % 1 < 1e-9 for n in range(cycles)
        )
        if not is_exact or segment.stop < self.total.value:
            raise _lacks(f"restarts that fall on exactly every {segment.period:,} steps here")
        steps = decay.origin + decay.period * cycles
        return self._typed("cosine_with_restarts", steps, {"num_cycles": cycles})

    def _warmup_stable_decay(self, decay: Ramp | None) -> Call:
        warmup = self.warmup
        floor = decay.target if decay else warmup.first if warmup else self.peak
        if warmup and warmup.shape not in ("linear", "cosine"):
            raise _lacks(f"{warmup.shape} warmup")
        if warmup and (warmup.first.value != floor.value or floor.value > self.peak.value):
            raise _lacks(
                "warmup that starts anywhere but at 0, or with warmup_stable_decay at the floor"
                if warmup.first.value
                else "warmup from 0 with a floor that is held or follows a constant phase"
            )
        options: dict[str, Argument] = {"num_decay_steps": decay.length if decay else 0}
        if warmup and warmup.shape == "cosine":
            options["warmup_type"] = "cosine"
        if decay:
            options["decay_type"] = _DECAY_TYPES[decay.shape]
        if floor.value:
            options["min_lr_ratio"] = floor / self.peak
        stop = decay.origin + decay.length if decay else self.total
        return self._typed("warmup_stable_decay", stop, options)


def plan_nearest(timeline: Timeline) -> Plan:
    """Without what these types most often lack: a minimum rate, and an unusual warmup."""
    warmup = timeline.warmup and replace(
        timeline.warmup, shape="linear", first=0.0, target=timeline.peak
    )
    phases = list(timeline.phases)
    if warmup and phases and timeline.warmup_mode != "before" and phases[0].stop > warmup.stop:
        first = phases[0]
        phases[0] = replace(first, start=warmup.stop, length=first.stop - warmup.stop)
    is_simple = timeline.warmup_mode == "before" or not phases or phases[0].start > 0
    mode = "before" if is_simple else timeline.warmup_mode
    if warmup and len(phases) > 1 and phases[-1].shape in _DECAY_TYPES:
        warmup = replace(warmup, first=phases[-1].target)
    simpler = replace(timeline, min_lr=0.0, warmup=warmup, warmup_mode=mode, phases=tuple(phases))
    return plan(simpler)
