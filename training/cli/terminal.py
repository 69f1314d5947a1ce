"""Tables and errors for a terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from envs.support import plain, say


def report(error: Exception, heading: str = "error") -> None:
    """Print an error and its notes. If the user's own code raised, print its traceback first."""
    trace = getattr(error, "trace", "")
    lines = f"{trace}{heading}: {error}".split("\n")
    notes = getattr(error, "__notes__", ())
    say(*lines, *notes)


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table that is never cut or wrapped."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    # As `Text`, a user's label is never taken for rich's markup.
    for header in headers:
        table.add_column(Text(plain(header)))
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    console = Console(width=100_000, color_system=None)  # No table is wide enough to wrap.
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def interval(low: float, high: float, places: int = 3) -> str:
    """Return text such as "0.482 to 0.518". A bound that rounds to zero gets no minus sign."""
    return f"{low:z.{places}f} to {high:z.{places}f}"
