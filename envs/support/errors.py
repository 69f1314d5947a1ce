"""The error that tells a user's mistake from a fault of flyflea's."""

from collections.abc import Iterator
from contextlib import contextmanager


class UsageError(ValueError):
    """flyflea refuses what it was given. The message names the cause."""

    trace = ""
    """If the user's own code raised, its traceback. It is text so that it can come back from another process."""


@contextmanager
def prefixed(prefix: str, advice: str = "") -> Iterator[None]:
    """Add where it happened, and perhaps what to do, to the message of any UsageError."""
    try:
        yield
    except UsageError as error:
        explained = UsageError(f"{prefix}{error}{advice}")
        explained.trace = error.trace
        raise explained from error.__cause__
