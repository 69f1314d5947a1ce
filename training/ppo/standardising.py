"""A perceptron that learns from standardised observations, so that it learns as fast from small entries as from large.

The shift and the scale are folded into the first layer of its weights files, which take observations as they are.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from agents.loading.own_networks import to_numpy
from envs import Game
from envs.batch.slots import DEFAULT_MAX_STEPS
from envs.engine import streams
from envs.support import Array
from training.runs.games import SELF, Games
from training.runs.perceptron import Perceptron

_GAMES, _STEPS = 64, 256
_DEVIATION = 0.5  # Of an entry once it is scaled.
_FLOOR = 0.05  # Added to an entry's deviation, since one that hardly varies in random play may vary in good play.
_WEIGHT, _BIAS = "layers.0.weight", "layers.0.bias"


def _random_observations(game: Game) -> Array:
    games, rng = Games(game, _GAMES, 0, [SELF], DEFAULT_MAX_STEPS, skip_forced=True), np.random.default_rng(0)
    steps = [games.look()]
    for _ in range(_STEPS):
        steps.append(games.step(streams.choose(steps[-1].action_mask, rng.random(_GAMES))))
    return np.concatenate([step.observation for step in steps])


class StandardisingPerceptron(Perceptron):
    """Each entry's mean and deviation are those of random play, and stay the same throughout a run."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, sizes: Sequence[int], seed: int, game: Game) -> None:
        super().__init__(sizes, seed)
        sample = torch.from_numpy(_random_observations(game))
        self.register_buffer("mean", sample.mean(dim=0))
        self.register_buffer("scale", _DEVIATION / (sample.std(dim=0) + _FLOOR))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward((x - self.mean).mul_(self.scale))

    def export(self) -> dict[str, Array]:
        tensors = super().export()
        weight = tensors[_WEIGHT] * to_numpy(self.scale)
        return tensors | {_WEIGHT: weight, _BIAS: tensors[_BIAS] - (weight * to_numpy(self.mean)).sum(axis=1)}

    def load(self, tensors: Mapping[str, Array]) -> None:
        super().load(tensors)
        with torch.no_grad():
            self.biases[0].add_((self.weights[0] * self.mean).sum(dim=1))
            self.weights[0].div_(self.scale)
