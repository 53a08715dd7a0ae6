"""The commands that open their files as one workspace: trace, export, fit, forecast, the page."""

import sys
from importlib import metadata

from lrviz.analysis import fit as fitting
from lrviz.analysis import forecast as forecasting
from lrviz.analysis.forecast.ranks import remarks_on
from lrviz.analysis.ports import trace_on
from lrviz.cli.options import load, parser_for, parser_with_files
from lrviz.cli.output import progress_bar, tell, tell_what_was_read
from lrviz.formats import csv_file, workspace_file
from lrviz.formats.targets import TARGETS, target_named
from lrviz.libraries.registry import LIBRARIES
from lrviz.model.errors import Inexpressible, listed
from lrviz.model.law import OWN, PUBLISHED
from lrviz.model.workspace import Workspace

_COMMANDS_HELP = """\
other commands, each with its own --help:
  lrviz trace FILE...               print the rate of every step as CSV
  lrviz compare FILE [OTHER]        compare the backends, two files, or a log with its plan
  lrviz export FILE... --to TARGET  print code or a config
  lrviz check FILE... [--json]      look for mistakes; exit 1 on a warning
  lrviz fit FILE...                 print the designed schedule that explains a log
  lrviz forecast FILE... [--law L]  print the loss that a schedule is predicted to lead to
"""


def trace(words: list[str]) -> bool:
    parser = parser_with_files(
        "trace",
        "Print step,lr for every update, or for a log's points.",
        "the schedule (default: the first)",
    )
    parser.add_argument(
        "--backend", metavar="B", help=f"{listed(LIBRARIES)} (default: its own, or torch)"
    )
    parser.add_argument("--group", help="a parameter group (default: the parameters in none)")
    options = parser.parse_intermixed_args(words)
    timeline = load(options.files, options).timeline(options.name)
    tell_what_was_read([timeline])
    with progress_bar() as progress:
        curve = trace_on(timeline, options.backend, options.group, progress)
    sys.stdout.writelines(csv_file.chunks({"lr": curve}))
    if curve.error:
        print(f"lrviz: stopped after {len(curve.lr):,} steps: {curve.error}", file=sys.stderr)
    return not curve.error


def export(words: list[str]) -> bool:
    parser = parser_with_files(
        "export",
        "Print a schedule as code, or the workspace as a file.",
        "the schedule (default: the first; for yaml and json, all)",
    )
    parser.add_argument("--to", metavar="TARGET", required=True, help=listed(TARGETS))
    parser.add_argument(
        "--nearest",
        action="store_true",
        help="where the target has no exact form, print its nearest, with a warning inside",
    )
    options = parser.parse_intermixed_args(words)
    target, workspace = target_named(options.to), load(options.files, options)
    is_whole = options.name is None and options.to.lower() in ("yaml", "json")
    tell_what_was_read(
        workspace.timelines.values() if is_whole else [workspace.timeline(options.name)]
    )
    if target is TARGETS["csv"]:  # in blocks, since it may not fit in memory
        with progress_bar() as progress:
            stop = csv_file.write(workspace.timeline(options.name), sys.stdout.write, progress)
        if stop:
            tell(f"lrviz: {stop}")
        return not stop
    with progress_bar() as progress:
        written = target.write(workspace, options.name, progress)
    if written.shortfall and not options.nearest:
        raise Inexpressible(f"{written.shortfall} For the nearest form, add --nearest.")
    sys.stdout.write(written.text)
    if written.shortfall:
        tell(f"This is only the nearest. {written.shortfall}")
    for line in (*written.losses, *written.conditions):
        tell(line)
    return True


def fit(words: list[str]) -> bool:
    parser = parser_with_files(
        "fit",
        "Print the simplest designed schedule that explains a log or a native one, as YAML.",
        "the schedule (default: the first log, or else the first native schedule)",
    )
    options = parser.parse_intermixed_args(words)
    workspace = load(options.files, options)
    timeline = fitting.timeline_to_fit(workspace, options.name)
    tell_what_was_read([timeline])
    with progress_bar() as progress:
        fitted = fitting.fit(workspace, timeline.name, progress)
    sys.stdout.write(workspace_file.to_yaml(fitted.workspace))
    tell(fitted.summary)
    return True


def forecast(words: list[str]) -> bool:
    parser = parser_with_files(
        "forecast",
        "Print step,loss: an estimate from a law of language-model pretraining.",
        "the schedule (default: the first)",
    )
    laws = listed([*PUBLISHED, OWN])
    parser.add_argument("--law", metavar="L", help=f"{laws} (default: the file's choice, or 100M)")
    options = parser.parse_intermixed_args(words)
    workspace = load(options.files, options)
    timeline = workspace.timeline(options.name)
    law = forecasting.law_named(options.law or workspace.view.law, workspace)
    tell_what_was_read([timeline])
    with progress_bar() as progress:
        result = forecasting.forecast_of(forecasting.traced_rates(timeline, progress), law)
    rows = zip(result.steps.tolist(), result.loss.tolist(), strict=True)
    sys.stdout.writelines(["step,loss\n", *(f"{step},{loss:.6f}\n" for step, loss in rows)])
    for remark in remarks_on(timeline, result, law):
        tell(remark)
    return True


def serve(words: list[str]) -> bool:
    parser = parser_for("", "Open the lrviz page.", "the schedule to select", _COMMANDS_HELP)
    parser.add_argument(
        "files", metavar="FILE", nargs="*", help="workspaces, scripts, configs or logs"
    )
    parser.add_argument("--port", metavar="N", type=int, help="default: 8501, or the next free one")
    parser.add_argument("--host", metavar="H", default="127.0.0.1", help="default: loopback only")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser")
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    options = parser.parse_intermixed_args(words)
    if options.version:
        print(f"lrviz {metadata.version('lrviz')}")
        return True

    # Imported only here: the other commands should not wait for Streamlit.
    from lrviz.recipes import OPENING
    from lrviz.ui.server import app

    workspace = load(options.files or [str(OPENING)], options)
    if options.name is not None:
        view = workspace.view.to_data() | {"selected": workspace.timeline(options.name).name}
        workspace = Workspace.from_data(workspace.to_data() | {"view": view})
    tell_what_was_read(workspace.timelines.values())
    app.serve(workspace, options.host, options.port, opens_browser=not options.no_browser)
    return True
