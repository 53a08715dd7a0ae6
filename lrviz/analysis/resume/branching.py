"""A branch that takes a run on to a longer total from where it stands."""

from lrviz.analysis.edits import added, schedule_data
from lrviz.analysis.porting.design import design_of
from lrviz.analysis.resume.rehearsal import rate_text
from lrviz.model.errors import Inexpressible
from lrviz.model.fields import Data
from lrviz.model.quantities import tidy
from lrviz.model.schedule import SHAPE_KEYS
from lrviz.model.timeline import Segment, Timeline
from lrviz.model.workspace import Workspace

_SPENT = 1e-4  # of the peak


def with_branch(workspace: Workspace, name: str, step: int, total: int) -> Workspace:
    """With the branch at the end, after a design of its trunk if that is native."""
    trunk = workspace.timeline(name)
    if trunk.native:
        workspace = added(workspace, _designed(workspace, trunk))
        trunk = workspace.timeline(workspace.schedules[-1].name)
    if trunk.rate(step) < _SPENT * trunk.peak:
        raise Inexpressible(
            f"At step {step:,} the rate is down to {rate_text(trunk.rate(step))}, and a run that "
            "goes on from there learns nothing. Take an earlier checkpoint."
        )
    branch: Data = {
        "name": f"{name}, to {total:,}",
        "from": {"schedule": trunk.name, "at": step},
        "run": {"steps": total},
        "phases": _phases_left(trunk, step),
    }
    return added(workspace, branch | ({"min_lr": trunk.min_lr} if trunk.min_lr else {}))


def _designed(workspace: Workspace, native: Timeline) -> Data:
    assert native.native
    if native.native.step_every != "update":
        unit = native.native.step_every
        raise Inexpressible(f"A branch moves on every update, and this scheduler on every {unit}.")
    try:
        design = design_of(native)[0]
    except Inexpressible as reason:
        raise Inexpressible(
            f"A branch needs a designed trunk, and this has none. {reason}"
        ) from None
    own = schedule_data(workspace, native.name)
    kept: Data = {key: own[key] for key in ("run", "optimizer") if key in own}
    return {"name": f"{native.name}, designed", **design, **kept}


def _phases_left(trunk: Timeline, step: int) -> list[Data]:
    while trunk.trunk and step < trunk.branch_step:
        trunk = trunk.trunk
    phases: list[Data] = []
    if trunk.warmup and step < trunk.warmup.stop:
        stop = trunk.warmup.stop
        phases.append({"shape": "linear", "length": stop - step, "to": tidy(trunk.rate(stop))})
        step = stop
    left = [phase for phase in trunk.phases if phase.stop > step]
    # The added steps go to the phase that took the rest of the run, or else to the last.
    stretched = next((phase for phase in left if phase.takes_the_rest), left[-1] if left else None)
    for phase in left:
        length = {} if phase is stretched else {"length": phase.stop - max(step, phase.start)}
        phases.append(_rest_of(phase, step) | length)
    return phases


def _rest_of(phase: Segment, step: int) -> Data:
    elapsed = max(0, step - phase.start)
    if phase.shape == "restarts" and elapsed:
        raise Inexpressible(
            "A branch would restart from this rate, not from the peak. "
            "Give the period in steps, and a longer total moves no cycle."
        )
    keys: Data = {
        "to": tidy(phase.target),
        "power": phase.power,
        "timescale": phase.timescale + elapsed,
        "milestones": [milestone for milestone in phase.milestones if milestone > step],
        "factor": phase.factor,
        "period": phase.period,
        "period_mult": phase.period_mult,
        "peak_mult": phase.peak_mult,
    }
    if phase.shape == "steps" and not keys["milestones"]:
        return {"shape": "constant"}
    return {"shape": phase.shape} | {key: keys[key] for key in SHAPE_KEYS[phase.shape]}
