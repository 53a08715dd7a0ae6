"""A scheduler that was given a total that is off by the accumulation."""

from collections.abc import Iterator
from itertools import product

from lrviz.analysis.diagnosis.evidence import Cause, Evidence
from lrviz.analysis.ports.design import design_of
from lrviz.analysis.resume.lengths import with_total
from lrviz.model.timeline import Timeline

_USUAL_ACCUMULATIONS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 64, 128)


def wrong_total_causes(evidence: Evidence) -> Iterator[Cause]:
    """Each total, multiplied or divided by an accumulation, that may fit the log."""
    plan, given = evidence.plan, evidence.plan.run.batches_per_step
    if evidence.step_every != "update" or (given == 1 and evidence.is_scant):
        return
    seen = {evidence.request(evidence.plan_of(plan))}
    factors = (given,) if given > 1 else _USUAL_ACCUMULATIONS
    for factor, scales_warmup in product(factors, (False, True)):
        for total in dict.fromkeys(
            (plan.total * factor, plan.total // factor, -(-plan.total // factor))
        ):
            try:
                miscounted = with_total(plan, total, scales_warmup)
                # Only a factor that the run gives is worth a trace on suspicion.
                if not _may_fit(evidence, miscounted, if_unknown=given > 1):
                    continue
                request = evidence.request(evidence.plan_of(miscounted))
            except ValueError:
                continue  # no script could have built it
            if request not in seen:
                seen.add(request)
                cause = f"counted in batches, {factor} to an update"
                if total < plan.total:
                    cause = f"divided by an accumulation of {factor} once too often"
                text = (
                    f"The scheduler was given a total of {total:,} steps for a run of "
                    f"{plan.total:,} updates, as when it is {cause}."
                )
                yield Cause("accumulation", "Accumulation miscounted", text, request)


def _may_fit(evidence: Evidence, miscounted: Timeline, if_unknown: bool) -> bool:
    try:
        design = design_of(miscounted)[1] if miscounted.native else miscounted
    except ValueError:
        return if_unknown
    # What happens past the scheduler's end is up to the framework.
    rows = [row for row in evidence.probes if evidence.steps[row] < miscounted.total]
    scale = miscounted.scale_of(evidence.group)
    gaps = evidence.rates[rows] - [scale * design.rate(int(step)) for step in evidence.steps[rows]]
    if (abs(gaps) > 2 * evidence.allowed[rows]).any():
        return False
    return if_unknown or bool(evidence.steps[evidence.apart[0]] < miscounted.total)
