"""The files under cases/, each against the rates or the refusal in its expected.json."""

import json
from pathlib import Path

import pytest

import lrviz

CASES = [
    pytest.param(path.parent / case["file"], case, id=f"{path.parent.name}/{case['file']}")
    for path in sorted(Path(__file__).parent.glob("cases/*/expected.json"))
    for case in json.loads(path.read_text())
]


@pytest.mark.parametrize(("path", "case"), [c for c in CASES if "lr" in c.values[1]])
def test_rates(path, case):
    tolerance = 1e-5 * max(case["lr"].values())
    for backend in case.get("backends", [None]):
        workspace = lrviz.load(path, case.get("steps"), case.get("steps_per_epoch"))
        curve = lrviz.trace(workspace, case.get("name"), backend, case.get("group"))
        assert curve.error is None
        assert len(curve.lr) == case["total"]
        traced = {step: curve.lr[int(step)] for step in case["lr"]}
        assert traced == pytest.approx(case["lr"], abs=tolerance, rel=0)


@pytest.mark.parametrize(("path", "case"), [c for c in CASES if "refused" in c.values[1]])
def test_refusals(path, case):
    with pytest.raises(lrviz.InputError) as refusal:
        lrviz.load(path)
    message = str(refusal.value).removeprefix(str(path))
    assert [word for word in case["refused"] if word not in message] == []
