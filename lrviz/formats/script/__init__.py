"""Reads the schedulers out of Python, which is parsed and followed but never executed."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lrviz.formats.context import Missing, Reading, Report, together, unanswered, within_limit
from lrviz.formats.script import by_hand, candidates, entries, own_exports, stepping
from lrviz.formats.script.budget import Budget
from lrviz.formats.script.candidates import Candidate
from lrviz.formats.script.interpreter import Interpreter
from lrviz.formats.script.rates import require_known
from lrviz.formats.spec import Format
from lrviz.formats.syntax import python
from lrviz.model.arguments import checked_call
from lrviz.model.errors import InputError, listed, quote
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_SCHEDULES

LABEL = "Python"

_OTHER = "any other"  # a choice that matches no branch, and so is compared with them all


def read(cells: list[str], reading: Reading) -> Data | None:
    tree, budget = python.parse(cells, reading.report), Budget()
    if own := own_exports.read(Interpreter(reading, budget, {}, 1), tree, reading):
        return own
    script = _Script(tree, reading, budget)
    context, found = script.followed({})
    parts = _readable([*script.choices(context, found)], reading)
    foreign = context.events_of("foreign")
    notes = list(dict.fromkeys(f"{each.subject} on line {each.line}" for each in foreign))
    unreached = candidates.not_reached(context, tree) if not context.selectors else []
    if not parts:
        require_known([each.value for each in foreign])
        if notes:
            raise InputError(
                f"It uses {listed(notes[:3], 'and')}, which lrviz cannot build. "
                "If that is your own code, paste its source too."
            )
        if sets := context.events_of("set"):
            raise InputError(
                f"Line {sets[0].line} sets the rate in a way that lrviz cannot follow."
            )
        if unreached:
            raise InputError(
                f"With its own settings, the script never gets to {listed(unreached[:3], 'or')}. "
                "Paste that part alone, or change the setting that leads past it."
            )
    reading.report.ignored += [f"{each}, which lrviz cannot build." for each in notes]
    reading.report.ignored += [
        f"{each}, which the script's settings lead past." for each in unreached
    ]
    return together([partial(_named, each) for each in parts], reading, LABEL)


class _Script:
    def __init__(self, tree: ast.Module, reading: Reading, budget: Budget) -> None:
        self.tree, self.reading, self.budget = tree, reading, budget

    def followed(
        self, forced: dict[str, str], accumulation: int = 1
    ) -> tuple[Interpreter, list[Candidate]]:
        context = Interpreter(self.reading, self.budget, forced, accumulation)
        main = entries.follow(context, self.tree)
        found = self.reading.run.accumulation or stepping.accumulation_in(context)
        if context.counts_batches_from_run and type(found) is int and accumulation == 1 < found:
            return self.followed(forced, found)  # an epoch has more batches than updates
        if built := list(candidates.built_in(context, main)):
            built += by_hand.functions(context, is_spare=True)
        elif not context.events_of("foreign") or context.events_of("set"):
            built = by_hand.loop_or_functions(context)
        return context, [replace(e, read=partial(_reported, context.report, e)) for e in built]

    def choices(self, context: Interpreter, found: list[Candidate]) -> Iterator[Candidate]:
        """Where a setting chooses between schedulers, the script is followed once for each."""
        name = next(iter(context.selectors), None)
        is_open = name in context.open_selectors
        yield from () if is_open else found
        if name is None:
            return
        other, fallback = self.followed({name: _OTHER})
        texts = list(dict.fromkeys([*context.selectors[name], *other.selectors.get(name, ())]))
        for text in within_limit(texts, self.reading.report):
            for each in self.followed({name: text})[1]:
                label = text if len(found) < 2 or is_open else f"{text}: {each.name}"
                yield Candidate(label or each.name, each.read, each.is_spare or not is_open)
        for each in fallback:
            with suppress(InputError):  # the script may have no branch for any other
                each.read(replace(self.reading, report=Report()))
                yield replace(each, is_spare=True)


def _reported(report: Report, candidate: Candidate, reading: Reading) -> Data:
    """With what was noted while the script was followed."""
    data = candidate.read(reading)
    reading.report.found |= report.found
    reading.report.assumed += report.assumed
    reading.report.ignored += report.ignored
    return data


def _named(candidate: Candidate, reading: Reading) -> Data:
    data = candidate.read(reading)
    schedule = data["schedules"][0]
    is_plain = candidate.name.endswith(("Arguments", "Config")) and schedule["name"]
    schedule["name"] = schedule["name"] if is_plain else candidate.name[:100]
    return data


def _readable(found: list[Candidate], reading: Reading) -> list[Candidate]:
    """Without twins, and without those that fail while others do not. Asks for all at once."""
    kept: dict[str, Candidate] = {}
    failures: list[tuple[Candidate, InputError]] = []
    for candidate in within_limit(found, reading.report, 4 * MAX_SCHEDULES):
        try:
            data = candidate.read(replace(reading, report=Report()))
            schedule = data["schedules"][0]
            if candidate.is_spare:
                checked_call(schedule["call"], schedule["args"])
            kept.setdefault(repr(data), candidate)
        except InputError as error:
            failures.append((candidate, error))
    needed = [error for candidate, error in failures if not (kept and candidate.is_spare)]
    if missing := [error for error in needed if isinstance(error, Missing)]:
        is_alike = all(error.reason.startswith("The rate depends") for error in missing)
        raise (
            unanswered(q for error in missing for q in error.questions) if is_alike else missing[0]
        )
    if needed and not kept:
        raise needed[0]
    for candidate, failure in failures:
        reason = failure.reason if isinstance(failure, Missing) else failure
        reading.report.ignored.append(f"{quote(candidate.name)}. {reason}")
    return list(kept.values())


FORMAT = Format(
    LABEL,
    lambda document, _: bool(document.cells),
    lambda document, reading: read(document.cells, reading),
)
