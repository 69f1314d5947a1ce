"""Solves a game by its own part `solver`, whose functions `docs/reference.md` describes.

That part first *tabulates* each fixed agent: it asks for the agent's policy at every decision of
its seat. It then solves the game into a table of values. The table has a row for each seat, or a
single row if all seats are alike and play alike.

The glossary in `__init__.py` defines lineup, hero, rotation and column.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.exact import memory
from agents.exact.cache import SolutionFile
from agents.exact.solver import (
    Lineup,
    Problem,
    Solver,
    StoredValues,
    Teams,
    is_self_play,
    plays_seats_alike,
)
from envs import Game
from envs.batch.opponents import Agent
from envs.support import Array, Progress, between, quiet

_SOLVING_WORK = 0.2  # Solving takes about this share of the time to tabulate one agent.


class _Tabulated(NamedTuple):
    """An agent, and its policy in whatever form the game's solver keeps one."""

    agent: Agent
    policy: object


class _OwnValues(StoredValues):
    """A table of values, which only the game's part `solver` knows how to read.

    Args:
        game: the game that was solved.
        table: what the part's `solve` returned.
        serves_rotations: as in `StoredValues`.
        hero: if it is given, each seat's column is what the hero scores once the lineup is rotated
            to put it in that seat. Otherwise each column is its seat's score in the solved lineup.
    """

    # The table is float32, and may rest on probabilities that have only 16 bits.
    allowed_residual = 1e-4

    def __init__(
        self, game: Game, table: Array, *, serves_rotations: bool, hero: int | None = None
    ) -> None:
        super().__init__(
            game,
            [table],
            size=table.size,
            has_all_scores=hero is None,
            serves_rotations=serves_rotations,
            gap=None,
        )
        self._look_up = functools.partial(game.part("solver").look_up, game, table)
        self._hero = hero

    def _scores(self, positions: Array, rotation: int) -> Array:
        """Return the seats' values (N, players) if each agent has moved on by `rotation` seats."""
        return self._look_up(positions, rotation)

    def __call__(self, positions: Array) -> Array:
        if self._hero is None:
            return self._scores(positions, rotation=0)
        columns = []
        for seat in range(self.game.num_players):
            # This rotation takes the hero to `seat`. It is negative for an earlier seat.
            scores = self._scores(positions, rotation=seat - self._hero)
            columns.append(scores[:, seat])
        return np.column_stack(columns)


class OwnSolver(Solver):
    """The solver for a game with the part `solver`."""

    least_seconds_to_cache = 0.0  # Every equilibrium goes into the user's cache.

    def __init__(self, game: Game) -> None:
        super().__init__(game, "solver")
        self._module = game.part("solver")
        self._is_symmetric = self._module.is_symmetric(game)
        # Each seat's last agent is kept, since the next problem often has it in the same seat.
        self._tabulated: dict[int, _Tabulated] = {}

    def _most_rows(self, num_agents: int) -> int:
        """Return how many rows the table needs at most, if `num_agents` seats have an agent."""
        if self._is_symmetric and num_agents == 0:
            return 1
        return self.game.num_players

    def bytes_needed(self, num_agents: int = 0) -> int:
        return self._module.memory(self.game, self._most_rows(num_agents), num_agents)

    def seconds(self, num_agents: int = 0, progress: Progress = quiet) -> float:
        return self._module.seconds(self.game, self._most_rows(num_agents), num_agents)

    def serves_rotations(self, lineup: Lineup) -> bool:
        are_alike = all(agent is None or plays_seats_alike(agent) for agent in lineup)
        return self._is_symmetric and are_alike

    def _forget_other_agents(self, agent_by_seat: dict[int, Agent]) -> None:
        """Drop the tabulated policy of each seat that no longer has the same agent."""
        self._tabulated = {
            seat: tabulated
            for seat, tabulated in self._tabulated.items()
            if tabulated.agent is agent_by_seat.get(seat)
        }

    def _solve_table(self, agent_by_row: Lineup, progress: Progress) -> Array:
        """Return a table with a row for each of the first seats, whose agents are given."""
        rows = len(agent_by_row)
        agent_by_seat = {
            seat: agent for seat, agent in enumerate(agent_by_row) if agent is not None
        }
        self._forget_other_agents(agent_by_seat)
        bytes_needed = self._module.memory(self.game, rows, len(agent_by_seat))
        memory.require(self.game, bytes_needed)

        new_seats = [seat for seat in agent_by_seat if seat not in self._tabulated]
        total_work = len(new_seats) + _SOLVING_WORK
        for done, seat in enumerate(new_seats):
            agent = agent_by_seat[seat]
            ask = functools.partial(self.ask, agent)
            tabulating = between(progress, done / total_work, (done + 1) / total_work)
            policy = self._module.tabulate(self.game, ask, seat, tabulating)
            self._tabulated[seat] = _Tabulated(agent, policy)

        policies = [
            self._tabulated[seat].policy if seat in agent_by_seat else None for seat in range(rows)
        ]
        solving = between(progress, len(new_seats) / total_work, 1)
        return self._module.solve(self.game, policies, solving)

    def solve(self, problem: Problem, progress: Progress) -> StoredValues:
        lineup = problem.lineup
        seats_are_alike = self.serves_rotations(lineup)
        # If all seats are alike and play alike, the row of seat 0 serves them all.
        has_one_row = seats_are_alike and is_self_play(lineup)
        agent_by_row = [lineup[0]] if has_one_row else lineup
        table = self._solve_table(agent_by_row, progress)
        if has_one_row:
            return _OwnValues(self.game, table, serves_rotations=True)
        if seats_are_alike and problem.hero is not None:
            return _OwnValues(self.game, table, serves_rotations=True, hero=problem.hero)
        return _OwnValues(self.game, table, serves_rotations=False)

    def from_arrays(self, arrays: Sequence[Array]) -> StoredValues:
        return _OwnValues(self.game, table=arrays[0], serves_rotations=self._is_symmetric)

    def _file(self, teams: Teams) -> SolutionFile:
        version = self._module.VERSION
        is_built_in = self._module.__name__.startswith("envs.")
        if is_built_in:
            # The rules of a built-in game never change, so its tables serve every release.
            return SolutionFile(self.game, version)
        return SolutionFile(self.game, f"{version}-{self.game.fingerprint}")
