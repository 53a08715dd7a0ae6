"""One visitor's state: what they typed, the last valid workspace, and what they can undo."""

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from lrviz.formats import read_file
from lrviz.model.errors import FieldError, InputError, Path, Problem
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_RATE, MIN_RATE
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import View, Workspace
from lrviz.recipes import OPENING

_UNDO_DEPTH = 100


@dataclass(frozen=True)
class _State:
    draft: Data  # as typed, valid or not
    workspace: Workspace  # the last draft that was valid; it has the same list of schedules
    selected: int
    problems: tuple[Problem, ...] = ()
    view: View | None = None  # to bring back with it, if another workspace's replaced it
    gesture: str | None = None  # the drag that made it


class _Asker:
    """Stands in the pool for one purpose that a visitor has curves traced for."""


@dataclass
class ResumeChoices:
    """What the Resume tab holds, as typed."""

    at: str = ""
    is_longer: bool = False
    total: str = ""
    backend: str = ""


@dataclass(frozen=True)
class SweepChoices:
    """What an open sweep holds. Where it is empty, lrviz suggests a number and its values."""

    schedule: str = ""
    path: Path = ()
    values: str = ""


class Session:
    def __init__(self, workspace: Workspace) -> None:
        self._history: deque[_State] = deque(maxlen=_UNDO_DEPTH)
        self._state = _State(workspace.to_data(), workspace, _selected_in(workspace))
        self.view = workspace.view
        self.dialog: str | None = None
        self.notice: str | None = None  # why the last link or action failed
        self.marked_step: int | None = None  # clicked in the chart
        self.own_run_shown: int | None = None  # the schedule that is being given its own run
        self.shows_copies = False  # of the selected schedule, with its numbers left untranslated
        self.compared: dict[str, str] = {}  # by name, what each schedule is held against
        self.fit_refusal: str | None = None  # until the next change or selection
        self.reports_seen: set[str] = set()
        self.traced_peaks: dict[str, float] = {}  # of the native schedules, by name
        self.askers: defaultdict[str, object] = defaultdict(_Asker)  # by purpose
        self.tab = "Compare"
        self.previewed: Hashable = None  # the finding whose fix is drawn, until the next change
        self.fixed: str | None = None  # the fix that the last change applied
        self.resume = ResumeChoices()
        self.sweep: SweepChoices | None = None
        self.sweep_failures: list[str] = []  # what the frameworks said of its values
        self.zoom: tuple[float, float] | None = None  # in the units of the chart's axis
        self.zoom_revision = 0  # a change resets the chart's zoom
        self.answered_move: str | None = None  # tells the chart that its last move has arrived

    @property
    def workspace(self) -> Workspace:
        return self._state.workspace

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self._state.problems

    @property
    def selected(self) -> int:
        return self._state.selected

    @property
    def timeline(self) -> Timeline:
        """The selected schedule."""
        return self.workspace.timeline(self.workspace.schedules[self.selected].name)

    @property
    def shown(self) -> dict[int, Timeline]:
        """The schedules that are not hidden, by their place in the list."""
        schedules = enumerate(self.workspace.schedules)
        return {n: self.workspace.timeline(each.name) for n, each in schedules if not each.hidden}

    @property
    def usual_peak(self) -> float:
        """For a new schedule, so that it is drawn on the scale of the others."""
        timelines = (self.timeline, *self.workspace.timelines.values())
        peaks = map(self._peak_of, timelines)
        return next((peak for peak in peaks if MIN_RATE <= peak <= MAX_RATE), 3e-4)

    def _peak_of(self, timeline: Timeline) -> float:
        if timeline.log:
            return float(f"{timeline.log.curve.lr.max():.3g}")
        if timeline.native is None:
            return timeline.peak
        if timeline.name in self.traced_peaks:
            return float(f"{self.traced_peaks[timeline.name]:.3g}")
        # An optimizer's rate of 1 is no peak: it lets a function give the rate itself.
        return 0.0 if timeline.native.lr == 1 else timeline.native.lr or 0.0

    @property
    def gesture(self) -> str | None:
        return self._state.gesture

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def saved(self) -> Workspace:
        """The workspace with the view, as a link or a file keeps it."""
        view = self.view.model_dump(exclude_defaults=True) | {
            "selected": self.timeline.name if self.selected else None
        }
        view = {key: value for key, value in view.items() if value is not None}
        saved = self.workspace.model_copy(update={"view": View.from_data(view)})
        if not view:
            saved.model_fields_set.discard("view")
        return saved

    def typed(self, path: Path) -> Any:
        """What the draft holds at `path`, or None."""
        return value_at(self._state.draft, path)

    def edit(self, change: Callable[[Data], object]) -> None:
        """Changes the draft. The workspace follows if the result is valid."""
        draft = copy.deepcopy(self._state.draft)
        change(draft)
        if draft == self._state.draft:
            return
        try:
            self._advance(_State(draft, Workspace.from_data(draft), self.selected))
        except FieldError as error:
            self._advance(_State(draft, self.workspace, self.selected, error.problems))

    def set(self, path: Path, value: object) -> None:
        self.edit(lambda draft: put(draft, path, value))

    @contextmanager
    def revising(self, gesture: str) -> Iterator[None]:
        """An edit made in here takes the place of the same gesture's last one."""
        if self.gesture == gesture:
            self.undo()
        before = self._state
        yield
        if self._state is not before:
            self._state = replace(self._state, gesture=gesture)

    def append(self, path: Path, make: Callable[[list[Data]], Data]) -> None:
        """Adds to a list. `make` sees it as it is now: an edit can arrive with the click."""
        items = self.typed(path) or []
        self.set(path, [*items, make(items)])

    def remove(self, path: Path, item: Data) -> None:
        """Takes an item out of a list, if a double click has not done so already."""
        items = list(self.typed(path[:-1]) or [])
        if items[int(path[-1]) :][:1] == [item]:
            del items[int(path[-1])]
            self.set(path[:-1], items)

    def replace(self, workspace: Workspace, selected: int | None = None) -> None:
        """Takes a changed list of schedules. A negative `selected` counts from its end."""
        count = len(workspace.schedules)
        index = min(self.selected, count - 1) if selected is None else selected % count
        self._advance(_State(workspace.to_data(), workspace, index))
        self.marked_step = None

    def attempt(
        self, change: Callable[[Workspace], Workspace], selected: int | None = None
    ) -> None:
        """Like `replace`, but a refusal becomes the notice. A bad draft is never thrown away."""
        try:
            if not self.problems:
                self.replace(change(self.workspace), selected)
        except InputError as error:
            self.notice = str(error)

    def open(self, workspace: Workspace) -> None:
        """Takes another workspace, with its view."""
        self.replace(workspace, _selected_in(workspace))
        self._history[-1] = replace(self._history[-1], view=self.view)
        self.view, self.compared = workspace.view, {}
        self.reset_zoom()

    def select(self, index: int) -> None:
        self._state = replace(self._state, selected=min(index, len(self.workspace.schedules) - 1))
        self.marked_step = self.fit_refusal = self.previewed = None

    def compare_with(self, name: str, other: str | None) -> None:
        self.compared[name] = other or ""

    def change_view(self, **changes: object) -> None:
        self.view = View.from_data(self.view.to_data() | changes)
        if "axis" in changes:
            self.reset_zoom()

    def reset_zoom(self) -> None:
        self.zoom, self.zoom_revision = None, self.zoom_revision + 1

    def undo(self) -> None:
        if self._history:
            state = self._history.pop()
            self._state, self.view = replace(state, view=None), state.view or self.view
            self.fit_refusal = self.previewed = self.fixed = None

    def show_dialog(self, name: str | None) -> None:
        self.dialog = name

    def _advance(self, state: _State) -> None:
        self._history.append(self._state)
        self._state, self.notice, self.fit_refusal = state, None, None
        self.previewed = self.fixed = None


@cache
def example() -> Workspace:
    """What a visitor gets who brings nothing."""
    return read_file(OPENING)


def _selected_in(workspace: Workspace) -> int:
    names = list(workspace.timelines)
    return names.index(workspace.view.selected) if workspace.view.selected in names else 0


def value_at(data: Any, path: Path) -> Any:
    for key in path:
        try:
            data = data[key]
        except (LookupError, TypeError):
            return None
    return data


def put(data: Any, path: Path, value: object) -> None:
    """Sets a value, making the mappings on the way. None removes it, and those it leaves empty."""
    key, *rest = path
    if isinstance(key, int):
        # An input may report its last edit just after its phase or group was removed.
        if rest and key < len(data):
            put(data[key], tuple(rest), value)
        elif key < len(data):
            data[key] = value
    elif rest:
        data[key] = data.get(key) or ([] if isinstance(rest[0], int) else {})
        put(data[key], tuple(rest), value)
        if not data[key]:
            del data[key]
    elif value is None:
        data.pop(key, None)
    else:
        data[key] = value
