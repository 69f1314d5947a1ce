"""What every stored file has in common: a format version, and a write that is whole or does not happen."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from envs import checks

FORMAT = 1
PARTIAL = ".partial"


def check_format(version: object) -> None:
    """Refuse a format version that this release cannot read."""
    if checks.whole_number(version, "its format version", 1) > FORMAT:
        raise ValueError(f"it has format {version}, but this flyflea reads formats up to {FORMAT}: upgrade flyflea")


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
    with replacing(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def json_text(content: object) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    """Return a JSON file's object, if this release reads its format and it has `keys`."""
    try:
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it holds no JSON object")
        check_format(content.get("format"))
        if missing := [key for key in keys if key not in content]:
            raise ValueError(f"it lacks {', '.join(missing)}")
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    return content
