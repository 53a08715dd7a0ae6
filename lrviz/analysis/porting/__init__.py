"""Moves a native schedule to another backend, and proves the move by tracing both."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from lrviz.analysis.compare import Comparison, compare
from lrviz.analysis.porting.design import design_of
from lrviz.analysis.porting.direct import direct_port
from lrviz.backends import BACKENDS, Backend, backend_named, home_of
from lrviz.engine.job import Request
from lrviz.engine.tracing import Progress, trace_all
from lrviz.model.curve import Curve
from lrviz.model.errors import Inexpressible, InputError, quote
from lrviz.model.native import Native, scheduler_steps
from lrviz.model.timeline import Timeline


def as_native(designed: Timeline, backend: Backend, like: Timeline) -> Timeline:
    """`like`, with the backend's plan for `designed` as its scheduler."""
    plan = backend.plan_design(designed)
    step_every = like.native.step_every if like.native else "update"
    lr = plan.lr.value if plan.lr else None
    return replace(
        like, native=Native(backend.name, plan.call, lr, step_every, constants=plan.constants)
    )


def ported(timeline: Timeline, backend: Backend) -> Timeline:
    """What `backend` can plan in its place. For a native schedule, that is still to be proved."""
    native = timeline.native
    if native is None or native.backend == backend.name:
        return timeline
    home_of(timeline).require()
    try:
        port = (
            direct_port(native, backend, scheduler_steps(timeline.run, native.step_every))
            or as_native(design_of(timeline)[1], backend, timeline).native
        )
        assert port
        return replace(timeline, native=replace(port, is_without_momentum=native.moves_momentum))
    except Inexpressible as reason:
        message = f"{quote(timeline.name)} has no equivalent in {backend.label}. {reason}"
        raise Inexpressible(message) from None
    except (ArithmeticError, TypeError):
        raise Inexpressible(f"The arguments of {quote(timeline.name)} cannot be ported.") from None


@dataclass(frozen=True)
class Proof:
    """The worst of the comparisons of two schedules, over their parameter groups."""

    comparison: Comparison
    group: str | None

    def verdict(self, first: str, second: str) -> str:
        lead = f"In the group {quote(self.group)}, " if self.group else ""
        return lead + self.comparison.verdict(first, second)


def prove(
    original: Timeline, other: Timeline, backend: Backend, progress: Progress | None = None
) -> Proof:
    groups = original.group_names
    requests = [Request.of(original, home_of(original), group) for group in groups]
    curves = trace_all(requests + [Request.of(other, backend, group) for group in groups], progress)
    built(curves[0], original)
    proofs = [
        Proof(
            compare(curves[n], curves[len(groups) + n], original.peak * original.scale_of(group)),
            group,
        )
        for n, group in enumerate(groups)
    ]
    return min(proofs, key=lambda proof: proof.comparison.agree)


def proven_port(timeline: Timeline, backend: Backend, progress: Progress | None = None) -> Timeline:
    """Like `ported`, but refuses a port that does not give the same curve."""
    port = ported(timeline, backend)
    if (
        port is not timeline
        and not (proof := prove(timeline, port, backend, progress)).comparison.agree
    ):
        verdict = proof.verdict(home_of(timeline).label, backend.label)
        raise Inexpressible(
            f"{quote(timeline.name)} has no exact equivalent in {backend.label}. {verdict}."
        )
    return port


def trace_on(
    timeline: Timeline, backend: str | None, group: str | None, progress: Progress | None = None
) -> Curve:
    """The curve on the named backend, or on the schedule's own."""
    chosen = home_of(timeline) if backend is None else backend_named(backend)
    timeline.scale_of(group)  # an unknown group is refused before any waiting
    if timeline.log and backend is None:
        return timeline.log.curve
    [curve] = trace_all(
        [Request.of(proven_port(timeline, chosen, progress), chosen, group)], progress
    )
    return built(curve, timeline)


def built(curve: Curve, timeline: Timeline) -> Curve:
    """Arguments that the constructor itself rejects are bad input, not a short curve."""
    if curve.error and not len(curve.lr):
        raise InputError(f"{quote(timeline.name)} was refused by its framework. {curve.error}")
    return curve


def require_buildable(timeline: Timeline, progress: Progress | None) -> None:
    """Asks a native schedule's framework for one step, to learn whether it takes the arguments."""
    if timeline.native:
        request = replace(Request.of(timeline, home_of(timeline)), steps=1)
        built(trace_all([request], progress)[0], timeline)


def ports_of(
    timeline: Timeline, among: Container[str] = BACKENDS
) -> Iterator[tuple[Backend, Timeline | InputError]]:
    """Its own backend first, then each other one with its version, or why there is none."""
    home = home_of(timeline)
    for backend in (home, *(each for each in BACKENDS.values() if each is not home)):
        if backend.name not in among:
            continue
        try:
            backend.require()
            port = ported(timeline, backend)
            backend.plan(port)
        except InputError as reason:
            yield backend, reason
        else:
            yield backend, port
