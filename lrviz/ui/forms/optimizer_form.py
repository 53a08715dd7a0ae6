"""The form for a schedule's optimizer and its parameter groups."""

import math
import re
from functools import partial

import streamlit as st

from lrviz.analysis.edits import unique_name
from lrviz.formats.context import parse_value
from lrviz.model.errors import Path
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_GROUPS
from lrviz.model.optimizer import NAMES, OPTIMIZERS, argument_defaults, takes_weight_decay
from lrviz.model.optimizer_classes import SPEED_FLAGS
from lrviz.ui.forms.inputs import key_of, quiet_button, select, show_problems, text_input, text_row
from lrviz.ui.input_text import as_text
from lrviz.ui.labels import Field, plain
from lrviz.ui.state.draft import put, switch
from lrviz.ui.state.session import Session

_CHOICES = {name: OPTIMIZERS.get(name, name) for name in NAMES}


def _keys_of(name: str) -> dict[str, str]:
    """The keys that not every optimizer takes, each with what it means for this one."""
    common = ("momentum",) if name == "sgd" else ("betas", "epsilon") * (name in OPTIMIZERS)
    common += ("weight_decay",) * takes_weight_decay(name)
    return {key: key for key in common} | {k: f"{k} of {name}" for k in ("args", "third_party")}


def parse_arguments(text: str) -> Data | None:
    """Reads arguments typed as in a call: `alpha=0.9, betas=(0.9, 0.99)`. A bare name is True."""
    args = {}
    for item in re.split(
        r"[,;]\s*(?=[A-Za-z_]\w*\s*(?:[=:]|[,;]\s*[A-Za-z_]|$))", text.strip(" ,;")
    ):
        key, *value = re.split(r"\s*[=:]\s*", item.strip(), maxsplit=1)
        parsed = parse_value(value[0]) if value else True
        is_plain = isinstance(parsed, bool | int | list | tuple | None) or (
            isinstance(parsed, float) and math.isfinite(parsed)
        )
        args[key] = parsed if is_plain else value[0].strip("'\"")
    return args if text.strip(" ,;") else None


def _arguments_text(args: Data | None) -> str:
    def shown(value: object) -> str:
        return as_text(value) if isinstance(value, float) else str(value)

    return ", ".join(f"{key}={shown(value)}" for key, value in (args or {}).items())


def _show_choice(session: Session, path: Path, name: str) -> None:
    settings = session.timeline.optimizer

    def choose(chosen: str) -> None:
        session.edit(lambda d: switch(d, (*path, "name"), chosen, lambda n: _keys_of(n or name)))

    def accept(draft: Data) -> None:
        put(draft, (*path, "name"), name)
        put(draft, (*path, "third_party"), None)

    select(session, (*path, "name"), _CHOICES, name, choose)
    if settings.rate_quirk:
        st.warning(plain(settings.rate_quirk))
    if settings.third_party:
        st.warning(
            f"{plain(settings.third_party)} is not kept. Exported code has {settings.label} in its "
            "place, and says so."
        )
        st.button(f"Use {settings.label}", on_click=session.edit, args=(accept,))


def show_optimizer(session: Session, schedule: Path) -> None:
    """Draws the form for the optimizer and its groups."""
    path, settings = (*schedule, "optimizer"), session.timeline.optimizer
    name = typed if (typed := session.typed((*path, "name"))) in NAMES else settings.name
    _show_choice(session, path, name)
    defaults = {
        key: as_text(value)
        for key in ("weight_decay", "momentum", "epsilon", "loss_scale")
        if (value := getattr(settings, key)) is not None
    }
    keys = _keys_of(name)
    if row := [key for key in ("weight_decay", "momentum", "epsilon") if key in keys]:
        text_row(session, path, *row, **defaults)
    if "betas" in keys:
        text_row(session, path, "betas", betas=as_text(list(settings.betas)))
    known = {k: v for k, v in argument_defaults(name).items() if k not in SPEED_FLAGS}
    text_input(
        session,
        (*path, "args"),
        field=Field("Arguments", f"As in a call. The defaults: {plain(_arguments_text(known))}."),
        shown=_arguments_text(session.typed((*path, "args"))),
        placeholder=_arguments_text(settings.args) or "the defaults",
        parse=parse_arguments,
    )
    show_problems(session, (*path, "args"))
    inherited = None if settings.spares_norm_layers else as_text(list(settings.no_decay)) or "none"
    text_input(session, (*path, "no_decay"), placeholder=inherited)
    show_problems(session, (*path, "no_decay"))
    text_row(session, path, "loss_scale", **defaults)
    if not session.timeline.loop:  # which builds its own
        _show_groups(session, (*path, "groups"))


def _show_groups(session: Session, path: Path) -> None:
    groups, parent = session.typed(path), session.timeline.parent
    if groups is None and parent and parent.optimizer.groups:
        st.caption("The parameter groups are the parent's.")
        own = [group.to_data() for group in parent.optimizer.groups]
        st.button("Give it its own groups", type="tertiary", on_click=session.set, args=(path, own))
        return
    groups = groups or []
    for index in range(len(groups)):
        with st.container(border=True, gap="xsmall", key=f"group-{index}"):
            text_row(session, (*path, index), "name", "lr_scale")
            text_row(session, (*path, index), "match")
            remove = partial(session.remove, (*path, index), groups[index])
            quiet_button("Remove group", "close", remove, key=key_of((*path, index, "remove")))
    about = "Gives the parameters whose names match a scaled rate. The first match wins."
    add = partial(session.append, path, _new_group)
    quiet_button("Add parameter group", "add", add, help=about, disabled=len(groups) >= MAX_GROUPS)


def _new_group(groups: list[Data]) -> Data:
    name = unique_name("group" if groups else "backbone", (str(g.get("name")) for g in groups))
    return {"name": name, "match": [name], "lr_scale": 0.1}
