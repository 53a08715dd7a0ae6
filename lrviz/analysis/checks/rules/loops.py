"""Mistakes in a training loop, from what was observed while its program ran."""

from collections.abc import Iterator

from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.subject import rate
from lrviz.model.program import Built, Observed, Program
from lrviz.model.quantities import plural

CODES = (
    "never-stepped",
    "stepped-twice",
    "rebuilt",
    "not-attached",
    "compounds",
    "groups-flattened",
)
_UNATTACHED = {
    "scheduler": "drives an optimizer that makes no update, so it has no effect. "
    "Build it on the optimizer that the loop steps.",
    "schedule": "is never given to the optimizer that trains, so it has no effect. "
    "Pass it as learning_rate.",
    "callback": "is never handed to fit, so it has no effect. Pass it in callbacks.",
}


def mistakes_in(program: Program, observed: Observed, name: str) -> Iterator[Finding]:
    """The warnings and notes on the schedule `name`. The fix for each is in the user's file."""
    for built in observed.built:
        place = program.place(built.line)
        subject = f"{built.name} on {place}" if place else built.name
        for code, message in _of_scheduler(built, program):
            yield Finding(code, "warning", f"{subject} {message}", name)
        is_early = built.role == "scheduler" and built.steps <= observed.updates + 1
        if is_early and not built.takes_position and (early := program.place(built.stepped_first)):
            message = (
                f"On {early}, {built.name} is stepped before the first update, so its first rate "
                "is skipped and each change comes one step early."
            )
            yield Finding("stepped-first", "note", message, name, step=0)


def _of_scheduler(built: Built, program: Program) -> Iterator[tuple[str, str]]:
    if built.is_member or built.is_replaced:
        return
    if not built.is_attached:
        yield "not-attached", _UNATTACHED[built.role]
        return
    if built.role == "scheduler" and not (built.is_stepped_in_training or built.is_read):
        where = "stepped only outside the training loop" if built.steps else "never stepped"
        advice = "Call its step() in the loop, after optimizer.step()."
        yield "never-stepped", f"is {where}, so it never moves the rate. {advice}"
    places = [program.place(line) for line in built.stepped_twice or ()]
    if all(places) and len(set(places)) == 2:
        yield (
            "stepped-twice",
            f"is stepped on {places[0]} and again on {places[1]}, with no update between them, "
            "so it runs ahead of the training. Keep one of the two.",
        )
    steps = built.most_steps
    is_cut_off = built.length >= 2 * max(steps, 1) or (steps <= 1 and built.starts_over)
    if built.rebuilds and built.role == "scheduler" and is_cut_off:
        yield (
            "rebuilt",
            f"is built {built.rebuilds + 1:,} times, and starts anew after "
            f"{plural(steps, 'step')} each time. Build it once, before the loop.",
        )
    if built.compounding and (factor := built.compounding[0]) > 100 * built.compounding[1]:
        yield (
            "compounds",
            "is handed the current rate, not the first, so its factors pile up: the run ends at "
            f"{rate(built.compounding[1])} of its first rate, not at {rate(factor)}. "
            "Multiply the first rate instead.",
        )
    if built.flattened:
        low, high = map(rate, built.flattened)
        yield (
            "groups-flattened",
            f"has one max_lr, which replaces the groups' own rates, from {low} to {high}, so they "
            "all train alike. Give max_lr a list with a rate for each group.",
        )
