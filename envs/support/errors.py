"""The error that tells a user's mistake from a fault of flyflea's."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PRIVATE = "_flyflea_agent_"
"""The name prefix of the packages that hold the user's files. No other process can import them."""

_ErrorTypes = type[BaseException] | tuple[type[BaseException], ...]
_MAX_QUOTED_CHARACTERS = 500


class UsageError(ValueError):
    """flyflea refuses what it was given. The message names the cause.

    Attributes:
        trace: The traceback of the user's own code, if that raised. It is text, so that it can
            come back from another process.
    """

    trace = ""
    _prefix = ""
    _advice = ""

    def cause(self) -> str:
        """Return the message without what callers have added to it."""
        return super().__str__()

    def reword(self, old: str, new: str) -> None:
        """Replace some text throughout the message."""
        self.args = tuple(
            part.replace(old, new) if isinstance(part, str) else part for part in self.args
        )
        self._prefix = self._prefix.replace(old, new)
        self._advice = self._advice.replace(old, new)

    def __str__(self) -> str:
        return f"{self._prefix}{self.cause()}{self._advice}"


@contextmanager
def prefixed(prefix: str = "", advice: str = "") -> Iterator[None]:
    """Add a `prefix` and any `advice` to the message of a UsageError that the block raises."""
    try:
        yield
    except UsageError as error:
        error._prefix = prefix + error._prefix
        error._advice += advice
        raise


def users_place(error: BaseException) -> str:
    """Return " (FILE, line N)" for the last frame of the user's code in a traceback, or ""."""
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith(PRIVATE):
            place = f" ({Path(frame.f_code.co_filename).name}, line {line})"
    return place


def users_failure(what: str, error: BaseException) -> UsageError:
    """Return the refusal for an error of the user's code. Its message starts with `what`."""
    message = str(error)[:_MAX_QUOTED_CHARACTERS]
    failure = UsageError(f"{what} {type(error).__name__}: {message}{users_place(error)}")
    failure.trace = "".join(traceback.format_exception(error))
    return failure


@contextmanager
def users_code(what: str, keep: _ErrorTypes = ()) -> Iterator[None]:
    """Turn what the user's code raises, except `keep`, into a `users_failure`.

    A `UsageError` that passes through the user's code is re-raised with the same additions, and
    keeps its class. `what` begins the message.
    """
    try:
        yield
    except keep:
        raise
    except UsageError as error:
        error.trace = error.trace or "".join(traceback.format_exception(error))
        error._prefix = f"{what} {type(error).__name__}: {error._prefix}"
        error._advice += users_place(error)
        raise
    except (Exception, SystemExit) as error:
        raise users_failure(what, error) from error
