"""Short reprs for results that hold arrays."""

from typing import Any

import numpy as np

_MAX_SHOWN = 8


def summary(result: Any) -> str:
    """Return the repr of a named tuple, with each array but the smallest given by its type and shape."""
    return f"{type(result).__name__}({', '.join(f'{name}={_short(each)}' for name, each in result._asdict().items())})"


def _short(value: object) -> str:
    if not isinstance(value, np.ndarray):
        return repr(value)
    if value.dtype.names:
        return f"<packed {value.shape}>"
    return str(value.tolist()) if value.size <= _MAX_SHOWN else f"<{value.dtype} {value.shape}>"
