"""The command line. Results go to stdout; progress and errors go to stderr."""

import io
import os
import sys
from collections.abc import Sequence

from lrviz.cli.parser import parse
from lrviz.engine.job import WorkerError
from lrviz.model.errors import InputError

_FOUND_A_FAULT, _BAD_INPUT, _WORKER_FAILED, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 3, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # exported Python is UTF-8 on every system
    try:
        options = parse(list(sys.argv[1:] if argv is None else argv))
        is_well = options.run(options)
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
