"""Errors, checks, parsing, files, progress and users' code. Nothing here knows a game."""

from typing import Any, TypeAlias

import numpy as np

from envs.support.errors import UsageError, prefixed, users_code
from envs.support.progress import Progress, between, part_of, plain, progress_bar, quiet, say

__all__ = [
    "Array",
    "Progress",
    "Record",
    "UsageError",
    "between",
    "part_of",
    "plain",
    "prefixed",
    "progress_bar",
    "quiet",
    "say",
    "users_code",
]

Array: TypeAlias = np.ndarray
"""A numpy array. It has no type parameters, since `help` would print them in every signature."""

Record: TypeAlias = Any
"""One element of a structured array. Inside a kernel it is a reference, and not a copy."""
