"""Checks and forecasts on the page: what they trace, and what they leave out."""

import pytest
from cachetools import LRUCache

from lrviz.engine.pool import shared_pool
from lrviz.model.law import PUBLISHED
from lrviz.ui.state import findings, traces
from lrviz.ui.state.forecasts import entries_for
from lrviz.ui.state.log_pairs import plans_in
from tests.ui.state.test_extras import CLIMBS, COSINE, run_page, session_of, warning_in


@pytest.fixture
def _small_page(monkeypatch):
    """A run of 100 steps is as heavy for it as the longest is for a real one."""
    monkeypatch.setattr(traces, "_CHART_STEPS", 200)
    monkeypatch.setattr(traces, "_PAGE_STEPS", 300)
    monkeypatch.setattr(findings, "MAX_STEPS", 100)


def test_a_fix_is_traced_only_once_its_tab_is_open():
    session = session_of(CLIMBS | {"lr": 0.123})
    [line] = traces.trace_lines(session)
    line.job.result()
    checks = findings.run_checks(session, [line.now()])
    assert (checks.warnings[0].is_verified, checks.lines) == (False, [])
    session.tab = "Checks"
    found = warning_in(session)
    assert (found.is_verified, found.finding.fix_label) == (True, "Set T_max to 100")
    assert shared_pool().wanted_by(session)["checks"] == []


def test_the_fix_that_is_applied_is_the_whole_verified_one():
    restarts = {"call": "torch.optim.lr_scheduler.CosineAnnealingWarmRestarts"}
    args = {"milestones": [50], "schedulers": [restarts | {"args": {"T_0": 1000}}] * 2}
    both = CLIMBS | {"call": "torch.optim.lr_scheduler.SequentialLR", "args": args}
    session = session_of(both, tab="Checks")
    findings.apply_fix(session, warning_in(session))
    checks = run_page(session)[0].checks
    assert (checks.checked, checks.warnings) == (["climbs"], [])


@pytest.mark.usefixtures("_small_page")
def test_schedules_without_room_are_left_out_until_they_are_selected():
    session = session_of(COSINE, COSINE | {"name": "low", "peak_lr": 0.5}, CLIMBS, tab="Checks")

    def forecast_names():
        entries, _ = entries_for(session, traces.trace_lines(session), PUBLISHED["100M"])
        return [each.timeline.name for each in entries]

    checks = run_page(session)[0].checks
    assert (checks.checked, checks.unchecked) == (["cosine", "low"], ["climbs"])
    assert (checks.left_out, checks.warnings) == (["climbs"], [])
    assert forecast_names() == ["cosine", "low"]
    session.select(2)
    checks = run_page(session)[0].checks
    assert (checks.unchecked, len(checks.warnings)) == ([], 1)
    assert forecast_names() == ["cosine", "low", "climbs"]


@pytest.mark.usefixtures("_small_page")
def test_the_groups_of_the_selected_schedule_are_checked_in_turn():
    scales = [0.9, 0.8, 0.7, 0.6, 0.001]
    groups = [{"name": str(each), "match": str(each), "lr_scale": each} for each in scales]
    args = {"T_max": 100, "eta_min": 0.001}
    session = session_of(CLIMBS | {"args": args, "optimizer": {"groups": groups}})
    checks = run_page(session)[0].checks
    assert (checks.unchecked, checks.warnings) == (["climbs"], [])
    session.tab = "Checks"
    found = warning_in(session)
    assert (found.finding.code, found.finding.group) == ("floor-above-peak", "0.001")
    assert found.is_verified
    assert found.finding.fix


def test_more_fixes_than_the_page_keeps_findings_for_are_verified_in_turn(monkeypatch):
    monkeypatch.setattr(findings, "MAX_GROUPS", 1)
    session = session_of(*(CLIMBS | {"name": str(n), "lr": n} for n in range(1, 7)), tab="Checks")
    session.findings = LRUCache(8)
    warnings = run_page(session)[0].checks.warnings
    assert [(x.is_verified, len(x.finding.fix.schedules)) for x in warnings] == [(True, 1)] * 6


@pytest.mark.usefixtures("_small_page")
def test_two_compared_schedules_get_the_room_whichever_backends_are_chosen():
    session = session_of(COSINE, COSINE | {"name": "low", "peak_lr": 0.5})
    session.change_view(backends=["transformers", "optax"])
    session.compare_with("cosine", "low")
    plans = plans_in(traces.trace_lines(session))
    shared_pool().release(session)
    assert [line.is_sampled for line in plans.values()] == [False, False]
