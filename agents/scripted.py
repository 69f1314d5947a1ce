"""The three fixed yardsticks. A game's part `yardsticks` rates actions; these pick uniformly among the best."""

import numpy as np

from agents.agent import PolicyAgent, evenly
from envs import Game
from envs.engine.ratings import best_actions
from envs.support import Array

_SCRATCH = 4


def yardsticks(game: Game) -> tuple[str, ...]:
    """Return the names of the yardsticks that can play `game`."""
    return ("random", "greedy", "heuristic") if "yardsticks" in game.parts else ("random",)


class Random(PolicyAgent):
    def _probabilities(self, positions: Array) -> Array:
        return evenly(self.game.arrays.masks(positions))


class Heuristic(PolicyAgent):
    _greedy = False

    def __init__(self, game: Game, seed: int | None = 0) -> None:
        super().__init__(game, seed)
        game.part("yardsticks", "Use random or mcts instead.")

    def _probabilities(self, positions: Array) -> Array:
        game = self.game
        probs = np.zeros((len(positions), game.num_actions))
        scratch, sets = np.empty(_SCRATCH, game.dtype), np.zeros((3, game.arrays.words), np.int64)
        game.bind(best_actions, "rules", "yardsticks")(positions, self._greedy, scratch, sets, probs)
        return probs


class Greedy(Heuristic):
    _greedy = True
