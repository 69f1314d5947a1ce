"""Files that a command is asked to write. Nothing is ever overwritten."""

import errno
import itertools
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from envs.support import UsageError, formats, say

# How flyflea's results begin: as JSON, as the arena's page, or empty.
_START_OF_RESULT = re.compile(
    rb'\{\s*"format":\s*\d+,\s*"(seed|game)"|<!doctype html>\s*<html[^>]* data-flyflea-format=|$'
)
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ESTALE)


class WriteError(OSError):
    """A file could not be written. The message names it."""


def _is_earlier_result(path: Path) -> bool:
    is_runs_summary = path.name == "summary.json" and path.with_name("config.toml").exists()
    if is_runs_summary or not path.is_file():
        return False
    with path.open("rb") as stream:
        return _START_OF_RESULT.match(stream.read(100)) is not None


def require_writable(outputs: Mapping[str, Path | None]) -> None:
    """Refuse, before any work is done, files that cannot be written.

    Args:
        outputs: The file that each flag names, or None if the flag was not given.

    Raises:
        UsageError: If a file's folder cannot be written, if something other than an earlier result
            has its name, or if two flags name the same file.
    """
    paths = {flag: path for flag, path in outputs.items() if path is not None}
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise UsageError(f"{' and '.join(paths)} must name different files")
    for flag, path in paths.items():
        if path.exists() and not _is_earlier_result(path):
            raise UsageError(
                f"cannot write {flag} {path}: it exists and is no earlier result of this kind"
            )
        if not path.parent.is_dir():
            raise UsageError(f"cannot write {flag} {path}: there is no folder {path.parent}")
        probe = path.with_name(f".{path.name}.{os.getpid()}{formats.PARTIAL}")
        try:
            probe.touch()
            probe.unlink()
        except OSError as error:
            raise UsageError(f"cannot write {flag} {path}: {error.strerror}") from None


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file whole or not at all. An earlier result of that name is set aside.

    Raises:
        WriteError: If the file cannot be written.
    """
    try:
        with formats.replacing(path) as stream:
            yield stream
            stream.flush()  # A full disk must show before the earlier result is moved.
            if path.exists() and path.stat().st_size:
                set_aside(path)
    except OSError as error:
        is_about_another_file = path.name not in str(error.filename or path)
        if error.strerror is None or is_about_another_file:
            raise
        raise WriteError(f"cannot write {path}: {error.strerror}") from error


def set_aside(path: Path) -> None:
    """Rename a file to the first free one of NAME.1.EXT, NAME.2.EXT, and so on."""
    for number in itertools.count(1):
        spare = path.with_name(f"{path.stem}.{number}{path.suffix}")
        if not spare.exists():
            path.rename(spare)
            say(f"The earlier {path} is kept as {spare}")
            return


def write(path: Path, text: str) -> None:
    """Write text as `writing` does."""
    with writing(path) as stream:
        stream.write(text.encode())


def write_or_rescue(path: Path, text: str) -> None:
    """Write the result of long work.

    Raises:
        WriteError: If that fails. The result is then kept among the temporary files if possible,
            and the message says where.
    """
    try:
        write(path, text)
    except WriteError as error:
        try:
            spare = Path(tempfile.mkdtemp(prefix="flyflea-"), path.name)
            formats.write_whole(spare, text)
        except OSError:
            raise error from None
        raise WriteError(f"{error}. It is kept as {spare}") from error


def raise_if_disk_failed(error: BaseException, place: Path | str) -> None:
    """Raise a WriteError if `error` was caused by a full or broken disk. Otherwise do nothing.

    Args:
        error: What the work has raised.
        place: What the message names, unless the disk's own error names a file.

    Raises:
        WriteError: If a disk failure is anywhere in the error's chain of causes.
    """
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OSError) and cause.errno in _DISK_FAULTS:
            raise WriteError(
                f"cannot write {cause.filename or place}: {cause.strerror}. Once the disk has "
                "room and works, run the same again to resume."
            ) from error
        cause = cause.__cause__ or cause.__context__
