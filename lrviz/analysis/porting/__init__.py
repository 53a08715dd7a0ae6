"""Moves a native schedule to another backend, and proves the move by tracing both."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Any

from lrviz.analysis.compare import Comparison, compare
from lrviz.analysis.porting.design import design_of
from lrviz.analysis.porting.direct import direct_port
from lrviz.backends import BACKENDS, Backend, backend_named, home_of
from lrviz.engine.job import Request
from lrviz.engine.tracing import Progress, trace_all
from lrviz.model.call import Call, Function
from lrviz.model.catalog import BY_TARGET
from lrviz.model.curve import Curve
from lrviz.model.errors import Inexpressible, InputError, quote
from lrviz.model.fields import Data
from lrviz.model.native import Native, scheduler_steps
from lrviz.model.quantities import tidy
from lrviz.model.term import Term
from lrviz.model.timeline import Timeline

# Arguments that play one part under different names, and that people copy across unchanged.
_PARTS = (
    ("T_max", "decay_steps", "num_training_steps"),
    ("eta_min", "alpha", "end_value", "min_lr_rate"),
    ("milestones", "boundaries"),
    ("gamma", "decay_rate"),
    ("patience",),
    ("cooldown",),
)
_CONTAINERS = ("SequentialLR", "ChainedScheduler", "join_schedules")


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


def stored(original: Timeline, port: Timeline) -> Data:
    """The keys that keep a port in a workspace: its own call if it is listed, else a design."""
    native = port.native
    assert native
    nodes = list(native.call.walk())
    is_planned = any(isinstance(node, Function) and not node.is_users for node in nodes)
    if not is_planned and all(call.name in BY_TARGET for call in native.call.calls()):
        keys = {"lr": native.lr, "step_every": native.step_every, "metric": native.metric}
        return {**{key: value for key, value in keys.items() if value}, **call_data(native.call)}
    if native.step_every != "update" or native.call.short_name.lower() == "interpolated":
        raise Inexpressible(
            "This port needs a class that a workspace cannot name, so it cannot be added. "
            "Choose that backend to draw it, or that format to export it."
        )
    return design_of(original)[0]


def call_data(node: Any) -> Any:
    """A Call tree of listed constructors, as a workspace file spells it."""
    if isinstance(node, Call):
        return {"call": BY_TARGET[node.name].name, "args": call_data(dict(node.args))}
    if isinstance(node, Function):
        return {"function": node.definition or node.expression}
    if isinstance(node, dict):
        return {call_data(key): call_data(value) for key, value in node.items()}
    if isinstance(node, list):
        return [call_data(item) for item in node]
    value = node.value if isinstance(node, Term) else node
    return tidy(value) if isinstance(node, Term) and isinstance(value, float) else value


def copied_unchanged(original: Timeline, port: Timeline) -> Timeline | None:
    """The port with the original's numbers in it untranslated. None if that changes nothing."""
    if not original.native or not port.native or port is original:
        return None
    source, target = (_main_call(each.call) for each in (original.native, port.native))
    given = {**source.args, **source.args.get("scheduler_specific_kwargs", {})}

    def copy(args: Any) -> Data:
        copied = {
            key: copy(v) if key == "scheduler_specific_kwargs" else v for key, v in args.items()
        }
        for names in _PARTS:
            old = [given[name] for name in names if name in given]
            for key in set(names) & set(args) if old else ():
                if not isinstance(old[0], list) or len(old[0]) == len(args[key]):
                    copied[key] = old[0]
        return copied

    def swap(node: Any) -> Any:
        if isinstance(node, Call):
            args = copy(node.args) if node is target else {k: swap(v) for k, v in node.args.items()}
            return Call(node.name, args)
        return [swap(item) for item in node] if isinstance(node, list) else node

    # A Keras or optax schedule counts updates unless it is told otherwise.
    step_every = port.native.step_every if port.native.lr else "update"
    copy_of_port = replace(
        port, native=replace(port.native, call=swap(port.native.call), step_every=step_every)
    )
    backend = BACKENDS[port.native.backend]
    return None if Request.of(copy_of_port, backend) == Request.of(port, backend) else copy_of_port


def _main_call(call: Call) -> Call:
    """The last that has one of the copied arguments, leaving out those that only join others."""
    names = {name for part in _PARTS for name in part}
    calls = [c for c in call.calls() if c.short_name not in _CONTAINERS and names & set(c.args)]
    return calls[-1] if calls else call
