"""The command line. Results go to stdout; progress and errors go to stderr."""

import io
import os
import sys
from collections.abc import Callable, Sequence

from lrviz.cli import check, commands, compare
from lrviz.engine.job import WorkerError
from lrviz.model.errors import InputError, did_you_mean, quote

_FOUND_A_FAULT, _BAD_INPUT, _WORKER_FAILED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 3, 130, 141

# Each returns whether all was well.
_COMMANDS: dict[str, Callable[[list[str]], bool]] = {
    "trace": commands.trace,
    "compare": compare.compare,
    "export": commands.export,
    "check": check.check,
    "fit": commands.fit,
    "forecast": commands.forecast,
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # exported Python is UTF-8 on every system
    try:
        is_well = _run(words)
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
    return 0 if is_well else _FOUND_A_FAULT


def _run(words: list[str]) -> bool:
    first = words[0] if words and not words[0].startswith("-") else ""
    if first in _COMMANDS:
        return _COMMANDS[first](words[1:])
    if first and not os.path.exists(first) and (guess := did_you_mean(first, _COMMANDS)):
        raise InputError(f"{quote(first)} is neither a file nor a command. {guess}")
    return commands.serve(words)
