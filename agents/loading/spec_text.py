"""The text of a spec, `HEAD:KEY=VALUE,KEY=VALUE`: how it is taken apart and put together."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from envs.support import UsageError, checks, parsing

SpecSettings: TypeAlias = dict[str, Any]
"""What follows the colon. Each value is something that JSON can hold, or an inner `Spec`."""

NESTED = ("against", "network")
"""The settings of the built-in agents whose value is a spec."""
CODE = "code"
"""The setting that names the user's code for a run or a mixture, as in `runs/a:code=net.py`."""
HERE = Path()

_KEY = r"\s*(?:agent\.)?[\w -]+="  # The benchmark's entries have keys such as agent.simulations.
# The settings begin at a colon that is followed by a key, or by nothing.
_START_OF_SETTINGS = re.compile(rf":(?={_KEY}|\s*$)")
# A value ends at a comma that is followed by a key, or else at the end of the text.
_END_OF_VALUE = re.compile(rf",(?={_KEY})|[,\s]*$")


def exists(text: str, base: Path = HERE) -> bool:
    """Tell whether `text` is the path of a file or a folder, relative to `base`."""
    return bool(text) and os.path.exists(base / parsing.path(text))


def names_a_file(head: str, base: Path = HERE) -> bool:
    """Tell whether `head` is a path that exists, or is `FILE.py:NAME` with such a file."""
    if exists(head, base):
        return True
    file, _, name = head.rpartition(":")
    return file.endswith(".py") and name.isidentifier() and exists(file, base)


def colons_before_settings(text: str) -> list[int]:
    """Return the index of each colon in `text` at which settings could begin."""
    return [match.start() for match in _START_OF_SETTINGS.finditer(text)]


def leading_json(text: str) -> tuple[object, int]:
    """Return the JSON string, list or object that begins `text`, and its length, or (None, 0)."""
    if text.startswith(('"', "[", "{")):
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder().raw_decode(text)
    return None, 0


def _read_settings(text: str) -> SpecSettings:
    """Read `KEY=VALUE,...`. A value ends at the comma before the next key, outside any JSON."""
    settings: SpecSettings = {}
    text = text.lstrip(", ")
    while text:
        key, equals, rest = text.partition("=")
        rest = rest.lstrip()
        _, json_length = leading_json(rest)
        end = _END_OF_VALUE.search(rest, json_length)
        assert end is not None
        typed_value = rest[: end.start()].strip()
        key, value = parsing.assignment(key + equals + typed_value, "a setting")
        if key in settings:
            raise UsageError(f"the setting {key} is given twice")
        if checks.fold(key) in NESTED and not isinstance(value, str):
            # A folder's name, such as 1e3, has been parsed as a number. Take the text back.
            value = typed_value
        settings[key] = value
        text = rest[end.end() :].lstrip(", ")
    return settings


def split(text: str, base: Path = HERE) -> tuple[str, SpecSettings]:
    """Return the head of a spec, which is what it names, and its settings.

    A colon that is part of a path that exists, relative to `base`, begins no settings.
    """
    colons = colons_before_settings(text)
    if not colons or names_a_file(text, base):
        return text, {}
    after_files = [colon for colon in colons if names_a_file(text[:colon], base)]
    colon = after_files[-1] if after_files else colons[0]
    return text[:colon], _read_settings(text[colon + 1 :])


def _spell_setting(key: str, value: object) -> str:
    """Spell a setting for a spec. Text is quoted only if it would otherwise be misread."""
    if isinstance(value, str):
        bare = f"{key}={value}"
        with suppress(UsageError):
            if _read_settings(bare) == {key: value}:
                return bare
    return f"{key}={json.dumps(value, ensure_ascii=False)}"


def join(head: str, settings: Mapping[str, object]) -> str:
    """Return the text that `split` takes apart into `head` and `settings`."""
    if not settings:
        return head
    spelled = [_spell_setting(key, value) for key, value in settings.items()]
    return f"{head}:{','.join(spelled)}"


def split_off_code(settings: SpecSettings) -> tuple[SpecSettings, SpecSettings]:
    """Return all settings but `code`, and a dict that holds only that one, if it is there."""
    for key, value in settings.items():
        if checks.fold(key) == CODE:
            others = dict(settings)
            del others[key]
            return others, {CODE: value}
    return settings, {}


def _moved_path(text: str, near: Path) -> str:
    """Return the likely new place of an absolute path that no longer exists.

    That is the longest tail of the path that exists under one of the parents of `near`. Any other
    path is returned unchanged.
    """
    old = Path(text)
    if not old.is_absolute() or os.path.exists(old):
        return text
    for first in range(1, len(old.parts)):
        for parent in near.parents:
            candidate = parent.joinpath(*old.parts[first:])
            if os.path.exists(candidate) and candidate != near:
                return str(candidate)
    return str(old)


def relocated(text: str, near: Path) -> str:
    """Return a stored spec whose paths are mended, as after a folder above them was renamed.

    Args:
        text: The spec, with absolute paths.
        near: The run folder that holds it. A missing path is looked for under this folder's
            parents.
    """
    near = near.absolute()
    head, settings = split(text)
    if ".py:" in head:
        file, _, name = head.rpartition(":")
        return join(f"{_moved_path(file, near)}:{name}", settings)
    for key, value in settings.items():
        if checks.fold(key) in (*NESTED, CODE):
            settings[key] = relocated(str(value), near)
    return join(_moved_path(head, near), settings)


def object_text(value: object) -> str:
    """Return what a configuration holds in place of a Python object."""
    return f"<object {getattr(value, '__name__', type(value).__name__)}>"
