"""From a pass's statements to one sliced program for each optimizer that trains by itself."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial

from lrviz.formats.script import stepping
from lrviz.formats.script.interpreter import Interpreter
from lrviz.formats.script.slice import sliced
from lrviz.formats.script.tree import If, Line, Node, Path, holes_in, lines, loops_in, walk
from lrviz.formats.script.values import Built
from lrviz.model.fields import Data


@dataclass
class Curve:
    """A sliced program, which may still have holes."""

    nodes: list[Node]
    name: str = ""
    run: Data = field(default_factory=dict)  # for a fragment, the length of its plain loop
    step_every: str | None = None
    is_spare: bool = False  # then it is left out, with a note, if it cannot be read


def of_training(m: Interpreter, nodes: list[Node]) -> list[Curve]:
    """Empty if no loop of the script trains."""
    if not stepping.complete(m, nodes):
        return []
    groups = _groups(lines(nodes, "update"), list(m.built))
    everything, found = [*m.prologue, *nodes], []
    for index, own in enumerate(groups):
        needed = partial(_is_needed, own)
        kept = sliced(everything, needed)
        # What is left idle stays for the warnings, unless it would have to be asked about.
        if idle := _idle(m, nodes, own, frozenset().union(*groups) - own):
            fuller = sliced(everything, partial(_is_needed, own, also=idle))
            kept = kept if _holes(fuller) - _holes(kept) else fuller
        found.append(Curve(kept, _name_of(m, own) if groups[1:] else "", is_spare=index > 0))
    return found


def _is_needed(own: frozenset[Built], line: Line, also: Container[Line] = ()) -> bool:
    acts = line.role != "train" and stepping.owners(line.of) & own
    is_for_any = line.role in ("needed", "return") or (line.role == "change" and not line.of)
    return bool(acts) or is_for_any or line in also


def _idle(
    m: Interpreter, nodes: list[Node], own: frozenset[Built], others: frozenset[Built]
) -> set[Line]:
    """The lines of schedulers that may have been meant for these optimizers."""
    family, is_driven = next(iter(own)).family, any(each.optimizers & own for each in m.built)
    trained = {loop for line, path in lines(nodes, "update") if line.of & own for loop in path}
    steps = [line for line, path in lines(nodes, "step") if trained.intersection(loops_in(path))]
    builds = [line for each, line in m.built.items() if each.kind != "optimizer" and not is_driven]
    return {
        line
        for line in (*steps, *builds)
        if not stepping.owners(line.of) & (own | others) and {b.family for b in line.of} == {family}
    }


def _holes(nodes: list[Node]) -> set[int]:
    return {hole for node, _ in walk(nodes) for hole in holes_in(node)}


def _name_of(m: Interpreter, own: frozenset[Built]) -> str:
    drivers = [each for each in m.built if each.optimizers & own and each not in m.handed]
    for choice in (drivers, [each for each in m.built if each in own]):
        names = [name for each in choice for name in each.names[-1:]]
        rest = [name for each in m.built if each not in choice for name in each.names[-1:]]
        if names and names[0] not in rest:
            return names[0]
    return ""


def _groups(updates: list[tuple[Line, Path]], order: list[Built]) -> list[frozenset[Built]]:
    """Optimizers share a curve if they take turns on one model, and not if they train together."""
    groups: list[tuple[frozenset[Built], list[Path]]] = []
    for line, path in updates:
        sharing = [each for each in groups if each[0] & line.of]
        own = line.of.union(*(each[0] for each in sharing))
        paths = [(*path, line), *(p for each in sharing for p in each[1])]
        groups = [*(each for each in groups if each not in sharing), (own, paths)]
    merged: list[tuple[frozenset[Built], list[Path]]] = []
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


def _run_together(a: Path, b: Path) -> bool:
    shared = next(
        (n for n, pair in enumerate(zip(a, b, strict=False)) if pair[0] is not pair[1]), 0
    )
    last = a[shared - 1] if shared else None
    are_alternatives = isinstance(last, If) and (a[shared] in last.body) != (b[shared] in last.body)
    # Two optimizers that alternate batch by batch still train together.
    return bool(loops_in(a[:shared])) and not (
        are_alternatives and "%" not in getattr(last, "text", "")
    )
