"""A value network's inputs, and its outputs as each seat's expected score."""

from typing import Any

import numpy as np

from agents.networks.weights import VALUE, Forward, network_shape
from agents.scores import turned
from envs import Game
from envs.batch.devices import HOST, Device, DeviceArray
from envs.engine.per_game import Read, Whole, Write, per_game
from envs.support import Array

_ROWS = 2048  # The inputs of this many positions stay in the processor's cache.


@per_game("observation")
def _observe(observation: Any, options: Whole, i: int, positions: Read, inputs: Write) -> bool:
    observation.observe(positions[i], options[0], np.int64(positions[i]["player"]), inputs[i])
    return True


@per_game("observation", "features")
def _observe_with_features(
    observation: Any,
    features: Any,
    options: Whole,
    i: int,
    positions: Read,
    observation_size: int,
    inputs: Write,
) -> bool:
    s = positions[i]
    observation.observe(s, options[0], np.int64(s["player"]), inputs[i, :observation_size])
    features.features(s, options[0], inputs[i, observation_size:])
    return True


def value_inputs(
    game: Game, positions: DeviceArray, device: Device = HOST, inputs: DeviceArray = None
) -> DeviceArray:
    """Return a value network's inputs: what the player to move observes, and then the features.

    Args:
        game: The game.
        positions: (N,) packed, on `device`.
        device: Where to compute them.
        inputs: An array with N rows or more to write into. By default a new one is made.
    """
    size = len(positions)
    if inputs is None:
        num_inputs, _ = network_shape(VALUE, game)
        inputs = device.empty((size, num_inputs), np.float32)
    if "features" in game.parts:
        (observation_size,) = game.observation_shape
        device.run(_observe_with_features, game, size, positions, observation_size, inputs)
    else:
        device.run(_observe, game, size, positions, inputs)
    return inputs


def _values_by_seat(logits: Array, positions: Array) -> Array:
    """Turn logits (players, N), counted from the player to move, into values (N, players).

    The logits come transposed, because numpy reduces across a few long rows much faster than along
    many short ones.
    """
    exponentials = np.exp(logits - logits.max(axis=0))
    from_mover = (exponentials / exponentials.sum(axis=0)).T
    return turned(from_mover, -positions["player"])


class NetworkValues:
    """The `Values` of a network whose last outputs are a logit for each seat."""

    def __init__(self, game: Game, forward: Forward) -> None:
        self.game = game
        self._forward = forward

    def __call__(self, positions: Array) -> Array:
        players = self.game.num_players
        logits = np.empty((players, len(positions)), np.float32)
        for first in range(0, len(positions), _ROWS):
            rows = slice(first, first + _ROWS)
            outputs = self._forward(value_inputs(self.game, positions[rows]))
            logits[:, rows] = outputs[:, -players:].T
        return _values_by_seat(logits, positions)


class NetworkEvaluator:
    """The `Evaluator` of a network with a logit for each action, and then one for each seat."""

    def __init__(self, game: Game, forward: Forward) -> None:
        self.game = game
        self._forward = forward

    def __call__(self, positions: Array) -> tuple[Array, Array]:
        outputs = self._forward(value_inputs(self.game, positions))
        action_logits = outputs[:, : self.game.num_actions]
        seat_logits = outputs[:, self.game.num_actions :]
        return action_logits, _values_by_seat(seat_logits.T.copy(), positions)
