"""A user's function for potential-based reward shaping (Ng, Harada and Russell, 1999)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agents.loading import specs
from agents.loading.user_code import load_callable, users_code
from envs import Game
from envs.engine import bytewise
from envs.support import Array, UsageError


def _load(text: object) -> Callable[[Array], Any]:
    if not isinstance(text, str) or ":" not in text or not (spec := specs.parse(text)).function or spec.settings:
        raise UsageError(f"--potential must look like FILE.py:FUNCTION, not {text}")
    return load_callable(spec.path or str(spec.module), spec.function)


class Potential:
    """`f(positions) -> (N, players)`, with its answers checked."""

    def __init__(self, given: str | Callable[[Array], Any], game: Game) -> None:
        self._function = given if callable(given) else _load(given)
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
