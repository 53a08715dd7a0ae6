"""From a pass's statements to one sliced program for each optimizer that trains by itself."""

import re
from dataclasses import dataclass, field
from functools import partial

from lrviz.formats.script import loaders, optimizers, schedulers
from lrviz.formats.script.interpreter import Interpreter
from lrviz.formats.script.knowledge import IS_THE_EPOCH
from lrviz.formats.script.slice import sliced
from lrviz.formats.script.tree import Block, If, Line, Loop, Node, children, lines, loops_in, walk
from lrviz.formats.script.values import UNSET, Built, Call, Code, Value
from lrviz.model.catalog import CONSTRUCTORS
from lrviz.model.fields import Data

_Found = list[tuple[Line, tuple[Node, ...]]]


@dataclass
class Curve:
    """A sliced program, which may still have holes."""

    nodes: list[Node]
    name: str = ""
    run: Data = field(default_factory=dict)  # for a fragment, the length of its plain loop
    step_every: str | None = None
    is_spare: bool = False  # then it is left out, with a note, if it cannot be read


def in_loops(nodes: list[Node], *roles: Value) -> _Found:
    """The lines with these roles that are inside a loop."""
    return [(line, path) for line, path in lines(nodes, *roles) if loops_in(path) and _is_run(path)]


def _is_run(path: tuple[Node, ...]) -> bool:
    return all(isinstance(each, Block | If | Loop) for each in path)


def code_of(m: Interpreter, built: Built) -> Code:
    """The variable that it is built into."""
    return Code(m.built[built].target, "object", frozenset([built]))


def owners(of: frozenset[Built]) -> frozenset[Built]:
    """The optimizers that these are, or act on."""
    own = (
        {each} if each.kind == "optimizer" else each.args.get("<optimizers>", each.optimizers)
        for each in of
    )
    return frozenset().union(*own)


def of_training(m: Interpreter, nodes: list[Node]) -> list[Curve]:
    """Empty if no loop of the script trains."""
    is_unseen = False  # training code that finds the optimizer by itself may find the scheduler too
    if not in_loops(nodes, "update"):
        is_unseen = any(not line.of for line, _ in in_loops(nodes, "train"))
        _imply_updates(m, nodes)
    else:
        for line, _ in (each for each in in_loops(nodes, "train") if each[0].of):
            m.note(
                f"{line.about}() on {line.place}, which cannot be seen, leaves the rate alone.",
                True,
            )
    updates = in_loops(nodes, "update") and lines(nodes, "update")
    if not updates:
        return []
    _restep(m, nodes, is_unseen)
    groups = _groups(updates, list(m.built))
    curves = []
    for own in groups:
        others = frozenset().union(*groups) - own
        family = next(iter(own)).family

        def is_root(
            line: Line,
            with_idle: bool,
            own: Value = own,
            others: Value = others,
            family: str = family,
        ) -> bool:
            if line.role in ("needed", "return") or owners(line.of) & own:
                return line.role != "train"
            is_idle = not owners(line.of) & others and all(b.family == family for b in line.of)
            return with_idle and is_idle and line.role in ("build", "step")

        # What is built and left idle stays for the warnings, unless it would have to be asked about.
        kept = sliced([*m.prologue, *nodes], partial(is_root, with_idle=False))
        if any(is_root(line, True) and not is_root(line, False) for line in m.built.values()):
            fuller = sliced([*m.prologue, *nodes], partial(is_root, with_idle=True))
            kept = kept if holes_in(fuller) - holes_in(kept) else fuller
        curves.append(Curve(kept, _name_of(m, own) if groups[1:] else "", is_spare=bool(curves)))
    return curves


def holes_in(nodes: list[Node]) -> set[str]:
    """The numbers of the unknown values in these statements."""
    return {n for node, _ in walk(nodes) for n in re.findall(r"¿(\d+)¿", getattr(node, "text", ""))}


def _name_of(m: Interpreter, own: frozenset[Built]) -> str:
    drivers = [each for each in m.built if each.optimizers & own and each not in m.handed]
    for choice in (drivers, [each for each in m.built if each in own]):
        names = [name for each in choice for name in each.names[-1:]]
        rest = [name for each in m.built if each not in choice for name in each.names[-1:]]
        if names and names[0] not in rest:
            return names[0]
    return ""


def _groups(updates: _Found, order: list[Built]) -> list[frozenset[Built]]:
    """Optimizers share a curve if they take turns on one model, and not if they train together."""
    groups: list[tuple[frozenset[Built], list[tuple[Node, ...]]]] = []
    for line, path in updates:
        sharing = [each for each in groups if each[0] & line.of]
        own = line.of.union(*(each[0] for each in sharing))
        paths = [(*path, line), *(p for each in sharing for p in each[1])]
        index = groups.index(sharing[0]) if sharing else len(groups)
        groups = [each for each in groups if each not in sharing]
        groups.insert(index, (own, paths))
    merged: list[tuple[frozenset[Built], list[tuple[Node, ...]]]] = []
    for own, paths in groups:
        for index, (earlier, theirs) in enumerate(merged):
            models = {each.args.get("<model>") for each in own | earlier} - {"", None}
            is_alike = len(models) < 2 and len({each.family for each in own | earlier}) == 1
            if is_alike and not any(_run_together(a, b) for a in paths for b in theirs):
                merged[index] = (earlier | own, theirs + paths)
                break
        else:
            merged.append((own, paths))
    return sorted((own for own, _ in merged), key=lambda own: min(map(order.index, own)))


def _run_together(a: tuple[Node, ...], b: tuple[Node, ...]) -> bool:
    shared = next(
        (n for n, pair in enumerate(zip(a, b, strict=False)) if pair[0] is not pair[1]), 0
    )
    last = a[shared - 1] if shared else None
    are_alternatives = isinstance(last, If) and (a[shared] in last.body) != (b[shared] in last.body)
    # Two optimizers that alternate batch by batch still train together.
    return bool(loops_in(a[:shared])) and not (
        are_alternatives and "%" not in getattr(last, "text", "")
    )


def _body_of(loop: Loop) -> list[Node]:
    turn = loop.body[0]
    assert isinstance(turn, Block)
    return turn.body


def _list_with(line: Node, path: tuple[Node, ...]) -> list[Node]:
    return next(body for body in children(path[-1]) if line in body)


def _imply_updates(m: Interpreter, nodes: list[Node]) -> None:
    """For a loop that moves the rate, or calls unseen training code, without a visible update."""
    moves, unseen = in_loops(nodes, "step", "set"), in_loops(nodes, "train")
    moved = {loop for _, path in moves for loop in loops_in(path)}
    unseen.sort(key=lambda found: (loops_in(found[1])[-1] not in moved, not found[0].of))
    known = [each for each in m.built if each.kind == "optimizer"]
    if not known or not (moves or unseen):
        return
    line, path = (unseen or moves)[0]
    loop = loops_in(path)[-1]
    trained = owners(line.of) or owners(frozenset().union(*(each.of for each, _ in moves)))
    is_epoch = _counts_epochs(loop)
    if unseen:
        is_one = re.search(
            "(?i)step|batch|update|iter|scaler", f"{line.about} {loop.about.split()[0]}"
        )
        is_epoch = is_epoch or not (is_one or (loop.source and "epoch" not in loop.about))
        body = _list_with(line, path)
        index = body.index(line)
        text = f"{line.about}() on {line.place}, which cannot be seen, is one "
        m.note(f"{text}{'epoch' if is_epoch else 'update'} and leaves the rate alone.", True)
    else:
        body = _body_of(loop)
        top = (*path, line)[path.index(loop) + 2]
        is_after = line.role == "step" or loop.about.startswith("step after")
        index = body.index(top) if is_after else len(body)
        inner = [n for n, _ in walk(body) if isinstance(n, Loop) and n.source and n not in moved]
        if inner:
            body, index, is_epoch = _body_of(inner[0]), 0, False
        m.note(f"No optimizer.step() is shown. The loop on {loop.place} is taken to train.")
    added: list[Node] = []
    with m.apart(added):
        m.place = line.place
        for each in [b for b in known if b in trained] or known[-1:]:
            train = partial(optimizers.update, m, code_of(m, each))
            if is_epoch:
                m.iterate(epoch_loader(m), lambda *_, train=train: train(), "batch in one epoch")  # type: ignore[misc]
            else:
                train()
    body[index:index] = added


def _counts_epochs(loop: Loop) -> bool:
    return bool(re.search(r"(?i)epoch", re.sub(r"(?i)\w*per_epoch", "", loop.about)))


def epoch_loader(m: Interpreter) -> Value:
    """A stand-in for the batches of an epoch."""
    length = None if m.knowledge.run.epoch_steps else constant(m, IS_THE_EPOCH, "An epoch")
    loader = loaders.made(m, name="train_loader", length=length)
    loader.key = "an epoch"
    return loader


def constant(m: Interpreter, pattern: re.Pattern[str], subject: str) -> int | None:
    """A length that only its name ties to the run."""
    for name, value in m.pairs(m.main).items():
        if type(value) is int and value > 0 and pattern.fullmatch(name):
            m.note(f"{subject} is as long as {name}, {value:,}.")
            return value
    return None


def move(m: Interpreter, scheduler: Built, count: str) -> None:
    """Steps a scheduler in its plain way. `count` is code for how often it then has been."""
    constructor, real = CONSTRUCTORS.get(scheduler.call), code_of(m, scheduler)
    name, args = "step", [schedulers.metric(scheduler)] * schedulers.is_plateau(scheduler)
    if scheduler.call.startswith("timm"):
        by_update = constructor and constructor.fixed_stepping(scheduler.args) == "update"
        name, args = "step_update" if by_update else "step", [Code(count), *args]
    m.call(schedulers.attribute(m, real, name), Call(list(args)))


def _restep(m: Interpreter, nodes: list[Node], is_unseen: bool) -> None:
    """The answer `step_every` replaces the script's own stepping, and stands in for unseen code's."""
    updates, steps = in_loops(nodes, "update"), lines(nodes, "step")
    trained = owners(frozenset().union(*(line.of for line, _ in updates)))
    tops = [
        b for b in m.built if b.kind == "scheduler" and b not in m.handed and b.optimizers & trained
    ]
    stepped = {each for line, _ in steps for each in line.of}
    every = m.knowledge.given("step_every")
    if every is UNSET:
        for each in (each for each in tops if each not in stepped):
            if each in m.escaped or is_unseen:
                nodes.append(asks_how_it_steps(m, each))
        return
    for line, path in steps:
        if any(each.kind == "scheduler" for each in line.of) and _is_run(path):
            _list_with(line, path).remove(line)
    m.ignored[f"How the script steps it. It is drawn as if stepped after every {every}."] = None
    line, path = updates[0]
    loops = loops_in(path)
    body = _body_of(loops[-2 if every == "epoch" and loops[1:] else -1])
    body = _list_with(line, path) if every == "update" else body
    added: list[Node] = []
    with m.apart(added):
        count = m.new_cell("count").variable
        nodes.insert(0, Line(line.place, frozenset(), "0", count))
        m.emit(f"({count} + 1)", count)
        for each in tops:
            move(m, each, count)
    index = body.index(line) + 1 if every == "update" else len(body)
    body[index:index] = added


def asks_how_it_steps(m: Interpreter, scheduler: Built) -> Line:
    """For one that only unseen code may step."""
    call, advice = m.escaped.get(scheduler, ("code that cannot be seen", "Open its source too"))
    m.place = scheduler.place
    hole = m.cause("setting", "step_every", (f"Only {call} may step the scheduler. {advice}.",))
    return Line(m.place, frozenset(), m.text(hole), role="needed")
