"""Progress bars and notes for the user. Both go to stderr, which leaves stdout to results."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

from tqdm import TqdmWarning, tqdm

Progress: TypeAlias = Callable[[float], None]
"""A callback that is told how much of some work is done. It may stop the work by raising."""

_UNSAFE_CHARACTERS = re.compile(
    "["
    "\x00-\x1f\x7f-\x9f"  # control characters
    "\u2028-\u202e\u2066-\u2069"  # line separators, and marks that turn the direction of text
    "\ud800-\udfff"  # surrogates, which stand for undecodable bytes in a file's name
    "]"
)
_BAR_STYLE = {
    "bar_format": "{l_bar}{bar}| {elapsed}, {remaining} to go",
    "delay": 0.5,
    "mininterval": 0.5,
}
_LOG_STYLE = {
    "bar_format": "{desc} {percentage:.0f}% after {elapsed}\n",
    "delay": 5,
    "mininterval": 20,
    "position": 0,
}
_STDERR = 2


def plain(text: object) -> str:
    """Return text with its control characters escaped, so that it is safe to print."""
    return _UNSAFE_CHARACTERS.sub(
        lambda match: match[0].encode("unicode_escape").decode(), str(text)
    )


def _write_to_stderr(write: Callable[[], object]) -> None:
    """Call `write`. If nobody reads stderr any more, write to the terminal, if there is one.

    Ctrl-C also ends a reader such as `tee`, and the user must still learn what was saved.
    """
    try:
        write()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
        with suppress(OSError):
            os.dup2(os.open("/dev/tty", os.O_WRONLY), _STDERR)
        write()


def say(*lines: str) -> None:
    """Tell the user something that is not a result."""
    text = "\n".join(map(plain, lines))

    def write() -> None:
        if sys.stderr.isatty():
            tqdm.write(text, file=sys.stderr)  # This keeps a progress bar below the text.
        else:
            print(text, file=sys.stderr)

    _write_to_stderr(write)


@contextmanager
def progress_bar(description: str, total: float = 1) -> Iterator[Progress]:
    """Show a bar in a terminal or a notebook, and a line now and then in a log.

    Quick work shows nothing.

    Args:
        description: What is being done.
        total: The amount of the whole work.

    Yields:
        A function that takes the amount that is done so far.
    """
    # A notebook without widgets gets a bar of text, and needs no warning about that.
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):
        from tqdm.auto import tqdm

    can_redraw = sys.stderr.isatty() or "ipykernel" in sys.modules
    style = _BAR_STYLE if can_redraw else _LOG_STYLE
    bar = tqdm(desc=description, total=total, miniters=0, smoothing=0, **style)

    def show(done: float) -> None:
        _write_to_stderr(lambda: bar.update(min(done, total) - bar.n))

    try:
        yield show
    finally:
        _write_to_stderr(bar.close)


def quiet(share: float) -> None:
    """Show no progress."""


def between(progress: Progress | None, low: float, high: float) -> Progress:
    """Return a callback that maps a step's progress onto the range from `low` to `high`."""
    of_whole = progress or quiet
    return lambda share: of_whole(low + share * (high - low))


def part_of(progress: Progress | None, index: float, parts: float) -> Progress:
    """Return the progress callback for part `index` of `parts` equal parts."""
    return between(progress, index / parts, (index + 1) / parts)
