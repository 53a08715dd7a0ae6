"""Logs on the page, as far as that needs no browser."""

import numpy as np
import pytest

from lrviz import InputError
from lrviz.analysis import edits
from lrviz.analysis.rescale import rescale
from lrviz.engine.job import Request
from lrviz.figures.series import Series
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.curve import Curve
from lrviz.model.log import column_of
from lrviz.model.run import Run
from lrviz.ui.forms.report import unseen_notes
from lrviz.ui.state.log_pairs import match_in, take_suggestion
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import versions_of
from tests.support.designs import native, workspace

FALLING = {"name": "falling", "peak_lr": 1.0, "phases": [{"shape": "linear"}]}
FLAT = {"name": "flat", "peak_lr": 1.0}


def log(steps=(10, 20, 30), lr=(0.9, 0.8, 0.7), **keys):
    columns = {"steps": column_of(np.array(steps)), "lr": column_of(np.array(lr))}
    return {"name": "run", "log": columns | keys}


def lines_of(session):
    """The plans' lines, with their closed forms for curves."""
    backend = LIBRARIES["torch"]
    return [
        Series(
            index,
            timeline,
            group,
            Request.of(timeline, backend, group),
            Curve(np.array([timeline.rate(t) for t in range(100)]) * timeline.scale_of(group)),
        )
        for index, timeline in session.shown.items()
        for group in timeline.group_names
        if not timeline.log
    ]


def matched(session):
    match = match_in(session, lines_of(session))
    return match and (match.plan.subject, match.comparison.agree)


def test_a_log_is_compared_with_the_first_plan_until_another_is_chosen():
    session = Session(workspace(log(), FLAT, FALLING))
    assert matched(session) == ("flat", False)
    session.compare_with("run", "falling")
    assert matched(session) == ("falling", True)
    session.select(1)
    assert matched(session) == ("flat", False)
    session.set(("schedules", 0, "hidden"), True)
    assert matched(session) is None


def test_a_log_may_be_that_of_a_parameter_group():
    groups = [{"name": "backbone", "match": ["backbone"], "lr_scale": 0.1}]
    plan = FALLING | {"optimizer": {"groups": groups}}
    session = Session(workspace(log(lr=(0.09, 0.08, 0.07)), plan))
    assert matched(session) == ("falling · backbone", True)


def test_a_suggestion_is_taken_with_the_plan_selected_and_can_be_undone():
    session = Session(workspace(FALLING, log((16, 28, 42), (0.89, 0.77, 0.63))))
    match = match_in(session, lines_of(session))
    take_suggestion(session, match.index, match.log.name, match.comparison.suggestion)
    assert session.typed(("schedules", 1, "log", "offset")) == -5
    assert matched(session) == ("falling", True)
    session.undo()
    assert matched(session) == ("falling", False)


def test_a_plan_that_joins_a_log_gives_it_its_run():
    logged = workspace(log(counts="batches", open_ended=True), run={"steps": 31})
    both = edits.joined(logged, workspace(FALLING, run={"steps": 100, "accumulation": 2}))
    assert [timeline.total for timeline in both.timelines.values()] == [100, 100]
    assert both.timeline("run").log.curve.steps.tolist() == [5, 10, 15]
    # A length that the log itself gave stays, so that the verdict can name the difference.
    assert edits.joined(workspace(log(), run={"steps": 31}), workspace()).timeline().total == 31


def test_a_log_cannot_be_rescaled():
    with pytest.raises(InputError, match="Fit a schedule"):
        rescale(
            workspace(log(), run={"steps": 9, "batch_size": 1}),
            "run",
            Run.from_data({"devices": 2}),
            "keep",
        )


def test_the_usual_peak_is_never_an_optimizers_rate_of_one():
    function = {"function": "lambda step: 0.002"}
    session = Session(native("torch.optim.lr_scheduler.LambdaLR", lr=1.0, lr_lambda=function))
    assert session.usual_peak == 3e-4
    session.traced_peaks = {"a": 0.0020000001}
    assert session.usual_peak == 0.002
    assert Session(workspace(log())).usual_peak == 0.9


@pytest.mark.parametrize(
    ("report", "count"),
    [({"assumed": ["a", "b"], "ignored": "c"}, 3), ({"found": {"lr": 1}}, 0), ("by hand", 0)],
)
def test_the_notes_of_an_unselected_schedule_are_counted(report, count):
    session = Session(workspace(FLAT, FALLING | {"meta": {"read": report}}))
    assert unseen_notes(session, session.workspace.timeline("falling")) == count


def test_no_library_is_asked_for_a_log():
    session = Session(workspace(log()))
    assert versions_of(session.timeline, session) == {}
