"""diffusers' schedulers. test_against_the_frameworks.py runs their exports."""

import numpy as np
import pytest

import lrviz
from lrviz.libraries.codegen.quirks import quirks_of
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.catalog import title_of
from tests.support.designs import workspace

RUN = {"steps": 100}
WARMUP = {"length": 10}


def called(call="diffusers.get_scheduler", steps=100, **args):
    return workspace({"name": "a", "lr": 0.1, "call": call, "args": args}, run={"steps": steps})


@pytest.mark.parametrize(
    ("args", "factors"),
    [
        ({"name": "linear", "num_warmup_steps": 2}, [0, 0.5, 1, 0.75, 0.5, 0.25]),
        ({"name": "constant", "num_warmup_steps": 2}, [1] * 6),
        (
            {"name": "cosine_with_restarts", "num_warmup_steps": 2, "num_cycles": 2},
            [0, 0.5, 1, 0.5, 1, 0.5],
        ),
        # The numbers after the colons are steps of the run, in any order.
        ({"name": "piecewise_constant", "step_rules": "0.5:3,1:2,0.1"}, [1, 1, 0.5, 0.1, 0.1, 0.1]),
    ],
)
@pytest.mark.parametrize("backend", ["diffusers", "torch"])
def test_a_short_run_and_its_port(args, factors, backend):
    lr = lrviz.trace(called(steps=6, **args), backend=backend).lr
    np.testing.assert_allclose(lr, 0.1 * np.array(factors), atol=1e-8)


def test_only_the_cosine_function_takes_num_cycles():
    args = {"num_warmup_steps": 0, "num_training_steps": 100, "num_cycles": 1}
    dropped = called(name="cosine", **args)
    taken = called("diffusers.optimization.get_cosine_schedule_with_warmup", **args)
    for each, middle in ((dropped, 0.05), (taken, 0)):
        assert lrviz.trace(each, backend="torch").lr[50] == pytest.approx(middle, abs=1e-9)
    assert quirks_of(called(name="cosine", **args | {"num_cycles": 3}).timeline()) == [
        "get_scheduler does not pass num_cycles on to the cosine schedule."
    ]


def test_a_cosine_that_climbs_again_is_ported_to_its_namesake():
    each = called(name="cosine", num_warmup_steps=5, num_training_steps=60, num_cycles=1)
    assert lrviz.trace(each, backend="transformers").lr.tolist() == lrviz.trace(each).lr.tolist()


def test_the_linear_function_has_a_peak_and_a_floor_of_its_own():
    args = {"num_warmup_steps": 2, "num_training_steps": 4, "f_min": 0.2, "f_max": 0.8}
    each = called("diffusers.get_linear_schedule_with_warmup", steps=6, **args)
    expected = [0, 0.04, 0.08, 0.05, 0.02, 0.02]
    np.testing.assert_allclose(lrviz.trace(each, backend="torch").lr, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("design", "title"),
    [
        ({"warmup": WARMUP, "phases": [{"shape": "cosine"}]}, "cosine"),
        ({"warmup": WARMUP, "phases": [{"shape": "linear"}]}, "linear"),
        ({"warmup": WARMUP}, "constant_with_warmup"),
        ({"phases": [{"shape": "restarts", "period": 50}]}, "cosine_with_restarts"),
        (
            {"warmup": WARMUP, "phases": [{"shape": "polynomial", "to": "10%"}]},
            "get_polynomial_decay_schedule_with_warmup",
        ),
        (
            {
                "min_lr": "2%",
                "warmup": WARMUP | {"shape": "constant", "start": "30%", "mode": "scale"},
                "phases": [{"shape": "steps", "milestones": [5, 60, 80, 400]}],
            },
            "piecewise_constant",
        ),
    ],
)
def test_a_design_is_planned_as_the_type_that_gives_it(design, title):
    each = workspace(peak_lr=0.1, run=RUN, **design)
    assert title_of(LIBRARIES["diffusers"].plan(each.timeline()).call) == title
    own, reference = (lrviz.trace(each, backend=name).lr for name in ("diffusers", "torch"))
    np.testing.assert_allclose(own, reference, atol=1e-8)


def test_a_design_that_it_lacks_is_refused_with_advice():
    each = workspace(peak_lr=0.1, run=RUN, phases=[{"shape": "cosine", "to": "10%"}])
    with pytest.raises(lrviz.InputError, match=r"have only .* The nearest is the torch export"):
        lrviz.export(each, "diffusers")


@pytest.mark.parametrize(
    ("args", "code", "has_fix"),
    [
        ({"name": "constant", "num_warmup_steps": 10}, "warmup-ignored", True),
        ({"name": "cosine_with_restarts", "num_warmup_steps": 0}, "no-restart", True),
        (
            {"name": "cosine", "num_warmup_steps": 0, "num_training_steps": 30, "num_cycles": 1},
            "rises-after-end",
            True,
        ),
        ({"name": "piecewise_constant", "step_rules": "1:500,0.1"}, "unfinished", False),
        ({"name": "piecewise_constant", "step_rules": "one"}, "raises", False),
        ({"name": "cosine"}, "raises", False),
        ({"name": "constant", "last_epoch": 5}, "raises", True),
        # Its example scripts pass num_cycles, whatever the type.
        (
            {"name": "linear", "num_warmup_steps": 0, "num_training_steps": 400, "num_cycles": 1},
            "unfinished",
            True,
        ),
    ],
)
def test_a_mistake_is_found(args, code, has_fix):
    [finding] = lrviz.check(called(**args))
    assert (finding.code, finding.fix is not None) == (code, has_fix)


def test_a_floor_that_scales_with_its_group_is_not_above_the_peak():
    args = {"num_warmup_steps": 0, "num_training_steps": 100, "f_min": 0.2}
    call = {"call": "diffusers.get_linear_schedule_with_warmup", "args": args}
    groups = [{"name": "head", "match": "head", "lr_scale": 10}]
    assert not lrviz.check(
        workspace({"name": "a", "lr": 0.1, "optimizer": {"groups": groups}} | call)
    )
