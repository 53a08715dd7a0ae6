"""What follows when a checkpoint is resumed by a script with a longer total."""

from dataclasses import dataclass, replace

import numpy as np

from lrviz.analysis.compare import TOLERANCE, compare
from lrviz.analysis.edits import set_own_run
from lrviz.analysis.porting import ported
from lrviz.analysis.resume.branching import with_branch
from lrviz.analysis.resume.lengths import with_total
from lrviz.analysis.resume.rehearsal import one_line, percent, rate_text, require_checkpoint
from lrviz.backends import Backend
from lrviz.engine.job import Request
from lrviz.model.call import Plan, Resume
from lrviz.model.curve import Curve
from lrviz.model.errors import InputError
from lrviz.model.limits import MAX_STEPS
from lrviz.model.run import Run
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import Workspace

_LEAST_JUMP = 1e-3  # of the peak
_PROBES = 1000


@dataclass(frozen=True)
class Extension:
    request: Request
    branch: Workspace | None  # with a schedule at its end that goes on without a jump
    reason: str  # why there is no branch
    step: int
    first_stepped: int  # the first update after the rebuilt scheduler has stepped
    why_unchanged: str  # the cause, should the old curve go on

    def summary(self, unbroken: Curve, curve: Curve) -> str:
        """What the longer total does, in a sentence or two."""
        raises = f"t raises at step {len(curve.lr):,}: {one_line(curve.error or '')}."
        if min(len(curve.lr), len(unbroken.lr) + 1) <= self.step:
            return f"I{raises}"
        said = self._jump(unbroken, curve) or self._without_a_jump(unbroken, curve)
        return f"{said} I{raises}" if curve.error else said

    def branch_starts_on(self, unbroken: Curve) -> bool:
        """Whether the branch's trunk is the traced curve: a native one's design is a claim."""
        if self.branch is None or len(unbroken.lr) < self.step:
            return False
        branch = self.branch.timeline(self.branch.schedules[-1].name)
        steps = np.linspace(0, min(self.step, len(unbroken.lr) - 1), _PROBES).astype(np.int64)
        gaps = unbroken.lr[steps] - [branch.rate(step) for step in steps.tolist()]
        return bool(np.abs(gaps).max() <= TOLERANCE * branch.peak)

    def _jump(self, unbroken: Curve, curve: Curve) -> str:
        old, new, peak = unbroken.lr, curve.lr, float(unbroken.lr.max()) or 1.0
        # torch makes the first update at the loaded rate, so its jump comes one step later.
        for step in (each for each in (self.step, self.first_stepped) if each < len(new)):
            expected = old[min(step, len(old) - 1)]
            # Past the old end there is nothing to compare with but the last slope.
            drift = 2 * (step - len(old) + 1) * np.ptp(old[-2:]) if step >= len(old) else 0
            move = abs(new[step] - new[step - 1])
            if min(abs(new[step] - expected) - drift, move) > _LEAST_JUMP * peak:
                return (
                    f"At step {step:,} the rate jumps from {rate_text(new[step - 1])} to "
                    f"{rate_text(new[step])}, by {percent(move / peak)} of the peak, "
                    "since the schedule is laid out afresh over the new total."
                )
        return ""

    def _without_a_jump(self, unbroken: Curve, curve: Curve) -> str:
        end, new = len(unbroken.lr), curve.lr
        last = f"{rate_text(new[-1])} at step {len(new) - 1:,}"
        if (apart := compare(unbroken, curve).first_step_apart) is not None:
            return f"No jump: the rate leaves the old curve at step {apart:,}, and comes to {last}."
        if len(new) < end + 2:
            return f"No jump: {self.why_unchanged}."
        after = f"comes to {last}"
        if (highest := new[end:].max()) > new[end - 1] + _LEAST_JUMP * unbroken.lr.max():
            after = f"climbs to {rate_text(highest)}"
        elif np.ptp(new[end:]) <= TOLERANCE * unbroken.lr.max():
            after = f"stays at {rate_text(new[-1])}"
        return (
            f"No jump: {self.why_unchanged}. The rate is {rate_text(new[end - 1])} at the old end, "
            f"step {end - 1:,}, and then {after}."
        )


def extended(workspace: Workspace, name: str, backend: Backend, step: int, total: int) -> Extension:
    """The checkpoint at `step`, resumed the right way by a script whose total is now `total`."""
    timeline = workspace.timeline(name)
    plan = backend.plan(ported(timeline, backend))
    require_checkpoint(step, timeline.total)
    if not timeline.total < total <= MAX_STEPS:
        raise InputError(
            f"The new total is {total:,} steps. Give more than the run's {timeline.total:,}, "
            f"up to {MAX_STEPS:,}."
        )
    script = backend.plan(ported(_longer(workspace, timeline, total), backend))
    resumed = replace(plan, resume=Resume(step, "right", timeline.total, script))
    branch, reason = None, ""
    try:
        branch = with_branch(workspace, name, step, total)
    except InputError as error:
        reason = str(error)
    epoch = plan.updates_per_step
    return Extension(
        request=Request.of_plan(resumed, backend, total),
        branch=branch,
        reason=reason,
        step=step,
        first_stepped=step if plan.lr is None else (step // epoch + 1) * epoch,
        why_unchanged=_why_unchanged(plan, script, backend),
    )


def _why_unchanged(plan: Plan, script: Plan, backend: Backend) -> str:
    if script.to_data() == plan.to_data():
        return "none of the scheduler's arguments follows the total, so the old curve goes on"
    if backend.name == "torch" and plan.call.short_name not in ("LambdaLR", "BranchLR"):
        return "the loaded state keeps the old schedule, whatever the new total"
    return "the old curve goes on"


def _longer(workspace: Workspace, timeline: Timeline, total: int) -> Timeline:
    if timeline.native:
        try:
            return with_total(timeline, total)
        except ValueError as error:
            raise InputError(f"The new total is {total:,} steps, but {error}") from None
    # Laid out again, so that lengths in percent follow the total.
    data = workspace.to_data()
    schedule = next(each for each in data["schedules"] if each["name"] == timeline.name)
    set_own_run(
        schedule,
        Run.from_data({"steps": total}).over(timeline.run),
        (timeline.trunk or workspace).run,
    )
    return Workspace.from_data(data).timeline(timeline.name)
