"""A progress bar that suits where it runs: a terminal, a notebook or a log. Signs of life where there is no bar."""

import functools
import html
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_SILENCE_SECONDS, _FIRST_LOG_SECONDS, _LONGEST_LOG_SECONDS = 2, 5.0, 60.0
_last_sign = -math.inf


def sign_of_life(doing: str, always: bool = False) -> None:
    """Say what takes so long, unless something of the kind has just been said."""
    global _last_sign
    if always or time.monotonic() > _last_sign + _SILENCE_SECONDS:
        _last_sign = time.monotonic()
        print(f"flyflea: {doing}", file=sys.stderr, flush=True)


@functools.cache
def _console() -> Any:
    """All bars share one console, so that one inside another is drawn below it. rich is slow to import."""
    from rich.console import Console

    return Console(stderr=True)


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


def _keep_a_log(state: Callable[[], str], over: threading.Event) -> None:
    """Say the state of some work, ever more rarely. A thread does this, since one part of the work may take minutes."""
    waited, pause = 0.0, _FIRST_LOG_SECONDS
    while not over.wait(pause):
        waited += pause
        sign_of_life(f"{state()} after {waited:.0f} s")
        pause = min(max(pause, waited / 2), _LONGEST_LOG_SECONDS)


@contextmanager
def progress_bar(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar, and yield the function that takes how much is done. A log gets ever rarer lines."""
    from rich import progress

    if (console := _console()).is_jupyter:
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
    task, over = bar.add_task(description, total=total), threading.Event()
    log = threading.Thread(
        target=_keep_a_log, args=[lambda: f"{description} {bar.tasks[0].percentage:.0f}%", over], daemon=True
    )
    if not console.is_terminal:
        log.start()

    def show(done: float) -> None:
        bar.update(task, completed=done)
        bar.start()  # Only now, so that a refusal comes without a bar.

    try:
        yield show
    finally:
        over.set()
        if log.is_alive():
            log.join()
        if bar.live.is_started:
            bar.stop()
