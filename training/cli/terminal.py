"""Results go to stdout and progress to stderr. What users named stays text."""

import re
import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# Control characters, line separators, marks that turn the direction of text, and bytes that are no text.
_STEERING = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Return text with control characters spelled out, so that it cannot steer a terminal."""
    return _STEERING.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def say(*lines: str) -> None:
    """Tell the user something that is not a result."""
    print(*map(plain, lines), sep="\n", file=sys.stderr, flush=True)


def report(error: Exception, heading: str = "error") -> None:
    """Print a refusal, after the traceback if the user's own code raised."""
    say(*f"{getattr(error, 'trace', '')}{heading}: {error}".split("\n"), *getattr(error, "__notes__", ()))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table that is never cut or wrapped."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(Text(plain(header)))
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console(width=100_000, color_system=None)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def interval(low: float, high: float, places: int = 3) -> str:
    return f"{low:z.{places}f} to {high:z.{places}f}"
