"""The form for a schedule's optimizer and its parameter groups."""

import streamlit as st

from lrviz.analysis.edits import unique_name
from lrviz.model.errors import Path
from lrviz.model.fields import Data
from lrviz.model.limits import MAX_GROUPS
from lrviz.model.optimizer import OPTIMIZERS
from lrviz.ui.inputs import as_text, key_of, select, show_problems, split_list, text_input, text_row
from lrviz.ui.session import Session, put


def show_optimizer(session: Session, schedule: Path) -> None:
    path, settings = (*schedule, "optimizer"), session.timeline.optimizer
    name = session.typed((*path, "name")) or settings.name

    def choose(draft: Data, chosen: str) -> None:
        put(draft, (*path, "name"), chosen)
        put(draft, (*path, "betas" if chosen == "sgd" else "momentum"), None)

    select(
        session,
        (*path, "name"),
        OPTIMIZERS,
        name,
        lambda new: session.edit(lambda d: choose(d, new)),
    )
    defaults = {
        key: as_text(value)
        for key in ("weight_decay", "momentum", "epsilon", "loss_scale")
        if (value := getattr(settings, key)) is not None
    }
    text_row(session, path, "weight_decay", "momentum" if name == "sgd" else "epsilon", **defaults)
    if name != "sgd":
        betas = as_text(list(settings.betas))
        text_input(session, (*path, "betas"), placeholder=betas, parse=split_list)
        show_problems(session, (*path, "betas"))
    inherited = None if settings.spares_norm_layers else as_text(list(settings.no_decay)) or "none"
    text_input(
        session,
        (*path, "no_decay"),
        shown="none" if session.typed((*path, "no_decay")) == [] else None,
        placeholder=inherited,
        parse=lambda text: [] if text.strip().lower() == "none" else split_list(text),
    )
    show_problems(session, (*path, "no_decay"))
    text_row(session, path, "loss_scale", **defaults)
    _show_groups(session, (*path, "groups"))


def _show_groups(session: Session, path: Path) -> None:
    groups, trunk = session.typed(path), session.timeline.trunk
    if groups is None and trunk and trunk.optimizer.groups:
        st.caption("The parameter groups are the trunk's.")
        own = [group.to_data() for group in trunk.optimizer.groups]
        st.button("Give it its own groups", type="tertiary", on_click=session.set, args=(path, own))
        return
    groups = groups or []
    for index in range(len(groups)):
        with st.container(border=True, gap="xsmall", key=f"group-{index}"):
            text_row(session, (*path, index), "name", "lr_scale")
            text_input(session, (*path, index, "match"), parse=split_list)
            show_problems(session, (*path, index, "match"))
            st.button(
                "Remove group",
                key=key_of((*path, index, "remove")),
                type="tertiary",
                icon=":material/close:",
                on_click=session.remove,
                args=((*path, index), groups[index]),
            )
    st.button(
        "Add parameter group",
        help="Gives the parameters whose names match a scaled rate. The first match wins.",
        icon=":material/add:",
        type="tertiary",
        disabled=len(groups) >= MAX_GROUPS,
        on_click=session.append,
        args=(path, _new_group),
    )


def _new_group(groups: list[Data]) -> Data:
    name = unique_name("group" if groups else "backbone", (str(g.get("name")) for g in groups))
    return {"name": name, "match": [name], "lr_scale": 0.1}
