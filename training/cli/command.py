"""Runs a command so that a mistake ends in a short message and exit status 2. A fault of ours is not caught."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from envs.support import UsageError, extras
from training.cli.terminal import report

Main = Callable[[Sequence[str]], int | None]


def status_of(main: Main, arguments: Sequence[str]) -> int:
    """Call `main` and return its exit status."""
    try:
        return main(arguments) or 0
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UsageError, OSError, extras.MissingExtraError) as error:
        report(error)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT


def run(main: Main) -> NoReturn:
    sys.exit(status_of(main, sys.argv[1:]))
