"""The dialogs that add a ready-made schedule: a library's own scheduler, or a published recipe."""

import streamlit as st

from lrviz.analysis import edits
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.errors import listed
from lrviz.model.quantities import format_number, plural
from lrviz.model.run import Run
from lrviz.recipes import Recipe, recipes
from lrviz.recipes.picker import ENTRIES
from lrviz.ui.forms.inputs import showing_refusal
from lrviz.ui.labels import plain, source_of
from lrviz.ui.state.session import Session


def show_schedulers(session: Session) -> None:
    """Draws the scheduler picker."""
    libraries = listed((each.label for each in LIBRARIES.values()), "and")
    label = st.selectbox(
        "Scheduler",
        list(ENTRIES),
        index=None,
        placeholder=f"Search {len(ENTRIES)} schedulers",
        filter_mode="contains",
        help=f"Those of {libraries}, and of five trainers.",
    )
    with showing_refusal():
        if label:
            LIBRARIES[ENTRIES[label].backend].require()
            st.caption(plain(ENTRIES[label].summary))
            schedule = ENTRIES[label].schedule(session.workspace.run, session.usual_peak)
            if steps := Run.from_data(schedule.get("run", {})).assumed_epoch:
                st.info(
                    "It counts epochs, and the run does not say how long one is. "
                    f"Until it does, an epoch is assumed to be {plural(steps, 'step')}."
                )
        if st.button("Add scheduler", type="primary", disabled=not label) and label:
            session.replace(edits.added(session.workspace, schedule), selected=-1)


def show_recipes(session: Session) -> None:
    """Draws the Recipes dialog."""
    name = st.selectbox(
        "Recipe", list(recipes()), help="It is added as a schedule that you can edit."
    )
    recipe, total = recipes()[name], session.workspace.run.total
    peak = format_number(recipe.workspace.timeline().peak, 3)
    st.markdown(f"**Peak {peak}, {plural(recipe.total, 'step')}.** {plain(recipe.meta['summary'])}")
    st.caption(
        source_of(recipe.meta) + " Check the optimizer's settings against it before you train."
    )
    add = Recipe.fitted_to
    if recipe.total != total:
        ways = {
            f"Fit it to this run of {plural(total, 'step')}": Recipe.fitted_to,
            "Adopt its run for the workspace": Recipe.adopted_by,
            "Give it a run of its own": Recipe.beside,
        }
        help_text = "Fitting keeps each length's share of the run, and the rates."
        add = ways[st.radio("Its run has another length", list(ways), help=help_text)]
        if add is Recipe.adopted_by and not recipe.has_batch_of(session.workspace):
            st.caption(f"The run gets {plural(recipe.total, 'step')}. Its batch and data stay.")
    if st.button("Add recipe", type="primary"):
        with showing_refusal():
            session.replace(add(recipe, session.workspace), selected=-1)
            session.reset_zoom()
