"""The dialog that adds a published schedule."""

import streamlit as st

from lrviz.model.quantities import format_number, plural
from lrviz.recipes import Recipe, recipes
from lrviz.ui.dialogs.common import finish
from lrviz.ui.forms.inputs import showing_refusal
from lrviz.ui.labels import plain, source_of
from lrviz.ui.state.session import Session


def show(session: Session) -> None:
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
            workspace = add(recipe, session.workspace)
            session.reset_zoom()
            finish(session, workspace, selected=-1)
