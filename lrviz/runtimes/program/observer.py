"""Gives a program the real schedulers, and notes where it builds and steps them."""

import inspect
import sys
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lrviz.model.program import Built
from lrviz.runtimes.program.recorder import Recorder
from lrviz.runtimes.program.sandbox import FILE, Held

Method = Callable[..., Any]
Wrappers = Mapping[str, Callable[[Method], Method]]  # by the name of the method

Settings = tuple[str, dict[str, Any], list[dict[str, Any]]]  # class, keywords and groups

NOTE = "__note__"  # no program can reach an attribute with such a name
_MOST_LINES = 200


@dataclass(eq=False)
class Note:
    """One object that the program built."""

    built: Built  # shared with the others from its line
    target: Callable[[], Any]  # weak, to tell when it has been replaced
    listed: str  # the constructor's name in the catalog, unless it is the program's own class
    args: dict[str, Any]
    born: int  # updates
    optimizer: Any = None
    is_used: bool = False
    is_stepping: bool = False
    steps: int = 0
    last_step: tuple[int, int, int, int] = (0, 0, 0, 0)  # line, updates, clock, depth
    pairs: dict[tuple[int, int], set[str]] = field(default_factory=dict)
    rates_after: list[Any] = field(default_factory=list)


def note_of(value: Any) -> Note | None:
    """The note on a scheduler that the program built."""
    return None if isinstance(value, type) else getattr(value, "__dict__", {}).get(NOTE)


def program_line() -> int:
    """The program's line that is being run."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename != FILE:
        frame = frame.f_back
    return int(frame.f_lineno) if frame else 0


class Observer:
    """Holds the first and the latest object from each line."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.first: dict[tuple[int, str], Note] = {}
        self.latest: dict[tuple[int, str], Note] = {}
        self.optimizer: Settings | None = None  # the first that trains
        self.last_optimizer: Settings = "", {}, []  # that was built
        self.default_groups: set[int] = set()  # by id: those built with the optimizer's own rate
        self.kept: list[Any] = []  # what was alive when training began, or was built since

    def begin_training(self, settings: Settings) -> None:
        """An optimizer makes its first update."""
        if self.optimizer is None:
            self.optimizer = settings
            for note in self.latest.values():
                note.built.is_replaced = note.target() is None and not note.is_used
            self.kept += [note.target() for note in self.first.values()]

    def constructor(self, name: str, real: Any, role: Any, wrappers: Wrappers) -> Any:
        """A subclass of a library's class, or a wrapper of its function, that is observed."""
        if isinstance(real, type):
            return self._subclass(name, real, role, wrappers)
        kinds: dict[type, type] = {}

        def make(*args: Any, **kwargs: Any) -> Any:
            given = _bound(real, args, kwargs)
            rates = _first_rates(given.get("optimizer"))
            made = real(*args, **kwargs)
            if inspect.isfunction(made):  # as optax's schedules are
                made = _Function(made)
            if (kind := type(made)) not in kinds:
                kinds[kind] = self._subclass(name, kind, role, wrappers)
            made.__class__ = kinds[kind]
            self._note(made, real, name, role, given).built.rates = rates
            self._after_init(made)
            return made

        return make

    def _subclass(self, name: str, real: Any, role: Any, wrappers: Wrappers) -> Any:
        observer = self

        class Observed(real, Held):  # type: ignore[misc]
            __real__ = real

            def __new__(cls, *args: Any, **kwargs: Any) -> Any:
                made = object.__new__(cls)
                is_own = cls is not Observed
                given = _bound(cls.__init__, (made, *args), kwargs)
                observer._note(made, cls, "" if is_own else name, role, given)
                return made

            def __init__(self, *args: Any, **kwargs: Any) -> None:
                kwargs.pop("verbose", None)  # it only prints, and torch no longer takes it
                note = vars(self)[NOTE]
                note.args, note.listed = _bound(real, args, kwargs), name
                real.__init__(self, *args, **kwargs)
                observer._after_init(self)

            def __init_subclass__(cls) -> None:
                for key in wrappers.keys() & vars(cls).keys():
                    setattr(cls, key, wrappers[key](vars(cls)[key]))

        Observed.__name__ = real.__name__
        for key, wrap in wrappers.items():
            if any(key in vars(each) for each in real.__mro__):
                setattr(Observed, key, wrap(getattr(real, key)))
        return Observed

    def _note(self, made: Any, kind: Any, listed: str, role: Any, args: dict[str, Any]) -> Note:
        line, name = program_line(), listed.rpartition(".")[2] or kind.__name__
        earlier = self.latest.get((line, name))
        built = earlier.built if earlier else Built(name=name, role=role, line=line)
        note = Note(built, weakref.ref(made), listed, args, self.recorder.updates)
        vars(made)[NOTE] = note
        for value in args.values():
            if hasattr(value, "param_groups") and note.optimizer is None:
                note.optimizer, built.rates = value, built.rates or _first_rates(value)
            for each in value[:_MOST_LINES] if isinstance(value, list | tuple) else [value]:
                if member := note_of(each):
                    member.built.is_member = member.is_used = True
        if earlier or len(self.first) < _MOST_LINES:
            self.latest[line, name] = note
            if self.first.setdefault((line, name), note) is note and self.optimizer:
                self.kept.append(made)
        if earlier and earlier.born < note.born and _counts(earlier.args) == _counts(args):
            built.rebuilds += 1
            built.has_new_optimizer = note.optimizer is not earlier.optimizer
            built.most_steps = max(built.most_steps, earlier.steps)
        return note

    def _after_init(self, made: Any) -> None:
        note = vars(made)[NOTE]
        note.rates_after = _rates_of(note.optimizer)

    def stepping(self, method: Method) -> Method:
        """Wraps a scheduler's `step`, to count the calls that the program makes."""
        recorder = self.recorder

        def step(scheduler: Any, *args: Any, **kwargs: Any) -> Any:
            note, caller = scheduler.__note__, sys._getframe(1)
            if note.is_stepping or caller.f_code.co_filename != FILE:
                return method(scheduler, *args, **kwargs)
            if (line := caller.f_lineno) != note.last_step[0]:
                self._stepped_elsewhere(
                    note, line, any(x is not None for x in (*args, *kwargs.values()))
                )
            note.steps += 1
            recorder.clock += 1
            note.last_step = line, recorder.updates, recorder.clock, len(recorder.frames)
            note.is_stepping = True
            result = method(scheduler, *args, **kwargs)
            note.is_stepping = False
            return result

        step.__wrapped__ = method  # type: ignore[attr-defined]
        return step

    def _stepped_elsewhere(self, note: Note, line: int, has_argument: bool) -> None:
        built, frames, updates = note.built, self.recorder.frames, self.recorder.updates
        note.is_used = True
        if not frames:
            return
        built.step_line = built.step_line or line
        built.takes_position |= has_argument
        if not updates:
            built.stepped_first = built.stepped_first or line
        last_line, last_updates, last_clock, last_depth = note.last_step
        if last_depth and not has_argument:
            # Both in one round of the outer of their loops, and with no update between them.
            pair = min(line, last_line), max(line, last_line)
            seen = note.pairs.setdefault(pair, set())
            seen |= {"update"} if last_updates == updates else set()
            seen |= {"round"} if frames[:last_depth][-1].began < last_clock else set()
            built.stepped_twice = built.stepped_twice or (pair if len(seen) == 2 else None)
        built.is_stepped_in_training |= any(each.is_real for each in frames)


class _Function:
    """A library's function, as an object that can carry a note."""

    def __init__(self, function: Method) -> None:
        vars(self)["__function__"] = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__function__"](*args, **kwargs)


def _bound(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments by name. If they do not fit, the call itself will say so."""
    try:
        signature = inspect.signature(function)
        given = signature.bind(*args, **kwargs).arguments
    except (TypeError, ValueError):
        return dict(kwargs)
    named: dict[str, Any] = {}
    for key, value in given.items():
        parameter = signature.parameters[key]
        if parameter.kind is parameter.VAR_POSITIONAL:
            named |= {str(index): each for index, each in enumerate(value)}
        elif key != "self":
            named |= value if parameter.kind is parameter.VAR_KEYWORD else {key: value}
    return named


def _rates_of(optimizer: Any) -> list[Any]:
    return [group.get("lr") for group in getattr(optimizer, "param_groups", ())]


def _first_rates(optimizer: Any) -> list[Any]:
    """What the groups were given, whatever an earlier scheduler has made of it."""
    return [x.get("initial_lr", x.get("lr")) for x in getattr(optimizer, "param_groups", ())]


def _counts(args: dict[str, Any]) -> list[Any]:
    """The plain numbers among the arguments."""
    flat = (x for value in args.values() for x in (value if type(value) is list else [value]))
    return [each for each in flat if isinstance(each, int | float)]
