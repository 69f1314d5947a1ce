"""The agents that play by solved tables. Tables are kept for the process, as far as the memory limit allows."""

from collections.abc import Callable, Hashable

import numpy as np

from agents.exact import solver
from agents.exact.sweep import TIE
from agents.search.expectimax import Search, SearchAgent
from envs import Game
from envs.kernels import Array

_kept: dict[Hashable, "TableValues"] = {}


class TableValues:
    """The values of chance positions, from one table for all seats or one for each."""

    def __init__(self, game: Game, tables: list[Array]) -> None:
        self.game, self.tables = game, tables

    def __call__(self, positions: Array) -> Array:
        values = [solver.look_up(self.game, table, positions) for table in self.tables]
        return values[0] if len(values) == 1 else np.stack([own[:, seat] for seat, own in enumerate(values)], axis=1)


def _search(game: Game, key: Hashable, count: int, solve: Callable[[int], Array]) -> Search:
    needed = solver.require_solvable(game, count)
    values = _kept.pop((game, key), None)
    if values is None:
        while _kept and needed + sum(t.nbytes for v in _kept.values() for t in v.tables) > solver.memory_limit():
            del _kept[next(iter(_kept))]
        values = TableValues(game, [solve(hero) for hero in range(count)])
    _kept[game, key] = values  # Last, as the most recently used.
    return Search(game, values, depth=1, tolerance=TIE)


def equilibrium_search(game: Game) -> Search:
    """Return exact values and choices for when every seat plays `equilibrium`."""
    return _search(game, None, 1, lambda hero: solver.solve(game, [None] * game.num_players))


def equilibrium(game: Game, seed: int | None = 0) -> SearchAgent:
    """Return the agent that maximises its own score, given that all do so and break ties uniformly."""
    return SearchAgent(equilibrium_search(game), seed)


def exact_best_response(game: Game, seed: int | None, opponent: object, key: Hashable) -> SearchAgent:
    """Return the agent that scores most against copies of `opponent`, whose tables are kept under `key`."""
    solver.require_exact_agent(game, opponent, "the agent to respond to")
    seats, alike = range(game.num_players), solver.plays_seats_alike(opponent)

    def solve(hero: int) -> Array:
        return solver.solve(game, [None if seat == hero else opponent for seat in seats], hero)

    agent = SearchAgent(_search(game, key, 1 if alike else len(seats), solve), seed)
    agent.plays_seats_alike = alike
    return agent
