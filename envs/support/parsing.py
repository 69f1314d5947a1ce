"""Values as people type them, on command lines, in specs and in files."""

import io
import json
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from envs.support import checks
from envs.support.errors import UsageError

_COUNT = re.compile(
    r"""
    (?P<digits>
        [+-]?
        (?: \d+ (?:_\d+)* (?:\.\d+)? | \.\d+ )  # 10_000, 1.5 or .5
        (?: e \+? \d{1,2} )?                    # 1e7
    )
    \s* (?P<scale> [kmg]? )                     # 10M
    """,
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
_DECIMAL = re.compile(
    r"""
    [+-]?
    (?: \d+\.\d* | \.\d+ | \d+(?=e-) )  # 1.5, .5, or the 3 of 3e-4
    (?: e-\d+ )?
    """,
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
_THOUSANDS = re.compile(r"\+?[1-9]\d{0,2}\.000")
_MAX_COUNT_CHARACTERS = 24  # Decimal would round a much longer number.
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_WORDS = {"true": True, "false": False, "null": None, "none": None}


class _AmbiguousFloat(float):
    """A number such as 500.000, which as a count is 500 to some people and 500,000 to others."""


def decimal(text: str) -> float:
    """Read a float. One such as 500.000 is marked, so that `count` can refuse it."""
    return _AmbiguousFloat(text) if _THOUSANDS.fullmatch(text) else float(text)


def count(number: object, what: str, low: int = 1, high: int | None = None) -> int:
    """Return a whole number, which may be given as text such as `1e7`, `10_000_000` or `10M`.

    Raises:
        UsageError: If it is not a whole number from `low` to `high`. The message calls it `what`.
    """
    if isinstance(number, str):
        number = value(number)
    if isinstance(number, _AmbiguousFloat):
        raise UsageError(
            f"{what} is {number:.3f}, which could mean two things: "
            f"write {number:.0f} or {number:.0f}k"
        )
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    return checks.whole_number(number, what, low, high)


def value(text: str) -> Any:
    """Parse text as a number, a bool, None or JSON, or else return it. `2.0` stays a float."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _DECIMAL.fullmatch(text):
        return decimal(text)
    match = _COUNT.fullmatch(text) if len(text) <= _MAX_COUNT_CHARACTERS else None
    if match:
        number = Decimal(match["digits"]) * _SCALES[match["scale"].lower()]
        if number == number.to_integral_value():
            return int(number)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def assignment(text: str, what: str) -> tuple[str, Any]:
    """Read `KEY=VALUE`, and return the two.

    Raises:
        UsageError: If one of them is missing. The message calls the text `what`.
    """
    key, _, value_text = text.partition("=")
    if not key.strip() or not value_text.strip():
        raise UsageError(f"{what} must look like KEY=VALUE, not {checks.show(text)}")
    return key.strip(), value(value_text)


def flatten(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return nested options under dotted keys, as `--option` takes them."""
    flat = {}
    for key, option in options.items():
        if isinstance(option, dict):
            for inner_key, inner_option in flatten(option).items():
                flat[f"{key}.{inner_key}"] = inner_option
        else:
            flat[key] = option
    return flat


def path(text: str | Path) -> Path:
    """Return a path with `~` expanded."""
    try:
        return Path(text).expanduser()
    except (RuntimeError, ValueError):  # No user is called `name`, so `~name` is a file's name.
        return Path(text)


def open_text(file: Path, what: str) -> IO[str]:
    """Open UTF-8 or UTF-16 text, with or without a byte-order mark, and with any line ends.

    The file may be a pipe.

    Raises:
        UsageError: If it cannot be opened. The message calls it `what`.
    """
    try:
        stream = file.open("rb")
        return io.TextIOWrapper(stream, json.detect_encoding(stream.peek()))
    except OSError as error:
        raise UsageError(f"cannot read the {what} {file}: {error.strerror}") from None
