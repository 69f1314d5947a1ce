"""Parses a command's flags, runs the command, and reports its errors.

A user's mistake gives a short message and exit status 2. A bug in flyflea is not caught, so it
keeps its traceback.
"""

import argparse
import dataclasses
import inspect
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

from envs.support import UsageError, checks, extras, say
from envs.support.errors import users_failure, users_place
from training.cli.terminal import report
from training.runs.signals import handling_signals
from training.settings import Rules, checked, field_rules, field_types, flag

Main: TypeAlias = Callable[[Sequence[str]], int | None]
"""A command. It takes the arguments, and returns its exit status, or None for success."""

_EXIT_USAGE_ERROR = 2
_EXIT_SIGNAL_BASE = 128
"""As in a shell, a command that a signal has ended exits with this plus the signal's number."""


# Reading the flags


class _Parser(argparse.ArgumentParser):
    """A parser that raises a UsageError where argparse would print a message and exit."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See --help.")


def _help_text(rules: Rules, repeats: bool) -> str:
    """Return what --help says about a setting, from the `rules` that `setting` declared."""
    text = rules["doc"]
    if repeats and "positional" not in rules:
        text += "; may be repeated"
    default = rules["default"]
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    if default is not None and default is not False and default != "":
        text += f" (default: {default})"
    return text.replace("%", "%%")  # argparse treats the text as a format string.


def _placeholder(rules: Rules, kind: object) -> str:
    """Return what stands for a setting's value in --help."""
    if rules.get("shown"):
        return rules["shown"]
    if rules.get("choices"):
        return "|".join(rules["choices"])
    return "X" if kind is float else "N"


def _add_setting(parser: _Parser, name: str, rules: Rules, kind: object) -> None:
    """Add the argument for one setting. Its value stays text until `checked` converts it."""
    repeats = kind == tuple[str, ...]
    text = _help_text(rules, repeats)
    placeholder = _placeholder(rules, kind)
    if "positional" in rules:
        parser.add_argument(name, nargs="*", metavar=placeholder, help=text, default=[])
    elif kind is bool:
        parser.add_argument(flag(name), action="store_true", help=text)
    else:
        action = "append" if repeats else "store"
        parser.add_argument(flag(name), action=action, metavar=placeholder, help=text)


def _description(cls: type) -> str:
    """Return the docstring of a class of settings, or of its nearest base that has one."""
    for base in cls.__mro__:
        # A dataclass without a docstring is given its signature as one.
        if base.__doc__ and not base.__doc__.startswith(f"{base.__name__}("):
            return inspect.cleandoc(base.__doc__)
    return ""


def _respelled(argument: str, flags: Sequence[str]) -> str:
    """Return an argument with its flag in the standard spelling, as --max-steps for --max_steps.

    An argument that is no flag is returned unchanged.
    """
    if not argument.startswith("--"):
        return argument
    name, equals, value = argument.partition("=")
    return checks.pick(name, flags, "flag") + equals + value


def parse_flags(cls: Any, program: str, arguments: Sequence[str]) -> dict[str, Any]:
    """Read a command's arguments. With --help, print the help and exit.

    Args:
        cls: The command's dataclass of settings. Each field that `setting` declares is a flag,
            and its attribute `_example` has the arguments of the example in --help.
        program: The command as the user types it.
        arguments: The words that follow it.

    Returns:
        The checked settings that the arguments give, without defaults for the others.

    Raises:
        UsageError: If a flag is unknown, or a value is wrong.
    """
    parser = _Parser(
        program,
        description=_description(cls),
        epilog=f"example: {program} {cls._example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,  # This keeps the example whole.
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    kinds = field_types(cls)
    rules_by_name = field_rules(cls)
    flags = ["--help"]
    for field in dataclasses.fields(cls):
        rules = rules_by_name.get(field.name, {})
        if "doc" not in rules:
            continue
        _add_setting(parser, field.name, rules, kinds[field.name])
        if "positional" not in rules:
            flags.append(flag(field.name))

    respelled = [_respelled(argument, flags) for argument in arguments]
    parsed = parser.parse_intermixed_args(respelled)
    # A positional setting that was left out is an empty list.
    typed_values = {name: value for name, value in vars(parsed).items() if value != []}
    return checked(cls, typed_values)


# Running and ending


class _SignalReceived(KeyboardInterrupt):
    """Raised on Ctrl-C or SIGTERM, so that the command cleans up. It holds the signal's number."""


def _raise_signal_received(number: int, frame: object) -> NoReturn:
    """Handle a signal by unwinding the command."""
    raise _SignalReceived(number)


def status_of(main: Main, arguments: Sequence[str]) -> int:
    """Call a command, print the message of any user error, and return the exit status."""
    try:
        with handling_signals(_raise_signal_received):
            return main(arguments) or 0
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. Point stdout at the null device, so that
        # Python's flush at exit does not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UsageError, OSError, extras.MissingExtraError) as error:
        report(error)
        return _EXIT_USAGE_ERROR
    except Exception as error:
        if not users_place(error):  # The traceback does not pass through the user's code.
            raise
        report(users_failure("your code raised", error))
        return _EXIT_USAGE_ERROR
    except KeyboardInterrupt as stop:
        say("interrupted")
        number = stop.args[0] if isinstance(stop, _SignalReceived) else signal.SIGINT
        return _EXIT_SIGNAL_BASE + number


def run(main: Main) -> NoReturn:
    """Call a command with this process's arguments, and exit with its status."""
    sys.exit(status_of(main, sys.argv[1:]))
