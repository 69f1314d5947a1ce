"""Solves a game by its own part `solver`."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.exact import memory
from agents.exact.cache import SolutionFile
from agents.exact.solver import Lineup, Problem, Solver, StoredValues, Teams, plays_seats_alike
from envs import Game
from envs.batch.opponents import Agent
from envs.support import Array, Progress, between, quiet

_SOLVING_SHARE = 0.2  # The time to solve, relative to the time to tabulate one agent.


class _Tabulated(NamedTuple):
    """An agent, and its policy in whatever form the game's solver keeps one."""

    agent: Agent
    policy: object


class _OwnValues(StoredValues):
    """A table that the game's solver reads. With a `hero`, the columns are a lineup's rotations."""

    agreement = 1e-4  # The table is float32, and may rest on probabilities that have only 16 bits.

    def __init__(self, game: Game, table: Array, rotates: bool, hero: int | None = None) -> None:
        super().__init__(
            game, [table], size=table.size, is_whole=hero is None, rotates=rotates, gap=None
        )
        self._look_up = functools.partial(game.part("solver").look_up, game, table)
        self._hero = hero

    def __call__(self, positions: Array) -> Array:
        if self._hero is None:
            return self._look_up(positions, 0)
        seats = range(self.game.num_players)
        return np.column_stack(
            [self._look_up(positions, seat - self._hero)[:, seat] for seat in seats]
        )


class OwnSolver(Solver):
    """The solver for a game with the part `solver`."""

    kept_from = 0.0

    def __init__(self, game: Game) -> None:
        super().__init__(game, "solver")
        self._module = game.part("solver")
        self._is_symmetric = self._module.is_symmetric(game)
        self._tabulated: dict[int, _Tabulated] = {}  # The last agent in each seat.

    def _seats(self, agents: int) -> int:
        """Return how many seats need a table of their own, at most."""
        return 1 if self._is_symmetric and not agents else self.game.num_players

    def memory(self, agents: int = 0) -> int:
        return self._module.memory(self.game, self._seats(agents), agents)

    def seconds(self, agents: int = 0, progress: Progress = quiet) -> float:
        return self._module.seconds(self.game, self._seats(agents), agents)

    def serves_rotations(self, lineup: Lineup) -> bool:
        are_alike = all(agent is None or plays_seats_alike(agent) for agent in lineup)
        return self._is_symmetric and are_alike

    def solve(self, problem: Problem, progress: Progress) -> StoredValues:
        lineup = problem.lineup
        rotates = self.serves_rotations(lineup)
        if rotates and all(agent is lineup[0] for agent in lineup):
            lineup = lineup[:1]
        seated = {seat: agent for seat, agent in enumerate(lineup) if agent is not None}
        self._tabulated = {
            seat: kept for seat, kept in self._tabulated.items() if kept.agent is seated.get(seat)
        }
        memory.require(self.game, self._module.memory(self.game, len(lineup), len(seated)))

        new_seats = [seat for seat in seated if seat not in self._tabulated]
        work = len(new_seats) + _SOLVING_SHARE
        for done, seat in enumerate(new_seats):
            ask = functools.partial(self.ask, seated[seat])
            share = between(progress, done / work, (done + 1) / work)
            policy = self._module.tabulate(self.game, ask, seat, share)
            self._tabulated[seat] = _Tabulated(seated[seat], policy)
        policies = [
            self._tabulated[seat].policy if seat in seated else None for seat in range(len(lineup))
        ]
        table = self._module.solve(self.game, policies, between(progress, len(new_seats) / work, 1))
        hero = problem.hero if rotates and len(lineup) > 1 else None
        return _OwnValues(self.game, table, len(lineup) == 1 or hero is not None, hero)

    def from_arrays(self, arrays: Sequence[Array]) -> StoredValues:
        return _OwnValues(self.game, arrays[0], self._is_symmetric)

    def _file(self, teams: Teams) -> SolutionFile:
        version = self._module.VERSION
        if self._module.__name__.startswith("envs."):
            # The rules of a built-in game never change, so its tables serve every release.
            return SolutionFile(self.game, version)
        return SolutionFile(self.game, f"{version}-{self.game.fingerprint}")
