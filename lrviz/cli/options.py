"""Opens files with the options that every command takes."""

import argparse

import lrviz
from lrviz.model.errors import InputError, quote
from lrviz.model.workspace import Workspace


def values_in(options: argparse.Namespace) -> dict[str, str]:
    """What --set gives, by name."""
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
    """The files as one workspace."""
    return lrviz.load(paths, options.steps, options.steps_per_epoch, values_in(options))
