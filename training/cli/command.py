"""Runs a command so that a mistake ends in a short message and exit status 2."""

import os
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from envs.extras import MissingExtraError
from training.cli.terminal import plain

Main = Callable[[Sequence[str]], int | None]


def command_line(module: str, *arguments: object) -> str:
    """Return a command that a shell reads back as these arguments."""
    return shlex.join(["python", "-m", f"training.{module}", *map(str, arguments)])


def status_of(main: Main, arguments: Sequence[str]) -> int:
    """Call `main` and return its exit status."""
    try:
        return main(arguments) or 0
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError, MissingExtraError, MemoryError) as error:
        message = "\n".join(map(plain, (str(error) or type(error).__name__).split("\n")))
        print(f"error: {message}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 128 + signal.SIGINT


def run(main: Main) -> NoReturn:
    sys.exit(status_of(main, sys.argv[1:]))
