"""Short reprs for named tuples of arrays."""

import math
from typing import Any

_MAX_SHOWN_ENTRIES = 8


def summary(result: Any) -> str:
    """Return the repr of a named tuple, in which a large array shows only its type and shape."""
    fields = [f"{name}={_short(value)}" for name, value in result._asdict().items()]
    return f"{type(result).__name__}({', '.join(fields)})"


def _short(value: Any) -> str:
    """Return the text for one field, which may be an array, a tensor or anything else."""
    if not getattr(value, "shape", ()):
        return repr(value)
    shape = tuple(value.shape)
    if getattr(value.dtype, "names", None):
        return f"<packed {shape}>"
    if math.prod(shape) <= _MAX_SHOWN_ENTRIES:
        return str(value.tolist())
    return f"<{value.dtype} {shape}>"
