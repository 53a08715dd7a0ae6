"""Mounts a Plotly figure. Unlike st.plotly_chart, it reports zooms and offers PNG and SVG."""

import zlib
from collections.abc import Callable
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any

import streamlit as st

from lrviz.figures.chart import Zoom
from lrviz.figures.style import Json

# Plotly's Python package ships the library, so the page needs no outside host.
_PLOTLY = util.find_spec("plotly")
PLOTLY_FILE = Path(str(_PLOTLY and _PLOTLY.origin)).parent / "package_data" / "plotly.min.js"
PLOTLY_URL = f"lrviz/plotly-{metadata.version('plotly')}.min.js"

STATIC_FILES = {file.name: file for file in sorted(Path(__file__).with_name("static").iterdir())}
# Named by their content, so that a browser can keep them for good.
STATIC_URL = f"lrviz/static-{zlib.crc32(b''.join(map(Path.read_bytes, STATIC_FILES.values()))):x}"


@cache
def _component() -> Callable[..., Any]:
    script = Path(__file__).with_name("chart.js").read_text(encoding="utf-8")
    return st.components.v2.component("lrviz_chart", js=script, isolate_styles=False)


def show_chart(
    figure: Json,
    key: str,
    description: str,
    on_zoom: Callable[[Zoom | None], object] | None = None,
    on_click: Callable[[float], object] | None = None,
    reveals: str | None = None,
    selection: Json | None = None,
    on_move: Callable[[object], object] | None = None,
) -> None:
    """Draws a figure. Whenever `reveals` takes a new value, it is scrolled into view.

    With a `selection`, it has handles and a ghost.
    """

    def zoomed() -> None:
        match st.session_state[key].get("zoom"):
            case [int() | float() as left, int() | float() as right] if on_zoom and left < right:
                on_zoom((left, right))
            case "all" if on_zoom:
                on_zoom(None)

    def clicked() -> None:
        if on_click and isinstance(position := st.session_state[key].get("click"), int | float):
            on_click(position)

    def moved() -> None:
        if on_move:
            on_move(st.session_state[key].get("move"))

    options: Json = {"plotlyUrl": PLOTLY_URL, "description": description, "reports": bool(on_zoom)}
    options["reveals"] = reveals
    if selection:
        options |= {"selection": selection, "staticUrl": STATIC_URL}
    _component()(
        key=key,
        # In a list: Streamlit searches a dict for dataframes, and imports pandas.
        data=[{"pending": []} | figure | options],
        on_zoom_change=zoomed,
        on_click_change=clicked,
        on_move_change=moved,
    )
