"""The tabs' figures: differences between curves, an optimizer's setting, and the loss."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import cycle

import numpy as np

from lrviz.analysis.compare import TOLERANCE
from lrviz.analysis.curve_cache import derived
from lrviz.analysis.forecast import Forecast
from lrviz.analysis.forecast.calibration import Calibration
from lrviz.analysis.log_comparison import LogComparison
from lrviz.figures.chart import Chart
from lrviz.figures.series import Pair, Series
from lrviz.figures.style import (
    COLOURS,
    MISTAKE,
    NEUTRAL,
    Json,
    Style,
    chart_text,
    layout_of,
    rule_at,
)
from lrviz.figures.traces import highest, line_trace, log_trace, thin, thin_points
from lrviz.model.curve import Curve, Rates, Steps


def difference_figure(chart: Chart, pairs: list[Pair], peak: float) -> Json:
    """Each pair's difference, against the tolerance for `peak`."""
    traces = []
    for pair in pairs:
        key = ("difference", pair.reference.request)
        points = derived(pair.curves[1], key, partial(_thinned_difference, *pair.curves))
        traces.append(_thin_line(chart, pair.other, *points))
    return {"data": traces, "layout": _difference_layout(chart, peak)}


def gap_figure(chart: Chart, index: int, comparison: LogComparison) -> Json:
    """The difference of the log at `index` from its plan."""
    kept = thin_points(comparison.steps, comparison.gaps, rows=4)
    trace = log_trace(chart, index, comparison.steps[kept], comparison.gaps[kept])
    trace["marker"]["size"] = 4
    layout, axis = _difference_layout(chart, comparison.peak), chart.axis(chart.shown[index])
    if comparison.first_step_apart is not None:
        layout["shapes"].append(rule_at(float(axis.position(comparison.first_step_apart)), MISTAKE))
    return {"data": [trace], "layout": layout}


def setting_figure(chart: Chart, title: str, series: Iterable[tuple[Series, Rates]]) -> Json:
    """Something other than the rate, such as the momentum, for each of a schedule's groups."""
    traces = [_thin_line(chart, line, *_thinned(values)) for line, values in series]
    layout, is_small = layout_of(chart, title), highest(traces) < 0.01
    is_flat = len({y for trace in traces for y in trace["y"]}) < 2  # Plotly would show -1 to 1
    layout["yaxis"] |= {
        "tickformat": ".6~e" if is_small else ".6~g",
        "rangemode": "tozero" if is_flat else "normal",
    }
    return {"data": traces, "layout": layout}


def _difference_layout(chart: Chart, peak: float) -> Json:
    """To the tolerance's scale: on its own, float32 rounding would fill the chart."""
    layout, allowed = layout_of(chart, "Difference"), TOLERANCE * peak
    for limit in (-allowed, allowed):
        rule = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": limit, "y1": limit}
        layout["shapes"].append(rule | {"line": {"color": NEUTRAL, "width": 1, "dash": "dot"}})
    layout["yaxis"]["autorangeoptions"] = {"include": [-1.2 * allowed, 1.2 * allowed]}
    return layout


def _thin_line(chart: Chart, line: Series, steps: Steps, values: Rates) -> Json:
    style = Style(COLOURS[line.index], width=1.5, opacity=0.5 if line.group else 1)
    # These figures do not zoom with the main one.
    return line_trace(replace(chart, zoom=None), line, steps, values) | style.look


def _thinned_difference(first: Curve, second: Curve) -> tuple[Steps, Rates]:
    shared = min(len(first.lr), len(second.lr))
    return _thinned(second.lr[:shared] - first.lr[:shared])


def _thinned(values: Rates) -> tuple[Steps, Rates]:
    steps = thin(values, buckets=250)
    return steps, values[steps]


def forecast_figure(chart: Chart, forecasts: Mapping[int, Forecast]) -> Json:
    """The predicted loss of the schedules at these indices, dotted where it is extrapolated."""
    traces, (left, right) = [], chart.zoom or (0.0, chart.right_end)
    for index, forecast in forecasts.items():
        timeline = chart.shown[index]
        x = chart.axis(timeline).position(forecast.steps)
        first, last = np.maximum(np.searchsorted(x, [left, right], side="right") - 1, 0)
        # Earlier than anything that the law has seen, it gives a loss in the hundreds.
        late = int(np.searchsorted(forecast.steps, forecast.steps[-1] // 2))
        first, stop = max(min(forecast.first_seen, late), first), last + 2
        beyond = [each.step for each in forecast.extrapolations[:1]] or [forecast.steps[-1] + 1]
        split = int(np.searchsorted(forecast.steps, beyond[0]))
        parts = {"solid": slice(first, min(split + 1, stop)), "dot": slice(max(first, split), stop)}
        for dash, part in parts.items():
            if len(x[part]) > (dash == "solid"):
                name = chart.labels[timeline.name] + ", extrapolated" * (dash == "dot")
                look = Style(COLOURS[index], dash).look
                traces.append(_loss_trace(name, x[part], forecast.loss[part]) | look)
    layout = _for_loss(layout_of(chart, "Predicted loss"))
    layout["xaxis"] |= {"range": [left, right], "fixedrange": True, "uirevision": f"{left} {right}"}
    return {"data": traces, "layout": layout}


def calibration_figure(chart: Chart, calibration: Calibration) -> Json:
    """Each run's measured loss, with the fitted law's."""
    traces = []
    for run, fitted, colour in zip(calibration.runs, calibration.fitted, cycle(COLOURS)):
        points = {"mode": "markers", "marker": {"color": colour, "size": 5, "opacity": 0.5}}
        line = Style(colour, width=1.5).look | {"showlegend": False}
        traces.append(_loss_trace(run.name, run.steps, run.loss) | points)
        traces.append(_loss_trace(f"{run.name}, fitted", run.steps, fitted) | line)
    layout = _for_loss(layout_of(chart, "Measured and fitted loss", unit="steps"))
    layout |= {"showlegend": True, "legend": {"x": 1, "xanchor": "right", "y": 1}}
    return {"data": traces, "layout": layout | {"hovermode": "closest"}}


def _for_loss(layout: Json) -> Json:
    layout["yaxis"] |= {"tickformat": ".4~f", "rangemode": "normal", "labelalias": {}}
    return layout | {"height": 280}


def _loss_trace(name: str, x: object, loss: Rates) -> Json:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": chart_text(name),
        "x": np.asarray(x).tolist(),
        "y": np.round(loss, 5).tolist(),
        "hovertemplate": "%{y:.4f}",
    }
