"""Which code this user has trained with. A run folder names its opponents, but must not be able to run code."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from envs.support import formats


def _note(spec: str) -> Path:
    return formats.cache_folder() / "named" / hashlib.sha256(os.fsencode(spec)).hexdigest()


def remember(spec: str) -> None:
    """Note that the user named this code. If that cannot be written, they will have to name it again."""
    with suppress(OSError):
        _note(spec).parent.mkdir(parents=True, exist_ok=True)
        _note(spec).touch()


def was_named(spec: str) -> bool:
    return os.path.exists(_note(spec))
