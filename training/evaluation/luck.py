"""Takes luck out of results with control variates, as AIVAT does (Burch et al., 2018).

The luck of a card, a throw or a random choice is the value of its actual outcome minus the expected
value of all its outcomes. Each such term has a mean of zero for any value function, so subtracting
the terms adds no bias. Better values leave less noise.
"""

import numpy as np

from agents.agent import probabilities_of
from agents.exact.limits import is_solvable, may_be_solvable
from agents.exact.solution import luck_values
from agents.loading.resolving import load_weights
from agents.networks.learned import value_search
from agents.networks.shipped import is_shipped
from agents.search.expectimax import Search
from envs import Game
from envs.batch.opponents import Agent, has_probabilities
from envs.engine.arrays import Expansion
from envs.support import Array


def is_worth_solving(game: Game) -> bool:
    """Tell whether to get a game's values by solving it.

    A solve that is not sure to fit into memory is risked only if no network could stand in.
    """
    if is_shipped("value", game, transfer=True):
        return is_solvable(game)
    return may_be_solvable(game)


def luck_judge(game: Game, values: str | None = None) -> Search:
    """Return the values by which luck is measured.

    Args:
        game: the game.
        values: the spec of a value network. By default the values are the game's solution, or else
            those of the nearest shipped network.

    Raises:
        UsageError: there is neither a solution nor a network for the game.
    """
    if values is None and is_worth_solving(game):
        return luck_values(game)
    weights = load_weights("value:transfer=true" if values is None else values, game)
    return value_search(weights, game, depth=0)


class Luck:
    """A listener to a block of games that adds up each seat's luck.

    Args:
        search: gives the values of positions.
        games: the number of games in the block.

    Attributes:
        total: (games, players) each seat's luck in each game so far.
    """

    def __init__(self, search: Search, games: int) -> None:
        self._search = search
        self.total = np.zeros((games, search.game.num_players))

    def __call__(self, games: Array, positions: Array, moves: Array, agent: Agent | None) -> None:
        """Count the luck of one move in each of N games.

        Args:
            games: (N,) the games' places in the block.
            positions: (N,) their packed positions before the move.
            moves: (N,) the actions or chance outcomes.
            agent: who chose them, or None for chance. An agent's choices have luck only if it
                says with which probabilities it draws them.
        """
        if agent is None:
            expansion = self._search.game.arrays.expand(positions)
            values = self._search.values(expansion.positions)
            self._add(games, moves, expansion, expansion.probability, values)
        elif has_probabilities(agent) and not getattr(agent, "deterministic", False):
            self._add_random_choices(games, positions, moves, agent)

    def _add_random_choices(
        self, games: Array, positions: Array, moves: Array, agent: Agent
    ) -> None:
        policy = probabilities_of(agent, self._search.game, positions)
        is_random = policy.max(axis=1) < 1
        if not is_random.any():
            return
        choices = self._search.choices(positions.compress(is_random))
        expansion = choices.expansion
        probabilities = policy[is_random][expansion.parent, expansion.move]
        self._add(games[is_random], moves[is_random], expansion, probabilities, choices.values)

    def _add(
        self, games: Array, moves: Array, expansion: Expansion, probabilities: Array, values: Array
    ) -> None:
        """Add the value of each move that was made, minus the expected value of all possible ones.

        `probabilities` (M,) and `values` (M, players) are those of the M moves in `expansion`.
        """
        was_made = expansion.move == moves[expansion.parent]
        surprise = was_made - probabilities
        first_moves = np.searchsorted(expansion.parent, np.arange(len(games)))
        self.total[games] += np.add.reduceat(surprise[:, None] * values, first_moves)
