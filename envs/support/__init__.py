"""Errors, checks, parsing, files and array types. Nothing here knows a game."""

from typing import Any, TypeAlias

import numpy as np

from envs.support.errors import UsageError as UsageError
from envs.support.errors import prefixed as prefixed

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

Record: TypeAlias = Any
"""One element of a structured array. Inside a kernel it is a reference, not a copy."""
