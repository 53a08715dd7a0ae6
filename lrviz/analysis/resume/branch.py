"""A branch that takes a run on to a longer total from where it stands."""

import math

from lrviz.analysis.edits import added, schedule_data
from lrviz.analysis.ports.design import design_of
from lrviz.model.fields import Data
from lrviz.model.quantities import tidy
from lrviz.model.schedule import SHAPE_KEYS
from lrviz.model.timeline import Segment, Timeline
from lrviz.model.workspace import Workspace

_REWARMING = 0.05  # of the added steps


def with_branch(
    workspace: Workspace, name: str, step: int, total: int, rewarms: bool = False
) -> Workspace:
    """The workspace with a branch from `step` to `total`, after a design of a native `name`."""
    parent = workspace.timeline(name)
    if parent.native:
        workspace = added(workspace, _designed(workspace, parent))
        parent = workspace.timeline(workspace.schedules[-1].name)
    step = step if rewarms else _next_restart(parent, step) or step
    branch: Data = {
        "name": f"{name}, to {total:,}",
        "from": {"schedule": parent.name, "at": step},
        "run": {"steps": total},
        "phases": _rewarming(parent, step, total) if rewarms else _phases_left(parent, step),
    }
    return added(workspace, branch | ({"min_lr": parent.min_lr} if parent.min_lr else {}))


def _next_restart(parent: Timeline, step: int) -> int | None:
    """A branch from inside a cycle would restart from that rate. It can load an earlier count."""
    while parent.parent and step < parent.branch_step:
        parent = parent.parent
    for phase in parent.phases:
        if phase.shape == "restarts" and phase.start < step < phase.stop:
            cycle, progress = phase.cycle_at(step)
            left = (1 - progress) * phase.period * phase.period_mult**cycle
            restart = step + round(left) * bool(progress)
            return restart if restart < min(phase.stop, parent.total) else None
    return None


def _designed(workspace: Workspace, native: Timeline) -> Data:
    design = design_of(native)[0]
    own = schedule_data(workspace, native.name)
    kept: Data = {key: own[key] for key in ("run", "optimizer") if key in own}
    return {"name": f"{native.name}, designed", **design, **kept}


def _rewarming(parent: Timeline, step: int, total: int) -> list[Data]:
    """Up to where a linear decay over the longer run would be, and down again."""
    top = float(f"{parent.peak * (1 - step / total):.2g}")
    is_cosine = any(phase.shape == "cosine" for phase in parent.phases[-1:])
    return [
        {"shape": "linear", "length": math.ceil(_REWARMING * (total - step)), "to": top},
        {"shape": "cosine" if is_cosine else "linear"},
    ]


def _phases_left(parent: Timeline, step: int) -> list[Data]:
    while parent.parent and step < parent.branch_step:
        parent = parent.parent
    phases: list[Data] = []
    if parent.warmup and step < parent.warmup.stop:
        stop = parent.warmup.stop
        phases.append({"shape": "linear", "length": stop - step, "to": tidy(parent.rate(stop))})
        step = stop
    left = [phase for phase in parent.phases if phase.stop > step]
    # The added steps go to the phase that took the rest of the run, or else to the last.
    stretched = next((phase for phase in left if phase.takes_the_rest), left[-1] if left else None)
    for phase in left:
        length = {} if phase is stretched else {"length": phase.stop - max(step, phase.start)}
        phases.append(_rest_of(phase, step) | length)
    return phases


def _rest_of(phase: Segment, step: int) -> Data:
    elapsed = max(0, step - phase.start)
    cycle, progress = phase.cycle_at(step) if phase.shape == "restarts" and elapsed else (0, 0.0)
    if progress:  # the last cycle
        return {"shape": "cosine", "to": tidy(phase.target)}
    keys: Data = {
        "to": tidy(phase.target),
        "power": phase.power,
        "timescale": phase.timescale + elapsed,
        "milestones": [milestone for milestone in phase.milestones if milestone > step],
        "factor": phase.factor,
        "period": phase.period * phase.period_mult**cycle,
        "period_mult": phase.period_mult,
        "peak_mult": phase.peak_mult,
    }
    if phase.shape == "steps" and not keys["milestones"]:
        return {"shape": "constant"}
    return {"shape": phase.shape} | {key: keys[key] for key in SHAPE_KEYS[phase.shape]}
