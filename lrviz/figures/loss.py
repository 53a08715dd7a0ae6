"""The figures of the loss: each schedule's forecast, and how a calibrated law fits its runs."""

from collections.abc import Mapping

import numpy as np

from lrviz.analysis.forecast import Forecast
from lrviz.analysis.forecast.calibration import Calibration
from lrviz.figures.chart import Chart
from lrviz.figures.style import COLOURS, Json, Style, chart_text, layout_of
from lrviz.model.curve import Rates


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
                traces.append(_trace(name, x[part], forecast.loss[part]) | look)
    layout = _for_loss(layout_of(chart, "Predicted loss"))
    layout["xaxis"] |= {"range": [left, right], "fixedrange": True, "uirevision": f"{left} {right}"}
    return {"data": traces, "layout": layout}


def calibration_figure(chart: Chart, calibration: Calibration) -> Json:
    """Each run's measured loss, with the fitted law's."""
    traces = []
    for number, each in enumerate(calibration.runs):
        run, colour = each.run, COLOURS[number % len(COLOURS)]
        points = {"mode": "markers", "marker": {"color": colour, "size": 5, "opacity": 0.5}}
        line = Style(colour, width=1.5).look | {"showlegend": False}
        traces.append(_trace(run.name, run.steps, run.loss) | points)
        traces.append(_trace(f"{run.name}, fitted", run.steps, each.fitted) | line)
    layout = _for_loss(layout_of(chart, "Measured and fitted loss", unit="steps"))
    layout |= {"showlegend": True, "legend": {"x": 1, "xanchor": "right", "y": 1}}
    return {"data": traces, "layout": layout | {"hovermode": "closest"}}


def _for_loss(layout: Json) -> Json:
    layout["yaxis"] |= {"tickformat": ".4~f", "rangemode": "normal", "labelalias": {}}
    return layout | {"height": 280}


def _trace(name: str, x: object, loss: Rates) -> Json:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": chart_text(name),
        "x": np.asarray(x).tolist(),
        "y": np.round(loss, 5).tolist(),
        "hovertemplate": "%{y:.4f}",
    }
