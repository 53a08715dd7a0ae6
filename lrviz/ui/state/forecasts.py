"""The forecast of each shown schedule, for the Forecast tab."""

from dataclasses import dataclass
from functools import partial

from lrviz.analysis.curve_cache import derived
from lrviz.analysis.forecast import Forecast, forecast_of, law_named, rates_of
from lrviz.model.curve import Curve
from lrviz.model.errors import InputError
from lrviz.model.law import OWN, Law
from lrviz.model.timeline import Timeline
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line


@dataclass(frozen=True)
class Entry:
    """One shown schedule's forecast."""

    index: int
    timeline: Timeline
    curve: Curve | None  # if the page still holds it
    forecast: Forecast


def chosen_law(session: Session) -> tuple[str, Law]:
    """The law that forecasts, and its name. An undo can take a chosen own law away."""
    name = "100M" if session.view.law == OWN and not session.workspace.law else session.view.law
    return name, law_named(name, session.workspace)


def entries_for(
    session: Session, lines: list[Line], law: Law
) -> tuple[list[Entry], dict[int, str]]:
    """The forecasts of the schedules that are traced, and by index why any is refused."""
    entries, refusals = [], {}
    for index, timeline in session.shown.items():
        try:
            if entry := _entry(session, index, timeline, lines, law):
                entries.append(entry)
        except InputError as error:
            refusals[index] = str(error)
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
    curve, key = next((x.curve for x in own if x.curve), None), (own[0].request.whole, constants)
    if (forecast := session.forecasts.get(key)) is None and curve:
        forecast = session.forecasts[key] = _forecast(curve, timeline.name, law)
    return Entry(index, timeline, curve, forecast) if forecast else None


def _forecast(curve: Curve, name: str, law: Law) -> Forecast:
    return forecast_of(rates_of(curve, name), law)
