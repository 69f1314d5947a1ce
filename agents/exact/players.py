"""The agents that play by solved tables. Tables are kept for the process, as far as the memory limit allows."""

from collections.abc import Callable, Hashable

import numpy as np

from agents.exact import solver
from agents.exact.iteration import TIE
from agents.exact.limits import memory_limit, plays_seats_alike, require_exact_agent, require_solvable
from agents.numbering import look_up, numbers
from agents.scripted import Random
from agents.search.expectimax import Search, SearchAgent
from envs import Game
from envs.support import Array

_kept: dict[Hashable, "TableValues"] = {}


class TableValues:
    """The values of chance positions, from one solution for all seats or one for each."""

    def __init__(self, game: Game, solutions: list[solver.Solution]) -> None:
        self.game, self.solutions = game, solutions
        self.bytes = sum(solution.table.nbytes for solution in solutions)

    def __call__(self, positions: Array) -> Array:
        values = [look_up(self.game, solution.table, positions) for solution in self.solutions]
        return values[0] if len(values) == 1 else np.stack([own[:, seat] for seat, own in enumerate(values)], axis=1)


class _Equilibrium(SearchAgent):
    def __init__(self, values: TableValues, seed: int | None) -> None:
        super().__init__(_search(values), seed)
        self._mixed = values.solutions[0].mixed
        self._blocks = np.array([block for block, _ in self._mixed], np.int64)

    def _probabilities(self, positions: Array) -> Array:
        probs, (blocks, nodes) = super()._probabilities(positions), numbers(self.game, positions)
        for row in np.flatnonzero(np.isin(blocks, self._blocks)):
            if (mixed := self._mixed.get((blocks[row], nodes[row]))) is not None:
                probs[row, self.game.arrays.masks(positions[row : row + 1])[0]] = mixed
        return probs


def _search(values: TableValues, tolerance: float = TIE) -> Search:
    return Search(values.game, values, depth=1, tolerance=tolerance)


def _values(game: Game, key: Hashable, count: int, solve: Callable[[int], solver.Solution]) -> TableValues:
    needed = require_solvable(game, count)
    values = _kept.pop((game, key), None)
    if values is None:
        while _kept and needed + sum(each.bytes for each in _kept.values()) > memory_limit():
            del _kept[next(iter(_kept))]
        values = TableValues(game, [solve(hero) for hero in range(count)])
    _kept[game, key] = values  # Last, as the most recently used.
    return values


def random_play_search(game: Game) -> Search:
    """Return exact values for when every seat plays at random: every action counts as best."""
    values = _values(game, "random play", 1, lambda hero: solver.solve(game, [Random(game)] * game.num_players))
    return _search(values, tolerance=np.inf)


def equilibrium(game: Game, seed: int | None = 0) -> SearchAgent:
    """Return the agent that maximises its own score in every position, given that all seats do the same."""
    return _Equilibrium(_values(game, None, 1, lambda hero: solver.solve(game, [None] * game.num_players)), seed)


def exact_best_response(game: Game, seed: int | None, opponent: object, key: Hashable) -> SearchAgent:
    """Return the agent that scores most against copies of `opponent`, whose tables are kept under `key`."""
    require_exact_agent(game, opponent, "the agent to respond to")
    seats, alike = range(game.num_players), plays_seats_alike(opponent)

    def solve(hero: int) -> solver.Solution:
        return solver.solve(game, [None if seat == hero else opponent for seat in seats], hero)

    agent = SearchAgent(_search(_values(game, key, 1 if alike else len(seats), solve)), seed)
    agent.plays_seats_alike = alike
    return agent
