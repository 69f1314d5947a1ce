"""Results go to stdout and progress to stderr. What users named stays text."""

import html
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import box, progress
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


def _notebook_bar(description: str, total: float) -> Callable[[float], None]:
    """Return a bar that needs no widgets. It is redrawn twice a second at most, and at its end."""
    from IPython.display import HTML, DisplayHandle

    handle, drawn = DisplayHandle(), [0.0]

    def show(done: float) -> None:
        if done >= total or time.monotonic() > drawn[0] + 0.5:
            bar = f'{html.escape(description)} <progress value="{done}" max="{total}"></progress> {done / total:.0%}'
            (handle.update if drawn[0] else handle.display)(HTML(bar))
            drawn[0] = time.monotonic()

    return show


@contextmanager
def progress_bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar, and yield the function that takes how much is done. A log gets only its last state."""
    if (console := Console(stderr=True)).is_jupyter:
        yield _notebook_bar(description, total or 1)
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    on_main = threading.current_thread() is threading.main_thread()  # Other threads must not replace sys.stderr.
    bar = progress.Progress(
        *columns, console=console, refresh_per_second=2, redirect_stdout=False, redirect_stderr=on_main
    )
    task = bar.add_task(plain(description), total=total)

    def show(done: float) -> None:
        bar.update(task, completed=done)
        bar.start()  # Only now, so that a refusal comes without a bar.

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
