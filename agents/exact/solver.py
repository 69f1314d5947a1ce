"""What every way of solving a game offers. `limits.solver_for` picks the one for a game."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from agents.agent import MAX_BATCH, probabilities_of
from agents.messages import title
from envs import Game
from envs.support import Array, UsageError, checks, parsing
from envs.support.progress import Progress

_LIMIT_VARIABLE = "FLYFLEA_SOLVER_GB"
_DEFAULT_LIMIT_GB = 4
_PROBES = 256
_SAMPLE_INSTEAD = "Sample games instead: the arena without --exact, or training.play_games."


class NotExactError(UsageError):
    """A game or an agent allows no exact answer. Callers that have another way out give it as `instead`."""

    def __init__(self, reason: str, instead: str = _SAMPLE_INSTEAD) -> None:
        super().__init__(reason, instead)
        self.reason, self.instead = reason, instead

    def __str__(self) -> str:
        return f"{self.reason} {self.instead}"


def memory_limit() -> float:
    """Return the most bytes that solved tables may take."""
    given = parsing.value(os.environ.get(_LIMIT_VARIABLE, str(_DEFAULT_LIMIT_GB)))
    return checks.real_number(given, _LIMIT_VARIABLE, 0, 10_000) * 1e9


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e9, 0.001):.2g} GB"


def plays_seats_alike(agent: object) -> bool:
    return getattr(agent, "plays_seats_alike", False) is True


class Solution(ABC):
    """A solved table."""

    def __init__(self, game: Game, table: Array) -> None:
        self.game, self.table = game, table

    @abstractmethod
    def __call__(self, positions: Array) -> Array:
        """Return the values (N, players) of chance positions. `Solver.solve` says whose they are."""

    def mix(self, positions: Array, probs: Array) -> None:  # noqa: B027  (only some equilibria need this)
        """Overwrite the rows of `probs` in which the equilibrium does not spread evenly over the best actions."""


class Solver(ABC):
    """Solves one game. In a lineup, each seat has an agent, or None if it plays its best."""

    part: ClassVar[str]

    def __init__(self, game: Game) -> None:
        self.game, self.module = game, game.part(self.part)

    @abstractmethod
    def memory(self, agents: int = 0) -> int:
        """Return about how many bytes it takes to solve a lineup with so many agents."""

    @abstractmethod
    def seconds(self, agents: int = 0) -> float:
        """Return about how long that takes, if the agents are quick."""

    @abstractmethod
    def solve(self, lineup: Sequence[Any], hero: int = 0, progress: Progress | None = None) -> Solution:
        """Solve the game for a lineup.

        If `lineup` is all None, the solution gives the score of each seat. Otherwise its column `hero` is that
        seat's score. If it `serves_rotations`, each other column is the hero's score after a rotation to that seat.
        """

    def serves_rotations(self, lineup: Sequence[Any]) -> bool:
        return all(agent is None or plays_seats_alike(agent) for agent in lineup)

    def equilibrium(self, progress: Progress | None = None) -> Solution:
        return self.solve([None] * self.game.num_players, 0, progress)

    def is_cached(self) -> bool:
        """Tell whether `equilibrium` only has to open a file."""
        return False

    def require_memory(self, needed: int) -> None:
        if needed > memory_limit():
            raise NotExactError(
                f"solving this game ({title(self.game)}) needs {gigabytes(needed)} of memory, and the limit is "
                f"{memory_limit() / 1e9:g} GB. Set {_LIMIT_VARIABLE} to change it, or choose a smaller game."
            )

    def ask(self, agent: Any, positions: Array) -> Array:
        """Return an agent's probabilities, and refuse it if it is seen to use what the solver drops."""

        def answer(some: Array) -> Array:
            return probabilities_of(agent, self.game, some)

        rng = np.random.default_rng(len(positions))
        probes = positions.take(rng.integers(len(positions), size=_PROBES))
        if not np.allclose(answer(probes), answer(self.module.disguise(probes, rng)), atol=1e-6, rtol=0):
            raise NotExactError(
                f"this agent tells {self.module.DROPPED} apart, or answers the same position differently, so it has "
                "no exact score. Base it on the observation."
            )
        return np.concatenate([answer(positions[at : at + MAX_BATCH]) for at in range(0, len(positions), MAX_BATCH)])
