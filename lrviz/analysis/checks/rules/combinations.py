"""torch schedulers that undo one another's work."""

import numpy as np

from lrviz.analysis.checks.finding import Finding
from lrviz.analysis.checks.fixes.resize import settled
from lrviz.analysis.checks.layout import Edits, Layout, Member
from lrviz.analysis.checks.subject import Fix, Subject, fix_by, rate
from lrviz.model.call import call_of
from lrviz.model.catalog import find
from lrviz.model.errors import Inexpressible, listed
from lrviz.model.fields import Data

_LEAST_FORGOTTEN = 0.01  # of the rate


def _joined(member: Member, nodes: list[Data], turn: int = 0) -> Data:
    """A call of the member's library that runs them in turn from a step, or else all at once."""
    how = "sequence" if turn else "chain"
    joining = find(member.constructor.backend, lambda each: each.nests(how))
    assert joining
    assert joining.nesting
    starts = {joining.nesting.starts_key: [turn]} if turn else {}
    return call_of(joining.name, **{joining.nesting.key: nodes}, **starts)


def _plain(member: Member) -> Data:
    return {key: member.node[key] for key in ("call", "args")}


def _sets_the_rate(layout: Layout, member: Member) -> bool:
    inner = layout.children(member)
    return member.constructor.overwrites_rate or any(_sets_the_rate(layout, each) for each in inner)


def _replacing(layout: Layout, member: Member, node: Data, label: str) -> Fix:
    """The label may name the new call, as {}."""
    label = label.format(node["call"].rpartition(".")[2])
    edits: Edits = {(*member.path, key): value for key, value in node.items()}
    return settled(fix_by(layout, edits, label), only_shorten=True)


def chain_conflict(subject: Subject) -> Finding | None:
    """A member of a chain overwrites the others' work."""
    layout = subject.layout
    for chain in (each for each in layout.members if each.constructor.nests("chain")):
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
    ramp = next(filter(_warms_up, members), None)
    # A warmup that has a scheduler inside cannot stand alone.
    read = ramp.constructor.porting.ramp if ramp and not ramp.constructor.nesting else None
    length = read(ramp.args).length if ramp and read else 0
    rates = subject.rates_of(chain)
    if ramp is None and setter.constructor.returns_factor and len(rates):
        ramp, length = setter, int(np.argmax(rates == rates.max()))  # a function that warms up
    rest = [each for each in members if each is not ramp]
    if setter in rest or any(_sets_the_rate(layout, each) for each in rest):
        rest = [next(each for each in reversed(rest) if _sets_the_rate(layout, each))]
    has_own_start = rest[0].constructor.sets_own_rate and rest[0].shape.kind != "restarts"
    if ramp is None or has_own_start or not 0 < length < chain.stop - chain.start:
        return _replacing(layout, chain, _plain(setter), "Keep only {}")
    nodes = [_plain(each) for each in rest]
    after = nodes[0] if len(nodes) == 1 else _joined(chain, nodes)
    node = _joined(chain, [_plain(ramp), after], length)
    return _replacing(layout, chain, node, "Run them in turn with {}")


def _warms_up(member: Member) -> bool:
    kind = member.shape.kind
    return kind == "ramp" or (kind == "flat" and member.constructor.porting.ramp is not None)


def decay_forgotten(subject: Subject) -> Finding | None:
    """A warmup around a scheduler undoes that one's decay, or never ends."""
    layout = subject.layout
    for wrapper in layout.members:
        if (warmup_alone := wrapper.constructor.fixes.warmup_alone) is None:
            continue
        [base], length = layout.children(wrapper), wrapper.shape.warmup
        apart = [warmup_alone(wrapper.args), _plain(base)]
        if base.constructor.hides_step_count:
            message = (
                f"ModelScope's warmup of {length:,} steps never ends around {base.name}, which "
                f"does not count its steps: the whole run is scaled, and peaks at "
                f"{rate(subject.peak)} instead of {rate(base.shape.peak)}."
            )
            node = _joined(wrapper, apart, length)
        elif abs((left := _left_after_warmup(subject, base, length)) - 1) > _LEAST_FORGOTTEN:
            message = (
                f"ModelScope's warmup resets the rate at each of its {length:,} steps, so "
                f"{base.name} forgets the decay inside it, which would have left {left:.1%} of "
                "the rate."
            )
            node = _joined(wrapper, apart)
        else:
            continue
        fix = _replacing(layout, wrapper, node, "Warm up with {}")
        step = subject.update_at(wrapper.start + length)
        return subject.warning("decay-forgotten", message, step, fix)
    return None


def _left_after_warmup(subject: Subject, base: Member, length: int) -> float:
    """The share of its rate that the base alone would have on the warmup's last step."""
    constructor = base.constructor
    if constructor.multiplies_rate and constructor.function_key:
        after = subject.rates(length, length + 2)
        return min(float(after[1] / after[0]), 1.0) ** (length - 1) if len(after) > 1 else 1.0
    if constructor.overwrites_rate or not constructor.spans or subject.layout.children(base):
        return 1.0
    if not len(subject.curve.lr):
        return 1.0  # its arguments were refused
    step, lr = length - 1, subject.layout.base_rate
    try:
        spans = constructor.spans(base.args, lr, length)
    except (Inexpressible, ValueError, ArithmeticError):
        return 1.0
    for span in spans:
        if step < span.length:
            return span.rate(step) / lr
        step -= span.length
    return spans[-1].to / lr
