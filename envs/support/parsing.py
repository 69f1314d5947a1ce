"""Values as people type them, on command lines, in specs and in files."""

import codecs
import json
import re
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from envs.support import checks
from envs.support.errors import UsageError

_COUNT = re.compile(r"([+-]?\d+(?:_\d+)*(?:\.\d+)?(?:e\+?\d{1,2})?)\s*([kmg]?)", re.IGNORECASE | re.ASCII)
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_WORDS = {"true": True, "false": False, "null": None, "none": None}


def count(value: object) -> Any:
    """Return a whole number that is spelled `1e7`, `10_000_000` or `10M` as an int, and anything else as it is."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and len(value) < 25 and (match := _COUNT.fullmatch(value.strip())):
        number = Decimal(match[1]) * _SCALES[match[2].lower()]
        if number == number.to_integral_value():
            return int(number)
    return value


def value(text: str) -> Any:
    """Read JSON, a count, true or false in any case, or else a bare word. `2.0` stays a float."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not re.fullmatch(r"[+-]?\d+\.\d+", text) and isinstance(number := count(text), int):
        return number
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def assignment(text: str, what: str) -> tuple[str, Any]:
    """Read `KEY=VALUE`."""
    key, equals, rest = text.partition("=")
    if not equals or not key.strip() or not rest.strip():
        raise UsageError(f"{what} must look like KEY=VALUE, not {checks.show(text)}")
    return key.strip(), value(rest)


def flatten(options: dict[str, Any]) -> dict[str, Any]:
    """Return nested options under dotted keys, as `--option` takes them."""
    flat: dict[str, Any] = {}
    for key, value in options.items():
        flat |= {f"{key}.{k}": v for k, v in flatten(value).items()} if isinstance(value, dict) else {key: value}
    return flat


def path(text: str | Path) -> Path:
    """Return a path with `~` expanded."""
    try:
        return Path(text).expanduser()
    except RuntimeError:  # `~name` is no user, so it is a file's name.
        return Path(text)


def open_text(file: Path, what: str) -> IO[str]:
    """Open UTF-8 or UTF-16 text, with or without a byte-order mark, and with any line ends."""
    try:
        with file.open("rb") as stream:
            head = stream.read(2)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {file}: {error.strerror}") from None
    if head in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return file.open(encoding="utf-16")
    if len(head) == 2 and head.count(0) == 1:
        return file.open(encoding="utf-16-le" if head[0] else "utf-16-be")
    return file.open(encoding="utf-8-sig")
