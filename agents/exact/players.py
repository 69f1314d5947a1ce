"""The agents that play by solved tables. Tables are kept for the process, as far as the memory limit allows."""

from collections.abc import Callable, Hashable

import numpy as np

from agents.exact.induction import InductionSolver
from agents.exact.iteration import TIE
from agents.exact.limits import require_exact_agent, require_solvable
from agents.exact.solver import Solution, Solver, memory_limit
from agents.scripted import Random
from agents.search.expectimax import Search, SearchAgent
from envs import Game
from envs.support import Array
from envs.support.progress import Progress

_kept: dict[Hashable, "TableValues"] = {}


class TableValues:
    """The values of chance positions, from one solution for all seats or one for each."""

    def __init__(self, game: Game, solutions: list[Solution]) -> None:
        self.game, self.solutions = game, solutions
        self.bytes = sum(solution.table.nbytes for solution in solutions)

    def __call__(self, positions: Array) -> Array:
        values = [solution(positions) for solution in self.solutions]
        return values[0] if len(values) == 1 else np.stack([own[:, seat] for seat, own in enumerate(values)], axis=1)


class _Equilibrium(SearchAgent):
    def __init__(self, values: TableValues, seed: int | None) -> None:
        super().__init__(_search(values), seed)
        self._solution = values.solutions[0]

    def _probabilities(self, positions: Array) -> Array:
        probs = super()._probabilities(positions)
        self._solution.mix(positions, probs)
        return probs


class _OwnPlay(Search):
    """An agent's search, with decisions valued by the probabilities that the agent really gives its actions.

    The equilibrium mixes some equally good actions unevenly, and which one it takes matters to the other seats.
    """

    def __init__(self, agent: SearchAgent) -> None:
        super().__init__(agent.game, agent.search.leaves, agent.search.depth, tolerance=agent.search.tolerance)
        self._agent = agent

    def values(self, positions: Array) -> Array:
        values, status = super().values(positions), self.game.arrays.status(positions)
        if len(rows := np.flatnonzero(~status.is_chance & ~status.is_terminal)):
            parent, move, _, children = self.game.arrays.expand(positions.take(rows))
            probs = self._agent.probabilities(positions.take(rows))[parent, move]
            values[rows] = 0
            np.add.at(values, rows[parent], probs[:, None] * self.values(children))
        return values


def _search(values: TableValues, tolerance: float = TIE) -> Search:
    return Search(values.game, values, depth=1, tolerance=tolerance)


def _values(solver: Solver, key: Hashable, needed: int, solve: Callable[[], list[Solution]]) -> TableValues:
    """Return the tables that are kept under `key`, or solve them in `needed` bytes."""
    solver.require_memory(needed)
    values = _kept.pop((solver.game, key), None)
    if values is None:
        while _kept and needed + sum(each.bytes for each in _kept.values()) > memory_limit():
            del _kept[next(iter(_kept))]
        values = TableValues(solver.game, solve())
    _kept[solver.game, key] = values  # Last, as the most recently used.
    return values


def equilibrium_values(game: Game, progress: Progress | None = None) -> TableValues:
    """Open or solve the equilibrium. Without `progress`, a solution for the user's cache shows a bar of its own."""
    solver = require_solvable(game)
    return _values(solver, None, solver.memory(), lambda: [solver.equilibrium(progress)])


def equilibrium(game: Game, seed: int | None = 0) -> SearchAgent:
    """Return the agent that maximises its own score in every position, given that all seats do the same."""
    return _Equilibrium(equilibrium_values(game), seed)


def equilibrium_search(game: Game) -> Search:
    """Return the exact values of any positions and moves, for when every seat plays the equilibrium from there on."""
    return _OwnPlay(equilibrium(game))


def luck_search(game: Game) -> Search:
    """Return the exact values that take most luck out of a game.

    Where any lineup is quick to solve, these are the values of random play. They lie between those of any two
    choices, so for agents that are not the equilibrium they leave less noise than its values do.
    """
    solver = require_solvable(game)
    if not isinstance(solver, InductionSolver):
        return _search(equilibrium_values(game))
    values = _values(solver, "random play", solver.memory(), lambda: [solver.solve([Random(game)] * game.num_players)])
    return _search(values, tolerance=np.inf)  # Every action counts as best.


def exact_best_response(game: Game, seed: int | None, opponent: object, key: Hashable) -> SearchAgent:
    """Return the agent that scores most against copies of `opponent`, whose tables are kept under `key`."""
    require_exact_agent(game, opponent, "the agent to respond to")
    solver, seats = require_solvable(game), range(game.num_players)
    alike = solver.serves_rotations([opponent])
    heroes = seats[:1] if alike else seats

    def solve() -> list[Solution]:
        return [solver.solve([None if seat == hero else opponent for seat in seats], hero) for hero in heroes]

    agent = SearchAgent(_search(_values(solver, key, len(heroes) * solver.memory(agents=1), solve)), seed)
    agent.plays_seats_alike = alike
    return agent
