"""What the chart needs for the selected schedule's handles, and what their moves do."""

from lrviz.model.errors import InputError
from lrviz.ui.chart.axis import COLOURS, Json, unit_across
from lrviz.ui.chart.moves import Move, alone, edit_for, placed_handles, with_value
from lrviz.ui.server.preview_route import KEY_HEADER, PAGE_KEY, PREVIEW_URL
from lrviz.ui.state.session import Session
from lrviz.ui.state.traces import Line


def selection_of(session: Session, lines: list[Line]) -> Json:
    """The selected schedule as static/editing.js takes it."""
    name, unit = session.timeline.name, unit_across(session)
    own = [line for line in lines if line.index == session.selected]
    selection: Json = {
        "name": name,
        "uid": f"s{session.selected}g",  # how those of its lines begin
        "colour": COLOURS[session.selected],
        # A ghost is left when `version` changes while `subject` stays.
        "subject": [name, unit, session.zoom_revision, own[0].library.name if own else None],
        "version": str(hash(own[0].job.request.whole)) if own else None,
        "gesture": session.gesture,
        "answered": session.answered_move,
        "handles": [],
    }
    if own and session.timeline.is_designed and not session.problems:
        view = {"axis": unit, "backends": list(session.view.backends)}
        selection |= {
            "handles": placed_handles(session.workspace, name, unit),
            "workspace": alone(session.workspace, name) | {"view": view},
            "route": {"url": PREVIEW_URL, "headers": {KEY_HEADER: PAGE_KEY}},
        }
    return selection


def take_move(session: Session, message: object) -> None:
    """The moves of one gesture each start from where it began, so that one undo takes it back."""
    match message:
        case {"id": str(identity), "gesture": str(gesture), "move": data}:
            session.answered_move = identity
        case _:
            return
    try:
        move = Move.from_data(data)
        if session.problems or move.schedule != session.timeline.name:
            return  # the page has changed under the pointer
        with session.revising(gesture):
            if edit := edit_for(session.workspace, unit_across(session), move):
                with_value(session.workspace, *edit)  # a refused move must leave no bad draft
                session.set(*edit)
    except InputError as error:
        session.notice = f"The handle cannot go there. {error}"
