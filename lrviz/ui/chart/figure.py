"""The Plotly figures, as plain data. chart.js adds the theme's colours."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lrviz.analysis.compare import TOLERANCE, difference
from lrviz.analysis.thin import thin
from lrviz.engine.job import Preview
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.curve import Curve, Rates, Steps
from lrviz.model.names import file_stem, short_names
from lrviz.model.quantities import format_number
from lrviz.ui.chart.axis import (
    COLOURS,
    NEUTRAL,
    Axis,
    Json,
    difference_layout,
    layout_of,
    rule_at,
    unit_across,
)
from lrviz.ui.chart.chart_text import chart_text, named
from lrviz.ui.chart.log_figure import log_traces, parting_marks
from lrviz.ui.chart.marks import Mark, add_marks
from lrviz.ui.chart.overlays import Overlay, right_end_with
from lrviz.ui.chart.points import compact, points_of
from lrviz.ui.labels import SHAPES
from lrviz.ui.state.log_pairs import Match
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line, Pair, derived

# Curves that agree lie on top of each other, so the first library's is a band under the others.
_STYLES: tuple[Json, ...] = (
    {"dash": "solid", "width": 5},
    {"dash": "dash", "width": 2},
    {"dash": "dot", "width": 2.5},
    {"dash": "solid", "width": 1},
    {"dash": "dashdot", "width": 1.5},
)
_BAND_OPACITY = 0.4
_MOST_MARKERS = 60
_HEADROOM = 3  # times the schedules' peak; a higher overlay would flatten them
_LEGEND = {"orientation": "h", "x": 0, "y": -0.16, "yanchor": "top", "font": {"size": 12}}
_LONGEST_IN_A_PICTURE = 60
_PREVIEW_LABEL = {
    **{"x": 1, "xref": "paper", "xanchor": "right", "y": 1, "yref": "paper", "yanchor": "top"},
    **{"text": "Preview", "showarrow": False, "opacity": 0.7},
}


def rate_figure(
    session: Session,
    lines: list[Line],
    overlays: list[Overlay],
    match: Match | None,
    marks: Sequence[Mark] = (),
) -> Json:
    unit, is_log = unit_across(session), session.view.scale == "log"
    visible = {line.timeline.name for line in lines}
    traces, labels = [], {}
    for line in lines:
        if not ((curve := line.curve or line.sketch) and len(curve.lr)):
            continue
        axis, trunk = Axis(line.timeline, unit), line.timeline.trunk
        first = line.timeline.branch_step if trunk and trunk.name in visible else 0
        twins = [
            c for t in lines if t.subject_key == line.subject_key and (c := t.curve or t.sketch)
        ]
        steps, rates = points_of(curve, twins, axis, session.zoom, first)
        traces.append(_trace(session, line, axis, steps, rates, session.zoom))
        if len(twins) == 1 and traces[-1]["opacity"] < 1:
            # With nothing on top of it, a band would look like a stale curve.
            traces[-1]["opacity"] = 1
            traces[-1]["line"]["width"] /= 2
        if line.group is not None and line.index == session.selected:
            labels[line.group] = _group_label(_group_name(line), traces[-1], is_log)

    traces = [each | {"showlegend": False} for each in traces + log_traces(session, match)]
    ceiling = None if is_log else _HEADROOM * _highest(traces)
    extras, escapes = _overlay_traces(session, overlays, ceiling)
    kept = traces + [each for each in extras if each["uid"] not in escapes]
    traces += extras
    layout = layout_of(session, unit, "Learning rate")
    if extras:  # unlike the schedules, they have no buttons to name them
        layout |= {"showlegend": True, "legend": _LEGEND}
    layout["yaxis"]["type"] = session.view.scale
    layout["yaxis"]["uirevision"] = f"{session.view.scale} {session.zoom_revision}"
    if escapes:
        layout["yaxis"]["autorangeoptions"] = {"clipmax": 1.3 * _highest(kept)}
    if not is_log and _highest(kept) >= 0.01:
        layout["yaxis"]["tickformat"] = ".6~g"
    if is_log and (lowest := _lowest_worth_showing(traces)):
        layout["yaxis"]["autorangeoptions"] = {"clipmin": lowest / 2}
    span = session.zoom or (0, right_end_with(session, overlays))
    if session.selected in session.shown:
        layout |= _marks(session, Axis(session.timeline, unit), span)
    add_marks(layout, session, [*parting_marks(match), *marks, *escapes.values()])
    layout["annotations"] += filter(None, labels.values())
    if any(line.is_previewed for line in lines):
        layout["annotations"].append(_PREVIEW_LABEL)
    if streamed := [line for line in lines if line.sketch and not line.is_previewed]:
        # The axis does not grow with the curve.
        ends = [float(Axis(x.timeline, unit).position(x.timeline.total - 1)) for x in streamed]
        layout["xaxis"]["autorangeoptions"] = {"include": ends}
    pending = [_uid(line) for line in lines if line.is_pending and not line.sketch]
    figure = {"data": traces, "layout": layout, "pending": pending, "span": span}
    return figure | {"picture": _picture(session, [x for x in lines if x.curve or x.sketch])}


def _picture(session: Session, lines: list[Line]) -> Json:
    """A saved chart has no buttons to explain it, so its legend names each colour and each dash."""
    names = short_names(session.workspace.timelines, _LONGEST_IN_A_PICTURE)
    drawn, entries = {line.index for line in lines}, []
    for index, timeline in session.shown.items():
        look: Json = {"line": {"color": COLOURS[index], "width": 3}}
        if timeline.log:
            look = {"mode": "markers", "marker": {"color": COLOURS[index], "size": 7}}
        if timeline.log or index in drawn:
            entries.append(("Schedule", names[timeline.name], look))
    if any(line.group is not None for line in lines):
        look = {"line": {"color": NEUTRAL, "width": 1}}
        entries.append(("Schedule", "Thinner: their parameter groups", look))
    for name, library in LIBRARIES.items():
        if any(line.library is library for line in lines):
            look = _style_of(name)
            look["line"]["color"] = NEUTRAL
            entries.append(("Traced by", library.label, look))
    legend = [
        {"mode": "lines", "name": chart_text(name), "legendgroup": title, **look}
        for title, name, look in entries
    ]
    stem = file_stem(session.timeline.name, session.workspace.timelines)
    return {"legend": legend, "name": f"lrviz_{stem}".rstrip("_")}


def _highest(traces: list[Json]) -> float:
    return max((y or 0.0 for trace in traces for y in trace["y"]), default=0.0)


def _overlay_traces(
    session: Session, overlays: list[Overlay], ceiling: float | None
) -> tuple[list[Json], dict[str, Mark]]:
    """Also, by uid, a mark at the top of each one that is left to run off the chart."""
    traces, escapes = [], {}
    for number, overlay in enumerate(overlays):
        line, uid = overlay.line, f"overlay{number}"
        curve = line.curve or line.sketch
        if not curve or not len(curve.lr) or _last_step(curve) < overlay.first_step:
            continue
        # On its own length, which may be longer than its schedule's.
        axis = Axis(replace(line.timeline, total=line.job.request.steps), unit_across(session))
        steps, rates = points_of(curve, [curve], axis, session.zoom, overlay.first_step)
        look = {"line": overlay.style.line, "marker": {"size": 6}, "opacity": 1}
        trace = _trace(session, line, axis, steps, rates, session.zoom)
        traces.append(trace | look | {"uid": uid} | named(overlay.label))
        if overlay.may_leave_chart and ceiling and (top := _highest([trace])) > ceiling:
            step, label = int(steps[trace["y"].index(top)]), f"↑ up to {format_number(top, 3)}"
            escapes[uid] = Mark(line.timeline, step, label, overlay.style.colour, has_rule=False)
    return traces, escapes


def _last_step(curve: Curve) -> int:
    return int(curve.steps[-1]) if isinstance(curve, Preview) else len(curve.lr) - 1


def dash_of(backend: str) -> str:
    return str(_style_of(backend)["line"]["dash"])


def _style_of(backend: str) -> Json:
    order = list(LIBRARIES).index(backend)
    return {"line": dict(_STYLES[order]), "opacity": _BAND_OPACITY if order == 0 else 1}


def _group_name(line: Line) -> str:
    return short_names(filter(None, line.timeline.group_names), 24)[str(line.group)]


def _group_label(group: str, trace: Json, is_log: bool) -> Json | None:
    index = len(trace["y"]) // 3
    if not trace["y"] or not (rate := trace["y"][index]):
        return None
    place = {"x": trace["x"][index], "y": math.log10(rate) if is_log else rate}
    text = {"text": chart_text(group), "font": {"color": trace["line"]["color"]}}
    return place | text | {"showarrow": False, "xanchor": "left", "yanchor": "bottom"}


def _lowest_worth_showing(traces: list[Json]) -> float | None:
    """Leaves out torch's stand-in for a first rate of 0, which would stretch a log axis."""
    rates = [y for trace in traces for y in trace["y"][1:] if y]
    stand_in = 1e-7 * max(rates, default=0)
    firsts = [y for trace in traces for y in trace["y"][:1] if y and y > stand_in]
    return min(rates + firsts, default=None)


def difference_figure(session: Session, pairs: list[Pair], pending: Sequence[Line] = ()) -> Json:
    unit, traces = unit_across(session), []
    for pair in pairs:
        key = ("difference", pair.reference.job.request)
        steps, gaps = derived(pair.curves[1], key, partial(_thinned_difference, pair))
        trace = _trace(session, pair.other, Axis(pair.other.timeline, unit), steps, gaps, None)
        traces.append(trace | _thin_line(trace, pair.other))
    peak = pairs[0].comparison.peak if pairs else session.usual_peak
    layout = difference_layout(session, TOLERANCE * peak)
    return {"data": traces, "layout": layout, "pending": [_uid(line) for line in pending]}


def setting_figure(session: Session, title: str, series: Iterable[tuple[Line, Rates]]) -> Json:
    """Something other than the rate, for each of a schedule's groups."""
    unit, traces = unit_across(session), []
    for line, values in series:
        steps = thin(values, buckets=250)
        trace = _trace(session, line, Axis(line.timeline, unit), steps, values[steps], None)
        traces.append(trace | _thin_line(trace, line))
    layout = layout_of(session, unit, title)
    layout["margin"]["t"] = 8
    is_small = _highest(traces) < 0.01
    layout["yaxis"] |= {"tickformat": ".6~e" if is_small else ".6~g", "rangemode": "normal"}
    return {"data": traces, "layout": layout, "pending": []}


def _thin_line(trace: Json, line: Line) -> Json:
    return {
        "line": {"color": trace["line"]["color"], "width": 1.5},
        "opacity": 0.5 if line.group else 1,
    }


def _thinned_difference(pair: Pair) -> tuple[Steps, Rates]:
    gaps = difference(*pair.curves)
    steps = thin(gaps, buckets=250)
    return steps, gaps[steps]


def _uid(line: Line) -> str:
    return f"s{line.index}g{line.timeline.group_names.index(line.group)}{line.library.name}"


def _trace(
    session: Session,
    line: Line,
    axis: Axis,
    steps: Steps,
    values: Rates,
    zoom: tuple[float, float] | None,
) -> Json:
    style = _style_of(line.library.name)
    style["line"]["color"] = COLOURS[line.index]
    short = [session.label(line.timeline.name), line.library.label]
    if line.group is not None:
        style["line"]["width"] *= 0.6
        short.insert(1, _group_name(line))
    x = axis.position(steps)
    in_view = np.count_nonzero((x >= zoom[0]) & (x <= zoom[1])) if zoom else len(x)
    return {
        "type": "scatter",
        "uid": _uid(line),
        "mode": "lines+markers" if in_view <= _MOST_MARKERS else "lines",
        **named(f"{line.subject} · {line.library.label}", " · ".join(short)),
        "x": steps.tolist() if np.array_equal(x, steps) else x.tolist(),
        "y": compact(values),
        "customdata": steps.tolist(),
        "marker": {"size": style["line"]["width"] + 4},
        **style,
    }


def _marks(session: Session, axis: Axis, span: tuple[float, float]) -> Json:
    """The selected schedule's phases, and the clicked step."""
    timeline, colour = session.timeline, COLOURS[session.selected]
    warmup_end = timeline.warmup.stop if timeline.warmup else 0
    spans = [("Warmup", 0, warmup_end)]
    spans += [(SHAPES[p.shape], max(p.start, warmup_end), p.stop) for p in timeline.phases]
    shapes: list[Json] = []
    annotations: list[Json] = []
    for label, start, stop in spans:
        x0, x1 = (float(axis.position(min(step, timeline.total - 1))) for step in (start, stop))
        if x1 <= x0:
            continue
        shading = {"fillcolor": colour, "opacity": 0.03 if len(shapes) % 2 else 0.08}
        box = {"type": "rect", "x0": x0, "x1": x1, "y0": 0, "y1": 1, "yref": "paper"}
        shapes.append(box | shading | {"layer": "below", "line": {"width": 0}})
        x0, x1 = max(x0, span[0]), min(x1, span[1])
        place = {"x": (x0 + x1) / 2, "y": 1, "yref": "paper", "yanchor": "bottom", "room": x1 - x0}
        annotations.append(place | {"text": label, "showarrow": False, "opacity": 0.7})
    if session.marked_step is not None:
        shapes.append(rule_at(float(axis.position(session.marked_step)), colour))
    return {"shapes": shapes, "annotations": annotations}
