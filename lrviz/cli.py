"""The command line. Results go to stdout; progress and errors go to stderr."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from typing import NoReturn

from tqdm import tqdm

import lrviz
from lrviz.analysis.compare import compare, differing_settings
from lrviz.analysis.porting import built, ports_of, trace_on
from lrviz.backends import BACKENDS, home_of
from lrviz.engine.job import Request, WorkerError
from lrviz.engine.tracing import Progress, trace_all
from lrviz.formats import csv_file
from lrviz.formats.targets import TARGETS, target_named
from lrviz.model.curve import Curve
from lrviz.model.errors import InputError, did_you_mean, listed, quote
from lrviz.model.timeline import Timeline
from lrviz.model.workspace import Workspace

_FOUND_A_FAULT, _BAD_INPUT, _WORKER_FAILED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 3, 130, 141

_COMMANDS_HELP = """\
other commands, each with its own --help:
  lrviz trace FILE              print the rate of every step as CSV
  lrviz compare FILE [OTHER]    compare the backends, or two files
  lrviz export FILE --to TARGET print code or a config
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        unknown = message.removeprefix("unrecognized arguments: ").split()[0].partition("=")[0]
        guess = did_you_mean(unknown, self._option_string_actions) if "unrecog" in message else ""
        raise InputError(f"{message}. {guess or f'See {self.prog} --help.'}")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # exported Python is UTF-8 on every system
    try:
        code = _COMMANDS[words[0]](words[1:]) if words and words[0] in _COMMANDS else _serve(words)
        sys.stdout.flush()
    except (InputError, WorkerError) as error:
        print(f"lrviz: {error}", file=sys.stderr)
        return _BAD_INPUT if isinstance(error, InputError) else _WORKER_FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # As with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return code


def _parser(command: str, description: str, name_help: str, epilog: str = "") -> _Parser:
    parser = _Parser(
        prog=f"lrviz {command}".strip(),
        description=description,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--name", help=name_help)
    parser.add_argument("--steps", metavar="N", help="the run's length, in place of the file's")
    parser.add_argument("--steps-per-epoch", metavar="N", help="the updates in one epoch")
    return parser


def _load(path: str | list[str], options: argparse.Namespace) -> Workspace:
    return lrviz.load(path, options.steps, options.steps_per_epoch)


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    """Shown after a second, and only on a terminal."""
    with tqdm(
        unit=" steps", unit_scale=True, delay=1, leave=False, disable=None, miniters=0
    ) as bar:

        def show(done: int, total: int, loading: list[str]) -> None:
            labels = [BACKENDS[name].label for name in loading]
            bar.total = total
            bar.set_description(f"Loading {listed(labels, 'and')}" if labels else "Tracing", False)
            bar.update(done - bar.n)

        yield show


def _traced(requests: list[Request]) -> list[Curve]:
    with _progress_bar() as progress:
        return trace_all(requests, progress)


def _trace(words: list[str]) -> int:
    parser = _parser(
        "trace", "Print step,lr for every update.", "the schedule (default: the first)"
    )
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "--backend", metavar="B", help=f"{listed(BACKENDS)} (default: its own, or torch)"
    )
    parser.add_argument("--group", help="a parameter group (default: the parameters in none)")
    options = parser.parse_args(words)
    timeline = _load(options.file, options).timeline(options.name)
    with _progress_bar() as progress:
        curve = trace_on(timeline, options.backend, options.group, progress)
    sys.stdout.writelines(csv_file.chunks({"lr": curve}))
    if curve.error:
        print(f"lrviz: stopped after {len(curve.lr):,} steps: {curve.error}", file=sys.stderr)
    return _FOUND_A_FAULT if curve.error else 0


def _compare(words: list[str]) -> int:
    parser = _parser(
        "compare",
        "Compare the backends on a file's schedules, or two files. Exits 1 if they disagree.",
        "the schedule (default: all of one file, or the first of each of two)",
    )
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("other", metavar="OTHER", nargs="?")
    options = parser.parse_intermixed_args(words)
    verdicts = _compare_files(options) if options.other else _compare_backends(options)
    all_agree = True
    for agree, line in verdicts:
        print(line, flush=True)
        all_agree &= agree
    return 0 if all_agree else _FOUND_A_FAULT


def _compare_backends(options: argparse.Namespace) -> Iterator[tuple[bool, str]]:
    workspace = _load(options.file, options)
    for name in workspace.timelines if options.name is None else [options.name]:
        timeline = workspace.timeline(name)
        home = home_of(timeline)
        ports = dict(ports_of(timeline))
        usable = {backend: port for backend, port in ports.items() if isinstance(port, Timeline)}
        home.require()
        for group in timeline.group_names:
            first, *rest = _traced([Request.of(port, b, group) for b, port in usable.items()])
            subject = quote(name) + (f", group {quote(group)}" if group else "")
            if built(first, timeline).error and not rest:
                yield False, f"{subject}: stopped after {len(first.lr):,} steps with {first.error}"
            for backend, curve in zip(list(usable)[1:], rest, strict=True):
                result = compare(first, curve, timeline.peak * timeline.scale_of(group))
                yield result.agree, f"{subject}: {result.verdict(home.label, backend.label)}"
        for backend in (each for each in ports if each not in usable):
            yield True, f"{quote(name)}: not compared on {backend.label}. {ports[backend]}"


def _compare_files(options: argparse.Namespace) -> Iterator[tuple[bool, str]]:
    paths = options.file, options.other
    timelines = [_load(path, options).timeline(options.name) for path in paths]
    for group in dict.fromkeys(timelines[0].group_names + timelines[1].group_names):
        # Without that group, a file gives those parameters its main curve.
        requests = [
            Request.of(t, home_of(t), group if group in t.group_names else None) for t in timelines
        ]
        first, second = map(built, _traced(requests), timelines)
        result = compare(first, second)
        yield result.agree, (f"Group {quote(group)}: " if group else "") + result.verdict(*paths)
    for key, values in differing_settings(timelines[0].optimizer, timelines[1].optimizer).items():
        yield False, f"{key} differs: {values[0]} in {paths[0]}, {values[1]} in {paths[1]}"


def _export(words: list[str]) -> int:
    parser = _parser(
        "export",
        "Print a schedule as code, or the workspace as a file.",
        "the schedule (default: the first; for yaml and json, all)",
    )
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--to", metavar="TARGET", required=True, help=listed(TARGETS))
    options = parser.parse_args(words)
    target, workspace = target_named(options.to), _load(options.file, options)
    with _progress_bar() as progress:
        text = target.write(workspace, options.name, progress).exact_text()
    sys.stdout.write(text)
    return 0


def _serve(words: list[str]) -> int:
    parser = _parser("", "Open the lrviz page.", "the schedule to select", _COMMANDS_HELP)
    parser.add_argument("files", metavar="FILE", nargs="*", help="workspace files to open")
    parser.add_argument("--port", metavar="N", type=int, help="default: 8501, or the next free one")
    parser.add_argument("--host", metavar="H", default="127.0.0.1", help="default: loopback only")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser")
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    first = words[0] if words and not words[0].startswith("-") else ""
    if first and not os.path.exists(first) and (guess := did_you_mean(first, _COMMANDS)):
        raise InputError(f"{quote(first)} is neither a file nor a command. {guess}")
    options = parser.parse_intermixed_args(words)
    if options.version:
        print(f"lrviz {metadata.version('lrviz')}")
        return 0

    # Imported only here: the other commands should not wait for Streamlit.
    from lrviz.recipes import OPENING
    from lrviz.ui.server import serve

    workspace = _load(options.files or [str(OPENING)], options)
    if options.name is not None:
        view = workspace.view.to_data() | {"selected": workspace.timeline(options.name).name}
        workspace = Workspace.from_data(workspace.to_data() | {"view": view})
    serve(workspace, options.host, options.port, opens_browser=not options.no_browser)
    return 0


_COMMANDS: dict[str, Callable[[list[str]], int]] = {
    "trace": _trace,
    "compare": _compare,
    "export": _export,
}
