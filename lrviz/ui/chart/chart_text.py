"""Users' text in a Plotly figure."""

import html

from lrviz.ui.chart.axis import Json


def chart_text(text: str) -> str:
    """Shows exactly `text`, on one line. Plotly would read it as HTML, and as a template."""
    return html.escape(" ".join(text.split()), quote=False).replace("%{", "%&#123;")


def named(name: str, short: str | None = None) -> Json:
    """A trace's name, and what pointing at it says."""
    hover = "%{y:.6~e} at step %{customdata:,}"
    return {
        "name": chart_text(name),
        "hovertemplate": f"{hover}<extra>{chart_text(short or name)}</extra>",
    }
