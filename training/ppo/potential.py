"""A user's function for potential-based reward shaping (Ng, Harada and Russell, 1999)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agents.loading.kinds import Program
from envs import Game
from envs.engine import bytewise
from envs.support import Array, UsageError
from envs.support.errors import users_code


class Potential:
    """`f(positions) -> (N, players)`, with its answers checked."""

    def __init__(self, given: str | Callable[[Array], Any], game: Game) -> None:
        if not callable(given) and (not isinstance(given, Program) or given.settings):
            raise UsageError(f"--potential must look like FILE.py:FUNCTION, not {given}")
        self._function = given.load() if isinstance(given, Program) else given
        self._name, self._players = f"--potential {getattr(given, '__name__', given)}", game.num_players

    def __call__(self, positions: Array) -> Array:
        with users_code(f"{self._name} failed with"):
            values = np.asarray(self._function(bytewise.copy(positions)), np.float32)
        if values.shape != (len(positions), self._players):
            raise UsageError(
                f"{self._name} must return shape (N, {self._players}), not {values.shape} for N = {len(positions)}"
            )
        if not np.isfinite(values).all():
            raise UsageError(f"{self._name} returned NaN or infinity")
        return values
