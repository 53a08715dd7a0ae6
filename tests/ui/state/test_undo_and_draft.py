"""What the session keeps through edits that go there and back."""

import itertools

import pytest

from lrviz import Workspace
from lrviz.analysis import edits
from lrviz.libraries.transformers.constructors import GET_SCHEDULER
from lrviz.model.law import PUBLISHED
from lrviz.model.schedule import SHAPE_KEYS
from lrviz.ui.forms.native_form import set_type
from lrviz.ui.forms.phase_form import arrange, reshape
from lrviz.ui.forms.sidebar import act, set_warmup
from lrviz.ui.state.session import Session
from tests.support.designs import data, native, workspace

FIRST, BRANCH = ("schedules", 0), ("schedules", 1)
VALUES = {"to": "10%", "power": 3.0, "timescale": 7, "milestones": [5, 9], "factor": 0.5}
VALUES |= {"period": 8, "period_mult": 2, "peak_mult": 0.5}


def choose(session, shape, index=0):
    session.edit(lambda draft: reshape(draft, FIRST, index, shape))
    assert not session.problems
    return session.workspace.schedules[0].phases[index].to_data()


@pytest.mark.parametrize("shape", SHAPE_KEYS)
def test_a_phase_comes_back_whole_from_any_two_shapes(shape):
    phase = {"shape": shape, "length": 40} | {key: VALUES[key] for key in SHAPE_KEYS[shape]}
    session = Session(workspace(phases=[phase]))
    for one, two in itertools.product(SHAPE_KEYS, repeat=2):
        choose(session, one)
        choose(session, two)
        assert choose(session, shape) == phase


def test_constant_does_not_jump_to_a_decays_end_and_a_decay_does_not_take_its_level():
    session = Session(workspace(phases=[{"shape": "cosine", "to": "10%"}]))
    assert choose(session, "constant") == {"shape": "constant"}
    session.set((*FIRST, "phases", 0, "to"), "50%")
    assert choose(session, "linear") == {"shape": "linear", "to": "10%"}
    session.set((*FIRST, "phases", 0, "to"), "20%")
    assert choose(session, "cosine") == {"shape": "cosine", "to": "20%"}


def test_what_only_a_shape_needed_goes_with_it():
    session = Session(workspace(phases=[{"shape": "cosine"}], warmup={"length": 5}))
    assert choose(session, "exponential") == {"shape": "exponential", "to": "1%"}
    assert choose(session, "cosine") == {"shape": "cosine"}
    for shape, start in (("constant", 0.1), ("exponential", 0.01), ("linear", 0)):
        set_warmup(session, FIRST, "shape", shape)
        assert session.timeline.warmup.first == start


def test_what_is_set_aside_follows_its_phase():
    phases = [{"shape": "cosine", "to": "10%", "length": 9}, {"shape": "linear", "to": "5%"}]
    session = Session(workspace(phases=phases))
    choose(session, "constant")
    session.edit(lambda draft: arrange(draft, (*FIRST, "phases", 0), "Move down"))
    act(session, "Duplicate")
    session.replace(edits.renamed(session.workspace, "a", "b"))
    assert choose(session, "cosine", 1) == phases[0]


def with_branch(name, run, at=600):
    branch = {"name": name, "from": {"schedule": "a", "at": at}, "phases": [{"shape": "linear"}]}
    schedules = {"name": "a", "peak_lr": 1}, branch | {"run": run}
    session = Session(workspace(*schedules, run={"steps": 1000, "steps_per_epoch": 100}))
    session.select(1)
    return session


@pytest.mark.parametrize(
    ("typed", "run", "after"),
    [
        (["800"], {"steps": 700}, {"steps": 900}),
        (["soon", "", "5000", "80%"], {"steps": 700}, {"steps": 900}),
        (["8 epochs"], {"epochs": 7}, {"epochs": 9}),
        (["799", "800"], {"epochs": 7}, {"steps": 900}),
        (["800"], {}, {}),
    ],
)
def test_a_cooldown_keeps_its_length_when_it_moves(typed, run, after):
    session = with_branch("cooldown at 600", run)
    for text in typed:
        session.set((*BRANCH, "from", "at"), text)
    assert (session.timeline.name, session.timeline.branch_step) == ("cooldown at 800", 800)
    assert session.workspace.schedules[1].run.to_data() == after


@pytest.mark.parametrize(
    ("name", "after"),
    [
        ("cooldown at 600 2", "cooldown at 900"),
        ("mine at step 600, slow", "mine at step 900, slow"),
        ("a, to 700", "a, to 1000"),
        ("cooldown at 6000", "cooldown at 6000"),
        ("format 600", "format 600"),
        ("at 600k", "at 600k"),
    ],
)
def test_a_name_follows_the_number_that_it_states(name, after):
    session = with_branch(name, {"steps": 700})
    session.compare_with("a", name)
    session.set((*BRANCH, "from", "at"), "900")
    assert (session.timeline.name, session.compared) == (after, {"a": after})
    session.undo()
    assert (session.timeline.name, session.compared) == (name, {"a": name})


def test_a_plan_that_is_opened_keeps_the_law_unless_it_has_one():
    own, other = ({"law": PUBLISHED[size].to_data()} for size in ("25M", "400M"))
    session = Session(Workspace.from_data(data() | own | {"view": {"law": "own"}}))
    session.open(workspace(name="plan"))
    assert session.saved().to_data() == data(name="plan") | own | {"view": {"law": "own"}}
    session.open(Workspace.from_data(data() | other))
    assert session.workspace.law == PUBLISHED["400M"]
    session.restore(workspace())  # the browser's Back button
    assert session.workspace.law is None


def test_undo_takes_back_only_the_view_that_the_edit_set():
    session = Session(workspace())
    session.replace(workspace(peak_lr=2), axis="samples")
    session.change_view(scale="log")
    session.zoom = (1e6, 2e6)
    session.undo()
    assert (session.view.axis, session.view.scale, session.zoom) == ("steps", "log", None)
    session.redo()
    assert (session.view.axis, session.timeline.peak, session.can_redo) == ("samples", 2, False)


@pytest.mark.parametrize("other", ["cosine_with_min_lr", "constant", "reduce_lr_on_plateau"])
@pytest.mark.parametrize("options", [{}, {"scheduler_specific_kwargs": {"power": 3}}])
def test_another_transformers_type_and_back_keeps_the_options(other, options):
    steps = {"num_warmup_steps": 3, "num_training_steps": 70}
    first = native(GET_SCHEDULER, lr=0.1, name="polynomial", **steps, **options)
    session = Session(first)
    set_type(session, ("schedules", 0), other)
    assert not session.problems
    assert session.workspace.schedules[0].args.items() >= (steps | {"name": other}).items()
    set_type(session, ("schedules", 0), "polynomial")
    assert session.workspace == first
