"""How several commands fill one folder at once, as the jobs of an array do.

A command claims a run only while it works on it. It locks the whole folder only for a moment, to
mark it or to write its report. The system frees the locks of a process that dies.
"""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from envs.support import UsageError, formats, locks, say
from training.runs.folder import locked, require_empty

POLL_SECONDS = 0.2
_PATIENCE_SECONDS = 20


def require_empty_or_marked(path: Path, marker: str) -> None:
    """Refuse a folder that holds anything, unless it has the file `marker`.

    Another command may begin to fill the folder at any moment. It writes the marker first, so the
    marker is looked for last.
    """
    try:
        require_empty(path, "Choose another --out.")
    except UsageError:
        if not (path / marker).exists():
            raise


@contextmanager
def whole_folder(path: Path) -> Iterator[None]:
    """Lock the files at the top of a folder within a `with` block. Wait if the lock is held."""
    complain_at = time.monotonic() + _PATIENCE_SECONDS
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(locked(path))
                break
            except locks.LockHeldError:
                if time.monotonic() > complain_at:
                    say(f"Waiting for another process that is writing {path}.")
                    complain_at = float("inf")
                time.sleep(POLL_SECONDS)
        yield


def mark(marker: Path, content: Mapping[str, object]) -> None:
    """Write a folder's marker, unless it has one. The folder is made if need be."""
    if marker.exists():
        return
    with whole_folder(marker.parent):
        if not marker.exists():
            formats.write_whole(marker, formats.json_text({"format": formats.FORMAT, **content}))


def _claim_file(run: Path) -> Path:
    """Return a run's claim file. It lies beside the folder, since the trainer locks the inside."""
    return run.with_name(f".{run.name}.lock")


def claim(run: Path) -> ExitStack:
    """Keep other commands away from a run's folder, until the result is closed.

    Raises:
        LockHeldError: If another command has claimed it.
    """
    run.parent.mkdir(exist_ok=True)
    message = (
        f"another process is writing {run}. Wait until it ends, or give this one other seeds by "
        "--seed and --seeds."
    )
    stack = ExitStack()
    stack.enter_context(locks.acquire(_claim_file(run), message))
    return stack


def require_unclaimed(run: Path) -> None:
    """Refuse a run that another command is working on. This writes nothing."""
    if _claim_file(run).exists():
        claim(run).close()
