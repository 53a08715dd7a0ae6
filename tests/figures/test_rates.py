"""The main figure, drawn from plain records with no page."""

import numpy as np
import plotly.graph_objects as go
import pytest

import lrviz
from lrviz.engine.job import Request
from lrviz.figures.chart import Chart
from lrviz.figures.details import setting_figure
from lrviz.figures.rates import rate_figure
from lrviz.figures.series import Mark, Series
from lrviz.figures.style import MISTAKE, library_style
from lrviz.figures.traces import thin_points
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.log import column_of
from lrviz.model.workspace import View
from tests.support.designs import workspace


def log_of(steps, lr, run):
    columns = {"steps": column_of(np.array(steps)), "lr": column_of(np.array(lr))}
    return workspace({"name": "run", "log": columns}, run=run)


def test_a_traced_curve_is_drawn_at_its_own_rates_under_its_name_as_text():
    plan = workspace({"name": "<b>a</b>", "peak_lr": 0.1, "phases": [{"shape": "cosine"}]})
    timeline, curve = plan.timeline(), lrviz.trace(plan)
    line = Series(0, timeline, None, Request.of(timeline, LIBRARIES["torch"]), curve)
    [trace] = go.Figure(rate_figure(Chart(plan, plan.view), [line])["data"]).data
    assert trace.name == "&lt;b&gt;a&lt;/b&gt; · torch"
    assert trace.x == tuple(range(100))
    assert trace.y == pytest.approx(curve.lr.tolist(), rel=1e-8)


def test_a_setting_that_never_changes_is_drawn_to_its_own_scale():
    plan = workspace({"name": "a", "peak_lr": 0.1})
    line = Series(0, plan.timeline(), None, Request.of(plan.timeline(), LIBRARIES["torch"]))
    for values, mode in [(np.full(100, 3e-6), "tozero"), (np.linspace(0.85, 0.95, 100), "normal")]:
        figure = setting_figure(Chart(plan, plan.view), "Decay", [(line, values)])
        assert figure["layout"]["yaxis"]["rangemode"] == mode


def test_no_two_libraries_share_a_line_style():
    assert len({library_style(name, MISTAKE) for name in LIBRARIES}) == len(LIBRARIES)


@pytest.mark.parametrize(
    ("axis", "positions"),
    [
        ("steps", [10, 20, 300]),
        ("epochs", [1, 2, 30]),
        ("samples", [40, 80, 1200]),
        ("tokens", [80, 160, 2400]),
    ],
)
def test_points_lie_on_every_axis_even_past_the_runs_end(axis, positions):
    run = {"steps": 100, "steps_per_epoch": 10, "batch_size": 4, "sequence_length": 2}
    chart = Chart(log_of((10, 20, 300), (0.9, 0.8, 0.7), run), View(axis=axis, scale="log"))
    [points] = rate_figure(chart, [])["data"]
    assert (points["mode"], points["x"]) == ("markers", pytest.approx(positions))


def test_a_zoom_or_a_mark_brings_back_points_that_thinning_left_out():
    steps = np.arange(100_000)
    log = log_of(steps, 1 - steps / 1e5, {"steps": 100_000})

    def drawn(zoom=None, marks=()):
        return {*rate_figure(Chart(log, log.view, zoom=zoom), [], marks=marks)["data"][0]["x"]}

    assert len(drawn()) < 600
    assert {*range(5000, 5101)} <= drawn(zoom=(5000, 5100))
    assert drawn(marks=[Mark(log.timeline(), 5003, "here", MISTAKE)]) - drawn() == {5003}


def test_thinning_keeps_a_small_spike_and_a_sparse_stretch():
    steps = np.concatenate([np.arange(500_000), np.arange(500_000, 1_000_000, 50_000)])
    rates = 1 - steps / 1e6
    rates[123_456] += 0.01
    kept = thin_points(steps, rates)
    assert len(kept) < 600
    assert {0, 123_456, *range(500_001, 500_010)} <= {*kept.tolist()}
