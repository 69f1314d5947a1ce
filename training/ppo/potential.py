"""Reward shaping by a potential (Ng, Harada and Russell, 1999). The best policy stays the same."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from agents.loading.program import Program
from agents.loading.resolving import resolve
from envs import Game
from envs.engine import bytewise
from envs.support import Array, UsageError, checks, users_code


def _not_a_function(potential: object) -> UsageError:
    return UsageError(f"--potential must look like FILE.py:FUNCTION, not {potential}")


def require_function_text(potential: object) -> None:
    """Refuse text that cannot name a function, before it is taken for an agent's name."""
    stands_for_object = str(potential).startswith("<")  # config.toml stores `<object NAME>`.
    if isinstance(potential, str) and ":" not in potential and not stands_for_object:
        raise _not_a_function(potential)


class Potential:
    """The user's `f(positions) -> (N, players)`, with its answers checked."""

    def __init__(self, source: str | Callable[[Array], Any], game: Game) -> None:
        self._name = f"--potential {getattr(source, '__name__', source)}"
        self._players = game.num_players
        if callable(source):
            self._function = source
            return
        program = resolve(source)
        if not isinstance(program, Program) or program.settings:
            raise _not_a_function(program)
        self._function = program.load()

    def __call__(self, positions: Array) -> Array:
        """Return each seat's potential (N, players) in packed positions."""
        with users_code(f"{self._name} failed with"):
            answer = self._function(bytewise.copy(positions))
            values = checks.array(answer, "its answer", np.float32)
        if values.shape != (len(positions), self._players):
            raise UsageError(
                f"{self._name} must return shape (N, {self._players}), not {values.shape}"
            )
        if not np.isfinite(values).all():
            raise UsageError(f"{self._name} returned NaN or infinity")
        return values

    def of_movers(self, positions: Array) -> torch.Tensor:
        """Return the potential (N,) of the player to move."""
        return torch.from_numpy(self(positions)[np.arange(len(positions)), positions["player"]])
