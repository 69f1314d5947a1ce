"""Checks on what users pass in.

Each check takes a value and `what`, which is the value's name in a message. It returns the value in
the form that flyflea works with, or raises a UsageError that says what is allowed.
"""

import difflib
import inspect
import reprlib
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from envs.support.errors import UsageError

_SHORT_REPR = reprlib.Repr()
_SHORT_REPR.maxstring = 80
_SHORT_REPR.maxother = 80
_MAX_COMPARED_LETTERS = 100  # The search for a similar word is slow on a long text.


def show(value: object) -> str:
    """Return a repr that is short enough for an error message."""
    if isinstance(value, np.generic):
        value = value.item()
    return _SHORT_REPR.repr(value)


# Single values


def whole_number(value: object, what: str, low: int, high: int | None = None) -> int:
    """Return `value` as an int from `low` to `high`. Booleans and floats are refused."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        number = int(value)
        if low <= number and (high is None or number <= high):
            return number
    bounds = f"of {low:,} or more" if high is None else f"from {low:,} to {high:,}"
    shown = f"the float {show(value)}" if isinstance(value, float) else show(value)
    raise UsageError(f"{what} must be a whole number {bounds}, not {shown}")


def real_number(value: object, what: str, low: float, high: float) -> float:
    """Return `value` as a float from `low` to `high`. Booleans and NaN are refused."""
    if (
        isinstance(value, int | float | np.number)
        and not isinstance(value, bool)
        and low <= value <= high
    ):
        return float(value)
    raise UsageError(f"{what} must be a number from {low:g} to {high:g}, not {show(value)}")


def boolean(value: object, what: str) -> bool:
    """Return `value` as a bool. Numbers and words are refused."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise UsageError(f"{what} must be true or false, not {show(value)}")


def sequence(value: object, what: str, length: int) -> list[Any]:
    """Return `value` as a list of exactly `length` items."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple) and len(value) == length:
        return list(value)
    raise UsageError(f"{what} must be a list of {length} items, not {show(value)}")


# Words and keys


def fold(word: str) -> str:
    """Drop case, spaces, `-`, `_` and `+`, so that "Floh am Po" matches "floh_am_po"."""
    return "".join(
        letter for letter in word.casefold() if letter not in "-_+" and not letter.isspace()
    )


def pick(word: object, choices: Iterable[str], what: str) -> str:
    """Return the choice that `word` spells, or refuse it and suggest the nearest one."""
    names = list(choices)
    hint = ""
    if isinstance(word, str):
        if word in names:
            return word
        by_folded_name = {fold(name): name for name in names}
        folded = fold(word)
        if folded in by_folded_name:
            return by_folded_name[folded]
        nearest = difflib.get_close_matches(folded[:_MAX_COMPARED_LETTERS], by_folded_name, n=1)
        if nearest:
            hint = f" Did you mean {by_folded_name[nearest[0]]!r}?"
    allowed = f"Choose from: {', '.join(names)}." if names else "There are none."
    raise UsageError(f"unknown {what} {show(word)}.{hint} {allowed}")


def known_keys(mapping: object, choices: Iterable[str], what: str) -> dict[str, Any]:
    """Return a mapping with each key spelled as in `choices`. Other keys are refused."""
    if not isinstance(mapping, Mapping):
        raise UsageError(f"expected a mapping from each {what} to its value, not {show(mapping)}")
    names = list(choices)
    result = {}
    for key, value in mapping.items():
        name = pick(key, names, what)
        if name in result:
            raise UsageError(f"the {what} {name!r} is given twice")
        result[name] = value
    return result


def exact_keys(mapping: object, keys: Iterable[str], what: str) -> dict[str, Any]:
    """Do what `known_keys` does, and also refuse a mapping that lacks one of the keys."""
    names = list(keys)
    result = known_keys(mapping, names, what)
    missing = [name for name in names if name not in result]
    if missing:
        raise UsageError(
            f"missing {what}: {', '.join(missing)}. All of these are needed: {', '.join(names)}."
        )
    return result


def keywords_for(
    function: Callable[..., object], keywords: Mapping[str, Any], what: str, skip: int = 0
) -> dict[str, Any]:
    """Return `keywords` if `function` takes them all after its first `skip` parameters."""
    parameters = list(inspect.signature(function).parameters.values())
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return dict(keywords)
    return known_keys(keywords, [parameter.name for parameter in parameters[skip:]], what)


# Arrays


def is_tensor(value: object) -> bool:
    """Tell whether `value` is a torch tensor, without loading torch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _readable_by_numpy(values: Any) -> Any:
    """Bring a torch tensor to the CPU, and widen torch's or JAX's bfloat16, which numpy lacks."""
    if isinstance(values, np.ndarray):
        return values
    if hasattr(values, "detach"):
        values = values.detach().cpu()
    if str(getattr(values, "dtype", "")).endswith("bfloat16"):
        return values.float() if hasattr(values, "float") else values.astype(np.float32)
    return values


def array(values: object, what: str, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Return `values` as a numpy array. They may be a tensor on any device."""
    readable = _readable_by_numpy(values)
    try:
        return np.asarray(readable, dtype)
    except (ValueError, TypeError):
        raise UsageError(f"{what} must be an array of numbers, not {show(values)}") from None


def integers(values: object, what: str, size: int) -> NDArray[np.int64]:
    """Return `values` as a contiguous int64 array (size,), which a kernel can take."""
    numbers = array(values, what)
    if numbers.dtype.kind not in "iu" and numbers.size:
        raise UsageError(f"{what} must be integers, not {numbers.dtype}")
    if numbers.shape != (size,):
        raise UsageError(f"{what} must have shape ({size},), not {numbers.shape}")
    if numbers.dtype == np.int64 and numbers.flags.carray:
        return numbers
    return numbers.astype(np.int64)


def flags(values: object, what: str, size: int) -> NDArray[np.bool_]:
    """Return a copy of `values` as a bool array (size,)."""
    bools = array(values, what)
    if bools.dtype != np.bool_ or bools.shape != (size,):
        raise UsageError(
            f"{what} must be a bool array of shape ({size},), "
            f"not {bools.dtype} of shape {bools.shape}"
        )
    return bools.copy()
