"""torch schedulers that undo one another's work."""

from dataclasses import replace

import numpy as np

from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.fixes.resize import settled
from lrviz.analysis.checks.layout import Layout, Member
from lrviz.analysis.checks.subject import Fix, Subject, fix_by, rate
from lrviz.analysis.ports import readers  # noqa: F401  (registers them)
from lrviz.analysis.ports.spans import READERS
from lrviz.model.catalog import TORCH
from lrviz.model.errors import Inexpressible, listed
from lrviz.model.fields import Data

# They work out each rate from the optimizer's first, where the others multiply the last one.
_SET_THE_RATE = ("CosineAnnealingWarmRestarts", "LambdaLR", "OneCycleLR", "CyclicLR")
_LEAST_FORGOTTEN = 0.01  # of the rate


def _call(name: str, **args: object) -> Data:
    return {"call": f"{TORCH}.{name}", "args": args}


def _plain(member: Member) -> Data:
    return {key: member.node[key] for key in ("call", "args")}


def _sets_the_rate(layout: Layout, member: Member) -> bool:
    inner = layout.children(member)
    return member.name in _SET_THE_RATE or any(_sets_the_rate(layout, each) for each in inner)


def _replacing(layout: Layout, member: Member, node: Data, label: str) -> Fix:
    fix = fix_by(layout, member.replaced_by(node), label)
    return replace(fix, layout=settled(fix.layout, only_shorten=True))


def chain_conflict(subject: Subject) -> Finding | None:
    layout = subject.layout
    for chain in (each for each in layout.members if each.name == "ChainedScheduler"):
        members = layout.children(chain)
        setters = [each for each in members if _sets_the_rate(layout, each)]
        if setters and len(members) > 1:
            lost = listed([each.name for each in members if each is not setters[-1]], "and")
            message = (
                f"In this chain {setters[-1].name} sets the rate afresh at every step, which "
                f"overwrites the work of {lost}. Only schedulers that multiply the last rate chain."
            )
            fix = _unchained(subject, chain, setters[-1])
            return subject.warning("chain-conflict", message, subject.update_at(chain.start), fix)
    return None


def _unchained(subject: Subject, chain: Member, setter: Member) -> Fix:
    layout = subject.layout
    members = layout.children(chain)
    ramp = next((m for m in members if m.shape.kind == "ramp" or m.name == "ConstantLR"), None)
    length = ramp.args.total_iters if ramp and hasattr(ramp.args, "total_iters") else 0
    rates = subject.rates_of(chain)
    if ramp is None and setter.name == "LambdaLR" and len(rates):
        ramp, length = setter, int(np.argmax(rates == rates.max()))  # a function that warms up
    rest = [each for each in members if each is not ramp]
    if setter in rest or any(_sets_the_rate(layout, each) for each in rest):
        rest = [next(each for each in reversed(rest) if _sets_the_rate(layout, each))]
    has_own_start = rest[0].name in ("OneCycleLR", "CyclicLR")
    if ramp is None or has_own_start or not 0 < length < chain.stop - chain.start:
        return _replacing(layout, chain, _plain(setter), f"Keep only {setter.name}")
    nodes = [_plain(each) for each in rest]
    after = nodes[0] if len(nodes) == 1 else _call("ChainedScheduler", schedulers=nodes)
    node = _call("SequentialLR", schedulers=[_plain(ramp), after], milestones=[length])
    return _replacing(layout, chain, node, "Run them in turn with SequentialLR")


def decay_forgotten(subject: Subject) -> Finding | None:
    layout = subject.layout
    for wrapper in (each for each in layout.members if each.call == "modelscope.Warmup"):
        [base], length = layout.children(wrapper), wrapper.shape.warmup
        if base.name == "CosineAnnealingWarmRestarts":
            message = (
                f"ModelScope's warmup of {length:,} steps never ends around {base.name}, which "
                f"does not count its steps: the whole run is scaled, and peaks at "
                f"{rate(subject.peak)} instead of {rate(base.shape.peak)}."
            )
            node = _call(
                "SequentialLR", schedulers=[_ramp(wrapper), _plain(base)], milestones=[length]
            )
            fix = _replacing(layout, wrapper, node, "Warm up with SequentialLR")
        elif abs((left := _left_after_warmup(subject, base, length)) - 1) > _LEAST_FORGOTTEN:
            message = (
                f"ModelScope's warmup resets the rate at each of its {length:,} steps, so "
                f"{base.name} forgets the decay inside it, which would have left {left:.1%} of "
                "the rate."
            )
            node = _call("ChainedScheduler", schedulers=[_ramp(wrapper), _plain(base)])
            fix = _replacing(layout, wrapper, node, "Warm up with ChainedScheduler")
        else:
            continue
        step = subject.update_at(wrapper.start + length)
        return subject.warning("decay-forgotten", message, step, fix)
    return None


def _ramp(wrapper: Member) -> Data:
    ratio, length = wrapper.args.warmup_ratio or 1e-3, wrapper.shape.warmup
    if wrapper.args.type == "ConstantWarmup":
        return _call("ConstantLR", factor=ratio, total_iters=length)
    return _call("LinearLR", start_factor=ratio, total_iters=length)


def _left_after_warmup(subject: Subject, base: Member, length: int) -> float:
    """The share of its rate that the base alone would have on the warmup's last step."""
    if base.name == "MultiplicativeLR":
        after = subject.rates(length, length + 2)
        return min(float(after[1] / after[0]), 1.0) ** (length - 1) if len(after) > 1 else 1.0
    if base.name in _SET_THE_RATE or base.name not in READERS or subject.layout.children(base):
        return 1.0
    if not len(subject.curve.lr):
        return 1.0  # its arguments were refused
    step, lr = length - 1, subject.layout.base_rate
    try:
        spans = READERS[base.name](base.args, lr, length)
    except (Inexpressible, ValueError, ArithmeticError):
        return 1.0
    for span in spans:
        if step < span.length:
            return span.rate(step) / lr
        step -= span.length
    return spans[-1].to / lr
