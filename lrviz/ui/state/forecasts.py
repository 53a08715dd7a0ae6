"""The forecast of each shown schedule, and the figures of the Forecast tab."""

import html
from dataclasses import dataclass
from functools import partial

import numpy as np

from lrviz.analysis.forecast import Forecast, forecast_of, rates_of
from lrviz.analysis.forecast.calibration import Calibration
from lrviz.model.curve import Curve, Rates
from lrviz.model.errors import InputError
from lrviz.model.law import OWN, PUBLISHED, Law
from lrviz.model.limits import MAX_SCHEDULES
from lrviz.model.timeline import Timeline
from lrviz.ui.chart.axis import COLOURS, Axis, Json, layout_of, right_end, unit_across
from lrviz.ui.state.results import Results
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line, derived

_forecasts = Results[Forecast](MAX_SCHEDULES * (len(PUBLISHED) + 2))


@dataclass(frozen=True)
class Entry:
    index: int
    timeline: Timeline
    curve: Curve | None  # if the page still holds it
    forecast: Forecast


def chosen_law(session: Session) -> tuple[str, Law]:
    """An undo can take the workspace's own law away while it is chosen."""
    name, own = session.view.law, session.workspace.law
    if name == OWN:
        return (OWN, own) if own else ("100M", PUBLISHED["100M"])
    return name, PUBLISHED[name]


def entries_for(
    session: Session, lines: list[Line], law: Law
) -> tuple[list[Entry], dict[int, str]]:
    """Those whose curve is traced, or has been, and by index why any other has no forecast."""
    entries, refusals = [], {}
    for index, timeline in session.shown.items():
        try:
            entry = _entry(session, index, timeline, lines, law)
        except InputError as error:
            refusals[index] = str(error)
        else:
            entries += [entry] if entry else []
    return entries, refusals


def _entry(
    session: Session, index: int, timeline: Timeline, lines: list[Line], law: Law
) -> Entry | None:
    constants = law.model_dump_json(exclude={"meta"})
    if timeline.log:
        logged = timeline.log.curve
        compute = partial(_forecast, logged, timeline.name, law)
        return Entry(index, timeline, logged, derived(logged, ("forecast", constants), compute))
    own = [line for line in lines if line.subject_key == (index, None)]
    if not own:
        return None
    curve, key = (
        next((x.curve for x in own if x.curve), None),
        (own[0].job.request.whole, constants),
    )
    if (forecast := _forecasts.get(session, key)) is None and curve:
        forecast = _forecasts.keep(session, key, _forecast(curve, timeline.name, law))
    return Entry(index, timeline, curve, forecast) if forecast else None


def _forecast(curve: Curve, name: str, law: Law) -> Forecast:
    return forecast_of(rates_of(curve, name), law)


def forecast_figure(session: Session, entries: list[Entry]) -> Json:
    unit, traces = unit_across(session), []
    left, right = session.zoom or (0.0, right_end(session))
    for entry in entries:
        forecast, axis = entry.forecast, Axis(entry.timeline, unit)
        # Earlier than anything that the law has seen, it gives a loss in the hundreds.
        late = int(np.searchsorted(forecast.steps, forecast.steps[-1] // 2))
        first = max(min(forecast.first_seen, late), _index_before(axis, forecast, left))
        stop = _index_before(axis, forecast, right) + 2
        beyond = [each.step for each in forecast.extrapolations[:1]] or [forecast.steps[-1] + 1]
        split = int(np.searchsorted(forecast.steps, beyond[0]))
        parts = {"solid": slice(first, min(split + 1, stop)), "dot": slice(max(first, split), stop)}
        for dash, part in parts.items():
            if len(steps := forecast.steps[part]) > (dash == "solid"):
                name = session.label(entry.timeline.name) + ", extrapolated" * (dash == "dot")
                line = {"color": COLOURS[entry.index], "dash": dash, "width": 2}
                traces.append(_trace(name, axis.position(steps), forecast.loss[part], line=line))
    layout = _layout(layout_of(session, unit, "Predicted loss"))
    layout["xaxis"] |= {"range": [left, right], "fixedrange": True, "uirevision": f"{left} {right}"}
    return {"data": traces, "layout": layout, "pending": []}


def _index_before(axis: Axis, forecast: Forecast, position: float) -> int:
    return max(int(np.searchsorted(axis.position(forecast.steps), position, side="right")) - 1, 0)


def fit_figure(session: Session, calibration: Calibration) -> Json:
    traces = []
    for number, each in enumerate(calibration.runs):
        run, colour = each.run, COLOURS[number % len(COLOURS)]
        points = {"mode": "markers", "marker": {"color": colour, "size": 5, "opacity": 0.5}}
        line = {"line": {"color": colour, "width": 1.5}, "showlegend": False}
        traces.append(_trace(run.name, run.steps, run.loss, **points))
        traces.append(_trace(f"{run.name}, fitted", run.steps, each.fitted, **line))
    layout = _layout(layout_of(session, "steps", "Measured and fitted loss"))
    layout |= {"showlegend": True, "legend": {"x": 1, "xanchor": "right", "y": 1}}
    return {"data": traces, "layout": layout | {"hovermode": "closest"}, "pending": []}


def _layout(layout: Json) -> Json:
    layout["margin"]["t"], layout["height"] = 8, 280
    layout["yaxis"] |= {"tickformat": ".4~f", "rangemode": "normal", "labelalias": {}}
    return layout


def _trace(name: str, x: object, loss: Rates, **look: object) -> Json:
    return {
        "type": "scatter",
        "mode": "lines",
        "name": html.escape(name, quote=False),  # Plotly reads names as HTML
        "x": np.asarray(x).tolist(),
        "y": np.round(loss, 5).tolist(),
        "hovertemplate": "%{y:.4f}",
        **look,
    }
