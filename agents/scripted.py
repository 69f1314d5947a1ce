"""The three fixed yardsticks. A game's part `yardsticks` rates actions; these pick uniformly among the best."""

from typing import Any

import numpy as np

from agents.agent import PolicyAgent, evenly
from envs import Game
from envs.engine import bits, rule
from envs.engine.arrays import find_legal
from envs.support import Array

_SCRATCH = 4


def yardsticks(game: Game) -> tuple[str, ...]:
    """Return the names of the yardsticks that can play `game`."""
    return ("random", "greedy", "heuristic") if "yardsticks" in game.parts else ("random",)


@rule
def _best_actions(
    rules: Any, part: Any, options: Array, positions: Array, greedy: bool, scratch: Array, sets: Array, probs: Array
) -> None:
    o, legal, spare, best = options[0], sets[0], sets[1], sets[2]
    for i in range(len(positions)):
        s, top = positions[i], -np.inf
        find_legal(rules, s, o, legal)
        for rank in range(bits.count(legal)):
            action = bits.nth(legal, rank)
            rating = (
                part.greedy(s, o, action, scratch, spare) if greedy else part.heuristic(s, o, action, scratch, spare)
            )
            if rating > top:
                top = rating
                bits.clear(best)
            if rating == top:
                bits.allow(best, action)
        for rank in range(bits.count(best)):
            probs[i, bits.nth(best, rank)] = 1 / bits.count(best)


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
        game.bind(_best_actions, "rules", "yardsticks")(positions, self._greedy, scratch, sets, probs)
        return probs


class Greedy(Heuristic):
    _greedy = True
