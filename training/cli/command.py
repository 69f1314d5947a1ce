"""Runs a command so that a mistake ends in a short message and exit status 2. A fault of ours is not caught."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from envs.support import UsageError, extras
from envs.support.errors import users_failure, users_place
from envs.support.progress import say
from training.cli.terminal import report
from training.runs.signals import handling_signals

Main = Callable[[Sequence[str]], int | None]


class _Signalled(KeyboardInterrupt):
    """Ctrl-C or SIGTERM. Both unwind the command, so that it cleans up."""


def _raise(number: int, frame: object) -> None:
    raise _Signalled(number)


def status_of(main: Main, arguments: Sequence[str]) -> int:
    """Call `main` and return its exit status."""
    try:
        with handling_signals(_raise):
            return main(arguments) or 0
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UsageError, OSError, extras.MissingExtraError) as error:
        report(error)
        return 2
    except Exception as error:
        if not users_place(error):
            raise
        report(users_failure("your code raised", error))
        return 2
    except KeyboardInterrupt as stop:
        say("interrupted")
        return 128 + (stop.args[0] if isinstance(stop, _Signalled) else signal.SIGINT)


def run(main: Main) -> NoReturn:
    sys.exit(status_of(main, sys.argv[1:]))
