"""The agents and values that follow from a solution. They are kept for the process, as far as the memory allows."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from agents.exact import memory
from agents.exact.induction import InductionSolver
from agents.exact.limits import require_exact_agent, solver_for
from agents.exact.solution import Solvers
from agents.exact.values import Player, TableValues
from agents.scripted import Random
from envs import Game
from envs.support.progress import Progress

_Kept = TypeVar("_Kept")


def _kept(game: Game, key: Hashable, agents: int, solve: Callable[[Solvers], _Kept]) -> _Kept:
    memory.require(game, needed := solver_for(game).memory(agents))
    return memory.kept((game, game.fingerprint, key), needed, lambda: solve(Solvers(game)))


def perfect_play(game: Game, progress: Progress | None = None) -> TableValues:
    """Return the values for when every seat maximises its own score in every position."""
    return _kept(game, None, 0, lambda solvers: solvers.solve([None] * game.num_players, progress=progress))


def equilibrium(game: Game, seed: int | None = 0) -> Player:
    return Player([perfect_play(game)] * game.num_players, seed)


def luck_values(game: Game) -> TableValues:
    """Return the exact values that take most luck out of a game.

    Where any lineup is quick to solve, these are the values of random play. They lie between those of any two
    choices, so for agents that are not the equilibrium they leave less noise than its values do.
    """
    if not isinstance(solver_for(game), InductionSolver):
        return perfect_play(game)
    return _kept(game, "random play", 0, lambda solvers: solvers.solve([Random(game)] * game.num_players))


def exact_best_response(game: Game, seed: int | None, opponent: object, key: Hashable) -> Player:
    """Return the agent that scores most against copies of `opponent`, whose tables are kept under `key`."""
    require_exact_agent(game, opponent, "the agent to respond to")
    lineup = [None, *[opponent] * (game.num_players - 1)]
    return Player(
        _kept(game, ("against", key), 1, lambda solvers: Player(solvers.rotations(lineup, 0), 0)).solved, seed
    )
