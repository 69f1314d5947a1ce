"""The built-in trainers' network, in torch. `agents.networks.weights` runs it in numpy."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from agents.networks.weights import RELU, Weights
from agents.saving.modules import load_state, to_numpy
from envs import Batch, Game
from envs.engine import streams
from envs.support import Array, UsageError, metering

_SAMPLED_GAMES = 64
_SAMPLED_STEPS = 256
_SCALED_DEVIATION = 0.5
"""The standard deviation of an input once it is scaled."""
_ADDED_DEVIATION = 0.05
"""This is added to each input's deviation, to limit its scale.

An input that hardly varies in random play may still vary in good play.
"""


class Perceptron(nn.Module):
    """Linear layers with ReLU between them, and orthogonal initial weights.

    Args:
        sizes: The number of inputs, the widths of the hidden layers, and the number of outputs.
        seed: For the initial weights.
        mean: If given, each input is first shifted by this and multiplied by `scale`. Weights files
            have both folded into the first layer, so they take inputs as they are.
        scale: Goes with `mean`.
    """

    mean: torch.Tensor | None
    scale: torch.Tensor | None

    def __init__(
        self,
        sizes: Sequence[int],
        seed: int,
        mean: torch.Tensor | None = None,
        scale: torch.Tensor | None = None,
    ) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            torch.empty(outputs, inputs) for inputs, outputs in itertools.pairwise(sizes)
        )
        self.biases = nn.ParameterList(torch.zeros(size) for size in sizes[1:])
        self.register_buffer("mean", mean)
        self.register_buffer("scale", scale)
        generator = torch.Generator().manual_seed(seed)
        for weight in self.weights:
            # A small last layer makes the initial policy and values nearly uniform.
            gain = 0.01 if weight is self.weights[-1] else math.sqrt(2)
            nn.init.orthogonal_(weight, gain, generator)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Return the outputs (N, outputs) for some inputs (N, inputs)."""
        # TorchScript must be able to compile this. So it tests local names for None, and its `zip`
        # has no `strict`.
        mean = self.mean
        scale = self.scale
        if mean is not None and scale is not None:
            x = (x - mean).mul_(scale)
        is_first = True
        for weight, bias in zip(self.weights, self.biases):  # noqa: B905
            x = nn.functional.linear(x if is_first else x.relu_(), weight, bias)
            is_first = False
        return x

    def export(self) -> dict[str, Array]:
        """Return a copy of the parameters, as a weights file holds them."""
        tensors = {}
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            tensors[f"layers.{depth}.weight"] = to_numpy(weight)
            tensors[f"layers.{depth}.bias"] = to_numpy(bias)
        if self.mean is not None and self.scale is not None:
            # W((x - mean) * scale) + b is the same as (W * scale) x + (b - (W * scale) mean).
            tensors["layers.0.weight"] *= to_numpy(self.scale)
            tensors["layers.0.bias"] -= (tensors["layers.0.weight"] * to_numpy(self.mean)).sum(1)
        return tensors

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        """Take the parameters of a weights file.

        Raises:
            UsageError: If its layers have other sizes, or another activation.
        """
        if weights.activation != RELU:
            raise UsageError(f"its layers have {weights.activation} between them, and not ReLU")
        state: dict[str, object] = dict(self.named_buffers())
        for depth, (weight, bias) in enumerate(weights.layers()):
            state[f"weights.{depth}"] = weight
            state[f"biases.{depth}"] = bias
        load_state(self, state)
        if self.mean is not None and self.scale is not None:
            # This undoes what `export` does to the first layer.
            self.biases[0].add_((self.weights[0] * self.mean).sum(dim=1))
            self.weights[0].div_(self.scale)


def _statistics(game: Game) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the mean and the deviation of each entry of the observation in random play."""
    batch = Batch(game, _SAMPLED_GAMES, seed=0, skip_forced=True)
    rng = np.random.default_rng(0)
    steps = [batch.reset()]
    # These steps must not count against the benchmark's budget, even in the middle of training.
    with metering.exempt():
        for _ in range(_SAMPLED_STEPS):
            actions = streams.choose(steps[-1].action_mask, rng.random(batch.size))
            steps.append(batch.step(actions))
    observations = torch.from_numpy(np.concatenate([step.observation for step in steps]))
    return observations.mean(dim=0), observations.std(dim=0)


def standardising_perceptron(sizes: Sequence[int], seed: int, game: Game) -> Perceptron:
    """Return a perceptron that standardises the observation, so small entries are learned as fast.

    Each entry is standardised by its mean and its deviation in random play. The inputs are taken to
    begin with the observation, unless they are too few for that. Other inputs stay as they are.
    """
    mean = torch.zeros(sizes[0])
    scale = torch.ones(sizes[0])
    (entries,) = game.observation_shape
    if sizes[0] >= entries:
        mean[:entries], deviation = _statistics(game)
        scale[:entries] = _SCALED_DEVIATION / (deviation + _ADDED_DEVIATION)
    return Perceptron(sizes, seed, mean, scale)
