"""What all stored files have in common: a format version, and a write that is all or nothing."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from envs.support import checks
from envs.support.errors import UsageError, prefixed

FORMAT = 1
"""The format version of every kind of file that does not define its own."""
PARTIAL = ".partial"
"""The suffix of a file's name while the file is being written."""


def check_format(version: object, newest: int = FORMAT) -> None:
    """Refuse a format version that this release cannot read."""
    if checks.whole_number(version, "its format version", 1) > newest:
        raise UsageError(
            f"it has format {version}, but this flyflea reads formats up to {newest}: "
            "upgrade flyflea"
        )


def cache_folder() -> Path:
    """Return flyflea's folder in the user's cache, which may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "flyflea")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that takes the place of `path` only when it is complete and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | str) -> None:
    """Replace a file's content. A kill leaves either the old content or the new one."""
    with replacing(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def json_text(content: object) -> str:
    """Return the text of a JSON file. NaN raises, since other programs could not read it."""
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def json_object(text: str | bytes) -> dict[str, Any]:
    """Read a JSON object.

    Raises:
        UsageError: If the text is something else.
    """
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise UsageError(f"it is cut off or is not JSON ({cause})") from None
    if not isinstance(content, dict):
        raise UsageError("it holds no JSON object")
    return content


def read_json(path: Path, *keys: str, newest: int = FORMAT) -> dict[str, Any]:
    """Return a JSON file's object, if this release reads its format and it has `keys`."""
    with prefixed(f"cannot read {path}: "):
        content = json_object(path.read_bytes())
        check_format(content.get("format"), newest)
        missing = [key for key in keys if key not in content]
        if missing:
            raise UsageError(f"it lacks {', '.join(missing)}")
    return content
