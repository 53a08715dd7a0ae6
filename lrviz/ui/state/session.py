"""One visitor's state: what they typed, the last valid workspace, and what they can undo."""

import copy
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from cachetools import LRUCache

from lrviz.analysis import edits
from lrviz.analysis.checks import CHECKS, Finding
from lrviz.analysis.forecast import Forecast
from lrviz.figures.chart import Chart, Zoom
from lrviz.formats import read_file
from lrviz.model.errors import FieldError, InputError, Path, Problem
from lrviz.model.fields import Data
from lrviz.model.law import PUBLISHED
from lrviz.model.limits import MAX_GROUPS, MAX_RATE, MAX_SCHEDULES, MIN_RATE
from lrviz.model.names import short_names
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import View, Workspace
from lrviz.recipes import OPENING
from lrviz.ui.state.draft import keep_aside, set_value, value_at

_UNDO_DEPTH = 100


@dataclass(frozen=True)
class _State:
    draft: Data  # as typed, valid or not
    workspace: Workspace  # the last draft that was valid; it has the same list of schedules
    selected: int
    problems: tuple[Problem, ...] = ()
    view: Data = field(default_factory=dict)  # its keys that the change away from it set
    gesture: str | None = None  # the drag that made it

    @cached_property
    def labels(self) -> dict[str, str]:
        return short_names(self.workspace.timelines)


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
    """One visitor's workspace, its history, and what is open or chosen on their page."""

    def __init__(self, workspace: Workspace) -> None:
        self._history: deque[_State] = deque(maxlen=_UNDO_DEPTH)
        self._undone: list[_State] = []
        self._state = _State(workspace.to_data(), workspace, _selected_in(workspace))
        self.view = workspace.view
        self.dialog: str | None = None
        self.notice: str | None = None  # why the last link or action failed
        self.marked_step: int | None = None  # clicked in the chart
        self.own_run_shown: int | None = None  # the schedule that is being given its own run
        self.shows_copies = False  # of the selected schedule, with its numbers left untranslated
        self.compared: dict[str, str] = {}  # by name, what each schedule is compared with
        self.fit_refusal: str | None = None  # until the next change or selection
        self.reports_seen: set[str] = set()
        self.traced_peaks: dict[str, float] = {}  # of the native schedules, by name
        self.tab = "Compare"
        self.previewed: Hashable = None  # the finding whose fix is drawn, until the next change
        self.fixed: str | None = None  # the fix that the last change applied
        self.resume = ResumeChoices()
        self.sweep: SweepChoices | None = None
        self.sweep_failures: list[str] = []  # what the frameworks said of its values
        self.zoom: Zoom | None = None
        self.zoom_revision = 0  # a change resets the chart's zoom
        self.answered_move: str | None = None  # tells the chart that its last move has arrived
        # These outlive their curves: enough for every group of every schedule, and a few fixes.
        self.findings = LRUCache[Hashable, list[Finding]](4 * MAX_SCHEDULES * (MAX_GROUPS + 1))
        self.verified = LRUCache[Hashable, Finding](2 * MAX_SCHEDULES * len(CHECKS))
        self.forecasts = LRUCache[Hashable, Forecast](MAX_SCHEDULES * (len(PUBLISHED) + 2))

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
    def chart(self) -> Chart:
        """What the figures need of this state."""
        zoom = self.zoom, self.zoom_revision
        return Chart(self.workspace, self.view, self.selected, *zoom, self.marked_step)

    @property
    def timeline(self) -> Timeline:
        return self.chart.timeline

    @property
    def shown(self) -> dict[int, Timeline]:
        return self.chart.shown

    @property
    def usual_peak(self) -> float:
        """For a new schedule, so that it is drawn on the scale of the others."""
        timelines = (self.timeline, *self.workspace.timelines.values())
        peaks = map(self._peak_of, timelines)
        return next((peak for peak in peaks if MIN_RATE <= peak <= MAX_RATE), 3e-4)

    def _peak_of(self, timeline: Timeline) -> float:
        if timeline.log:
            return float(f"{timeline.log.curve.lr.max():.3g}")
        if not timeline.is_designed and timeline.name in self.traced_peaks:
            return float(f"{self.traced_peaks[timeline.name]:.3g}")
        if timeline.native is None:
            return timeline.peak
        # An optimizer's rate of 1 is no peak: it lets a function give the rate itself.
        return 0.0 if timeline.native.lr == 1 else timeline.native.lr or 0.0

    @property
    def gesture(self) -> str | None:
        return self._state.gesture

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def label(self, name: str) -> str:
        """A schedule's name where room is short. Any other text comes back as it is."""
        return self._state.labels.get(name, name)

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
            workspace = Workspace.from_data(draft)
            if names := edits.true_names(self.workspace, workspace):
                edits.rename_in(draft["schedules"], names)
                workspace = Workspace.from_data(draft)
            self._advance(_State(draft, workspace, self.selected))
        except FieldError as error:
            self._advance(_State(draft, self.workspace, self.selected, error.problems))

    def set(self, path: Path, value: object) -> None:
        self.edit(lambda draft: set_value(draft, self.workspace, path, value))

    @contextmanager
    def revising(self, gesture: str) -> Iterator[None]:
        """An edit made in here takes the place of the same gesture's last one."""
        if self.gesture == gesture:
            self.undo()
            self._undone.clear()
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

    def replace(self, workspace: Workspace, selected: int | None = None, **view: object) -> None:
        """Takes a changed list of schedules. A negative `selected` counts from its end.

        `view` changes with it, and Undo takes both back.
        """
        count = len(workspace.schedules)
        index = min(self.selected, count - 1) if selected is None else selected % count
        draft, valid = workspace.to_data(), self.workspace.to_data()["schedules"]
        names, typed = self._renames(workspace), self._state.draft["schedules"]
        fresh = {each["name"]: each for each in draft["schedules"]}
        for name, old, as_typed in zip(self.workspace.timelines, valid, typed, strict=True):
            if not self.problems and (new := fresh.get(names.get(name, name))):
                keep_aside(as_typed, old, new)
        self._advance(_State(draft, workspace, index, view=view))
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
        """Takes another workspace. The calibrated law stays, unless it brings its own."""
        if self.workspace.law and not workspace.law:
            view = {"law": self.view.law} | workspace.view.to_data()
            kept = {"law": self.workspace.law, "view": View.from_data(view)}
            workspace = workspace.model_copy(update=kept)
        self.restore(workspace)

    def restore(self, workspace: Workspace) -> None:
        """Takes a workspace just as it was saved, with its view."""
        view = workspace.view.model_dump()
        self._advance(_State(workspace.to_data(), workspace, _selected_in(workspace), view=view))
        self.compared, self.marked_step, self.sweep = {}, None, self.sweep and SweepChoices()
        self.reset_zoom()

    def select(self, index: int) -> None:
        self._state = replace(self._state, selected=min(index, len(self.workspace.schedules) - 1))
        self.marked_step = self.fit_refusal = self.previewed = None

    def compare_with(self, name: str, other: str | None) -> None:
        self.compared[name] = other or ""

    def change_view(self, **changes: object) -> None:
        before, self.view = self.view, View.from_data(self.view.to_data() | changes)
        if self.view.axis != before.axis:
            self.reset_zoom()

    def reset_zoom(self) -> None:
        self.zoom, self.zoom_revision = None, self.zoom_revision + 1

    def undo(self) -> None:
        if self._history:
            self._undone.append(self._go_to(self._history.pop()))

    def redo(self) -> None:
        if self._undone:
            self._history.append(self._go_to(self._undone.pop()))

    def show_dialog(self, name: str | None) -> None:
        self.dialog = name

    def _advance(self, state: _State) -> None:
        self._history.append(self._go_to(state))
        self._undone.clear()

    def _go_to(self, state: _State) -> _State:
        """Returns the state that leads back."""
        back = replace(self._state, view={key: getattr(self.view, key) for key in state.view})
        self._follow_names(state.workspace)
        self._state = replace(state, view={})
        self.change_view(**state.view)
        self.notice = self.fit_refusal = self.previewed = self.fixed = None
        return back

    def _renames(self, workspace: Workspace) -> dict[str, str]:
        old, new = self.workspace.timelines, workspace.timelines
        pairs = zip(old, new, strict=True) if len(old) == len(new) else ()
        return {a: b for a, b in pairs if a not in new}

    def _follow_names(self, workspace: Workspace) -> None:
        """What was chosen for a schedule stays with it when it is renamed."""
        names = self._renames(workspace)
        self.compared = {names.get(a, a): names.get(b, b) for a, b in self.compared.items()}
        if self.sweep and self.sweep.schedule in names:
            self.sweep = replace(self.sweep, schedule=names[self.sweep.schedule])


@cache
def example() -> Workspace:
    """What a visitor gets who brings nothing."""
    return read_file(OPENING)


def _selected_in(workspace: Workspace) -> int:
    names = list(workspace.timelines)
    return names.index(workspace.view.selected) if workspace.view.selected in names else 0
