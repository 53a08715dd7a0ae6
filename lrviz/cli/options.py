"""The options that every command takes, and opening files with them."""

import argparse
from typing import NoReturn

import lrviz
from lrviz.model.errors import InputError, did_you_mean, quote
from lrviz.model.workspace import Workspace


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        unknown = message.removeprefix("unrecognized arguments: ").split()[0].partition("=")[0]
        guess = did_you_mean(unknown, self._option_string_actions) if "unrecog" in message else ""
        raise InputError(f"{message}. {guess or f'See {self.prog} --help.'}")


def parser_for(
    command: str, description: str, name_help: str, epilog: str = ""
) -> argparse.ArgumentParser:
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
    parser.add_argument(
        "--set",
        metavar="NAME=VALUE",
        action="append",
        default=[],
        help="a value that a file leaves open, or a log's counts or offset; may be repeated",
    )
    return parser


def parser_with_files(command: str, description: str, name_help: str) -> argparse.ArgumentParser:
    parser = parser_for(command, description, name_help)
    parser.add_argument("files", metavar="FILE", nargs="+", help="several are opened together")
    return parser


def values_in(options: argparse.Namespace) -> dict[str, str]:
    values = {}
    for setting in options.set:
        name, mark, value = setting.partition("=")
        if not (name.strip() and mark):
            raise InputError(
                f"--set is {quote(setting)}, but it must be NAME=VALUE, as in epochs=3."
            )
        values[name] = value
    return values


def load(paths: list[str], options: argparse.Namespace) -> Workspace:
    return lrviz.load(paths, options.steps, options.steps_per_epoch, values_in(options))
