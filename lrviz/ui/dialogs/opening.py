"""The Open or paste dialog. It asks for what the files leave out, and keeps all that was given."""

import re
from dataclasses import dataclass, field

import streamlit as st

from lrviz.analysis import edits
from lrviz.formats.opening import Source, open_together
from lrviz.formats.reading import Missing, Question, Values
from lrviz.model.errors import InputError
from lrviz.model.run import Run
from lrviz.ui.dialogs.common import close
from lrviz.ui.inputs import showing_refusal
from lrviz.ui.run_form import parse_run_length
from lrviz.ui.session import Session, example
from lrviz.ui.wording import FIX_FIRST, plain

_BY_CONTENT, _ADD, _REPLACE = (
    "Add a log, replace with a plan",
    "Add to this workspace",
    "Replace this workspace",
)
_MOST_NAMED = 3  # in the message; the inputs below it name them all


@dataclass
class _Asked:
    """The questions so far. They are about one text and one set of files."""

    about: tuple[str, ...]
    questions: dict[str, Question] = field(default_factory=dict)
    reason: str = ""


def show(session: Session) -> None:
    with st.form("opening", border=False):
        files = st.file_uploader(
            "Scripts, notebooks, configs, logs or workspaces",
            accept_multiple_files=True,
            help="Several open together, such as a plan and its log. Code is read, never run.",
        )
        text = st.text_area(
            "Or paste one",
            key="pasted",
            height=130,
            placeholder="scheduler = CosineAnnealingLR(optimizer, T_max=1000)",
            help="A piece of a script, a config, a command, rows of a log, or a share link.",
        )
        messages, questions = st.container(), st.container()
        with st.container(horizontal=True, vertical_alignment="bottom"):
            way = _choose_way(session)
            is_submitted = st.form_submit_button("Open", type="primary")

    about = (text, *(file.file_id for file in files))
    asked: _Asked | None = st.session_state.get("asked")
    if asked is None or asked.about != about:
        # An answer that was meant for other files would silently change these.
        st.session_state.asked = asked = _Asked(about)
    if is_submitted:
        sources = [Source(file.name, file.getvalue()) for file in files]
        sources += [Source("", text)] if text.strip() else []
        asked.reason = ""
        with messages, showing_refusal(in_form_words=False):
            try:
                with st.spinner("Reading…"):
                    _open(session, sources, _answers(asked), way)
            except Missing as missing:
                asked.questions |= {question.name: question for question in missing.questions}
                asked.reason = _reason_for(missing)
            else:
                del st.session_state.asked
                close(session)
    if asked.reason:
        messages.info(plain(asked.reason), icon=":material/help:")
    with questions:
        _ask(list(asked.questions.values()))


def _choose_way(session: Session) -> str:
    """The first is the default: keep what a log is to be held against, and drop the example."""
    workspace = session.workspace
    if session.problems:
        ways = [_REPLACE]
    elif (workspace.run, workspace.schedules) == (example().run, example().schedules):
        ways = [_REPLACE, _ADD]
    elif edits.has_only_logs(workspace):
        ways = [_ADD, _REPLACE]
    else:
        ways = [_BY_CONTENT, _ADD, _REPLACE]
    help_text = f"Adding needs valid inputs. {FIX_FIRST}" if session.problems else ""
    return st.radio(
        "Add or replace",
        ways,
        horizontal=True,
        width="stretch",
        help=help_text or "Either way, Undo brings this workspace back.",
    )


def _reason_for(missing: Missing) -> str:
    if (count := len(missing.questions)) <= _MOST_NAMED:
        return missing.reason
    return f"The rate depends on {count} values that were not given."


def _ask(questions: list[Question]) -> None:
    across = 2 if len(questions) <= 4 else 3
    for start in range(0, len(questions), across):
        row = questions[start : start + across]
        for question, column in zip(row, st.columns(across), strict=False):
            column.text_input(
                _label_of(question),
                question.suggestion,
                key=_key_of(question),
                placeholder="may stay empty" if question.may_be_empty else question.about,
                help=plain(f"{question.about[:1].upper()}{question.about[1:]}."),
                autocomplete="off",
            )


def _label_of(question: Question) -> str:
    """A screen reader gets a label with its escapes, so a name that needs none has none."""
    is_harmless = re.fullmatch(r"(?!.*www\.)[a-z\d]+([._][a-z\d]+)*", question.name, re.IGNORECASE)
    return question.name if is_harmless else plain(question.name)


def _key_of(question: Question) -> str:
    return f"answer-{question.name.encode(errors='replace').hex()}"


def _answers(asked: _Asked) -> Values:
    """One that is needed but empty is left out, so that it is asked for again."""
    answers = {
        name: typed
        for name, question in asked.questions.items()
        if (typed := st.session_state.get(_key_of(question), "").strip()) or question.may_be_empty
    }
    length = parse_run_length(answers.get("steps", ""))
    if length and "steps" not in length:  # 3 epochs, as the sidebar takes it
        del answers["steps"]
        return Values(answers, Run.from_data(length))
    return Values(answers | length)


def _open(session: Session, sources: list[Source], values: Values, way: str) -> None:
    """Changes the session only once everything has been read and fits together."""
    if not sources:
        raise InputError("Choose a file, or paste something.")
    workspace = session.workspace
    opened = open_together(sources, values, None if way == _REPLACE else workspace.run)
    if way == _ADD or (way == _BY_CONTENT and edits.has_only_logs(opened)):
        session.replace(edits.joined(workspace, opened), selected=len(workspace.schedules))
        session.reset_zoom()
    else:
        session.open(opened)
