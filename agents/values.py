"""Value functions: from packed positions to each seat's expected score, (N, players) by seat."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from agents.weights import VALUE, network_shape
from envs import Game
from envs.kernels import Array, rule

Values: TypeAlias = Callable[[Array], Array]
"""It is asked about positions that follow an action and are not over."""


def scores_of(rewards: Array) -> Array:
    """Turn final rewards (..., players) into scores: 1 for a win, 0 for a loss and 1/players for a draw."""
    return np.where(rewards == 0, 1 / rewards.shape[-1], rewards > 0)


def turned(values: Array, by: Array) -> Array:
    """Return `values` (N, players) with each row's entry `(k + by) % players` at place `k`."""
    players = values.shape[1]
    return np.take_along_axis(values, (np.arange(players) + by.astype(np.int64)[:, None]) % players, axis=1)


@rule
def _inputs(observation: Any, part: Any, options: Array, positions: Array, split: int, out: Array) -> None:
    for i in range(len(positions)):
        observation.observe(positions[i], options[0], np.int64(positions[i]["player"]), out[i, :split])
        part.features(positions[i], options[0], out[i, split:])


def value_inputs(game: Game, positions: Array) -> Array:
    """Return a value network's inputs: what the player to move observes, then the game's features."""
    if "features" not in game.parts:
        return game.arrays.observe(positions)
    out = np.empty((len(positions), network_shape(VALUE, game)[0]), np.float32)
    game.bind(_inputs, "observation", "features")(positions, game.observation_shape[0], out)
    return out


class NetworkValues:
    """The values of a network `forward`, whose logits are counted from the player to move."""

    _ROWS = 2048

    def __init__(self, game: Game, forward: Callable[[Array], Array]) -> None:
        self.game, self._forward = game, forward

    def __call__(self, positions: Array) -> Array:
        logits = np.empty((self.game.num_players, len(positions)), np.float32)  # numpy reduces long rows faster.
        for first in range(0, len(positions), self._ROWS):
            span = slice(first, first + self._ROWS)
            logits[:, span] = self._forward(value_inputs(self.game, positions[span])).T
        odds = np.exp(logits - logits.max(axis=0))
        return turned((odds / odds.sum(axis=0)).T, -positions["player"])
