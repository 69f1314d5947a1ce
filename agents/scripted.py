"""The *yardsticks*: the scripted agents `random`, `greedy` and `heuristic`.

A game's part `yardsticks` rates the actions for `greedy` and `heuristic`.
"""

from typing import Any

import numpy as np

from agents.agent import PolicyAgent, evenly
from envs import Game
from envs.engine import bits
from envs.engine.arrays import find_legal
from envs.engine.kernels import as_int64, borrowed, rule
from envs.support import Array

_SCRATCH_POSITIONS = 4


@rule
def _share_among_best(
    rules: Any,
    part: Any,
    options: Array,
    positions: Array,
    is_greedy: bool,
    scratch: Array,
    action_sets: Array,
    probs: Array,
) -> None:
    """Share each row of `probs` (N, A), which holds zeros, among the actions that rate highest."""
    positions, scratch, action_sets, probs = borrowed((positions, scratch, action_sets, probs))
    game_options = options[0]
    legal = action_sets[0]
    scratch_set = action_sets[1]
    best = action_sets[2]
    for i in range(len(positions)):
        s = positions[i]
        find_legal(rules, s, game_options, legal)
        best_rating = -np.inf
        for _ in range(bits.count(legal)):
            action = bits.pop(legal)
            if is_greedy:
                rating = part.greedy(s, game_options, action, scratch, scratch_set)
            else:
                rating = part.heuristic(s, game_options, action, scratch, scratch_set)
            # `best` is a bit set in 64-bit words. A higher rating clears it, and a rating at least
            # as high joins it. This compiles without a branch, which would be hard to predict.
            for word in range(len(best)):
                best[word] = 0 if rating > best_rating else best[word]
            best[action >> 6] |= as_int64(rating >= best_rating) << (action & 63)
            best_rating = rating if rating > best_rating else best_rating
        ties = bits.count(best)
        for _ in range(ties):
            probs[i, bits.pop(best)] = 1 / ties


def yardsticks(game: Game) -> tuple[str, ...]:
    """Return the names of the yardsticks that can play `game`."""
    return ("random", "greedy", "heuristic") if "yardsticks" in game.parts else ("random",)


class Random(PolicyAgent):
    """Plays each legal action equally often."""

    def _probabilities(self, positions: Array) -> Array:
        return evenly(self.game.arrays.masks(positions))


class Heuristic(PolicyAgent):
    """Plays any of the actions that the game's rule `heuristic` rates highest."""

    _is_greedy = False

    def __init__(self, game: Game, seed: int | None = 0) -> None:
        super().__init__(game, seed)
        game.part("yardsticks", "Use random or mcts instead.")  # It raises if the part is missing.

    def _probabilities(self, positions: Array) -> Array:
        game = self.game
        probs = np.zeros((len(positions), game.num_actions))
        scratch = np.empty(_SCRATCH_POSITIONS, game.dtype)
        action_sets = np.zeros((3, game.arrays.words), np.int64)
        share_among_best = game.bind(_share_among_best, "rules", "yardsticks")
        share_among_best(positions, self._is_greedy, scratch, action_sets, probs)
        return probs


class Greedy(Heuristic):
    """Plays any of the actions that the game's rule `greedy` rates highest."""

    _is_greedy = True
