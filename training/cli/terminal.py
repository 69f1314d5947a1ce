"""Results go to stdout and progress to stderr. What users named stays text."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text


def plain(text: object) -> str:
    """Return text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def say(*lines: str) -> None:
    """Tell the user something that is not a result."""
    print(*map(plain, lines), sep="\n", file=sys.stderr, flush=True)


def report(error: Exception, heading: str = "error") -> None:
    """Print a refusal, after the traceback if the user's own code raised."""
    say(*f"{getattr(error, 'trace', '')}{heading}: {error}".split("\n"))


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


@contextmanager
def progress_bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar, and yield the function that takes how much is done."""
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True)
    bar = progress.Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False)
    task = bar.add_task(plain(description), total=total)

    def show(done: float) -> None:
        bar.update(task, completed=done)
        bar.start()  # Only now, so that a refusal comes without a bar.

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
