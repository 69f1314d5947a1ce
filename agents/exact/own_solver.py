"""Solves a game by its own part `solver`. That can take minutes, so the equilibrium is kept in the user's cache."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.exact.cache import TableFile
from agents.exact.solver import Solution, Solver
from envs import Game
from envs.support import Array
from envs.support.progress import Progress, part_of

_SOLVING_SHARE = 0.2
"""Beside tabulating one agent, solving takes about this share of the time."""


def _quiet(share: float) -> None:
    """Show no progress."""


class _Table(Solution):
    def __init__(self, game: Game, table: Array, hero: int | None = None) -> None:
        """With a `hero`, the table serves the lineup's rotations."""
        super().__init__(game, table)
        self._hero = hero

    def __call__(self, positions: Array) -> Array:
        look_up = functools.partial(self.game.part("solver").look_up, self.game, self.table, positions)
        if self._hero is None:
            return look_up(0)
        return np.column_stack([look_up(seat - self._hero)[:, seat] for seat in range(self.game.num_players)])


class OwnSolver(Solver):
    part = "solver"

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self._symmetric = self.module.is_symmetric(game)
        self._tabulated: dict[int, tuple[Any, Any]] = {}  # By seat: the last agent there, and its policy.

    def _seats(self, agents: int) -> int:
        """Return how many seats need a table of their own, at most."""
        return 1 if self._symmetric and not agents else self.game.num_players

    def memory(self, agents: int = 0) -> int:
        return self.module.memory(self.game, self._seats(agents), agents)

    def seconds(self, agents: int = 0) -> float:
        return self.module.seconds(self.game, self._seats(agents), agents)

    def serves_rotations(self, lineup: Sequence[Any]) -> bool:
        return self._symmetric and super().serves_rotations(lineup)

    def solve(self, lineup: Sequence[Any], hero: int = 0, progress: Progress | None = None) -> Solution:
        rotates = self.serves_rotations(lineup)
        if rotates and all(agent is lineup[0] for agent in lineup):
            lineup = lineup[:1]
        seated = {seat: agent for seat, agent in enumerate(lineup) if agent is not None}
        self._tabulated = {seat: kept for seat, kept in self._tabulated.items() if kept[0] is seated.get(seat)}
        self.require_memory(self.module.memory(self.game, len(lineup), len(seated)))

        new = [seat for seat in seated if seat not in self._tabulated]
        work = len(new) + _SOLVING_SHARE
        for done, seat in enumerate(new):
            ask = functools.partial(self.ask, seated[seat])
            policy = self.module.tabulate(self.game, ask, seat, part_of(progress, done, work) or _quiet)
            self._tabulated[seat] = seated[seat], policy
        policies = [self._tabulated[seat][1] if seat in seated else None for seat in range(len(lineup))]
        solving = part_of(progress, len(new) / _SOLVING_SHARE, work / _SOLVING_SHARE) or _quiet
        table = self.module.solve(self.game, policies, solving)
        return _Table(self.game, table, hero if rotates and len(lineup) > 1 else None)

    def _file(self) -> TableFile:
        return TableFile(self.game, self.module.VERSION, (self._seats(0), self.module.size(self.game)))

    def equilibrium(self, progress: Progress | None = None) -> Solution:
        def solve(progress: Progress) -> Array:
            return self.solve([None] * self.game.num_players, 0, progress).table

        return _Table(self.game, self._file().open_or_solve(solve, progress))

    def is_cached(self) -> bool:
        return self._file().open() is not None
