"""The page's state and geometry, which need no browser."""

from lrviz import Workspace
from lrviz.figures.chart import Axis
from lrviz.ui.state.session import Session
from tests.support.designs import data, workspace

PEAK = ("schedules", 0, "peak_lr")


def test_a_bad_value_is_kept_beside_the_last_good_workspace():
    session = Session(workspace())
    session.set(PEAK, "2")
    session.set(PEAK, "oops")
    assert (session.typed(PEAK), session.timeline.peak) == ("oops", 2)
    assert [problem.path for problem in session.problems] == [PEAK]

    session.attempt(lambda _: workspace(peak_lr=9))
    assert session.typed(PEAK) == "oops"
    session.undo()
    assert (session.typed(PEAK), session.problems) == ("2", ())
    session.undo()
    assert (session.timeline.peak, session.can_undo) == (1, False)


def test_the_view_is_saved_and_restored():
    session = Session(workspace({"name": "a", "peak_lr": 1}, {"name": "b", "peak_lr": 1}))
    assert "view" not in session.saved().to_data()
    session.select(1)
    session.change_view(scale="log")
    assert session.saved().to_data()["view"] == {"selected": "b", "scale": "log"}
    assert Session(session.saved()).selected == 1
    assert "view" not in session.workspace.to_data()


def test_undo_after_opening_brings_the_view_back():
    session = Session(workspace())
    session.open(Workspace.from_data(data() | {"view": {"scale": "log"}}))
    session.undo()
    assert session.view.scale == "linear"


def test_a_branch_with_a_larger_batch_leaves_its_parent_on_the_sample_axis():
    branch = {"name": "b", "from": {"schedule": "a", "at": 50}, "run": {"devices": 4}}
    both = workspace({"name": "a", "peak_lr": 1}, branch, run={"steps": 100, "batch_size": 10})
    axis = Axis(both.timeline("b"), "samples")
    assert [axis.position(step) for step in (10, 50, 60)] == [100, 500, 900]
    assert [axis.step_at(position) for position in (-5, 100, 900, 1e9)] == [0, 10, 60, 100]
