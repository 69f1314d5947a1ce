"""Your own network: a convolution over Fliegenschmaus's pads. It fits every trainer.

python -m training.ppo --network examples/conv_network.py:ConvNetwork
"""

import torch
from torch import nn

import envs

PADS = 7
FULL_SPOT = 4
"""The observation has the number of flies on a spot divided by this."""


class ConvNetwork(nn.Module):
    """A convolution along the row of pads, and a perceptron over its results and all inputs.

    Args:
        game: The game to learn. A trainer passes this, `inputs` and `outputs`.
        inputs: The length of an input, which begins with the observation.
        outputs: The number of outputs that the trainer needs.
        channels: The number of the convolution's filters.
        width: The width of the hidden layers.
    """

    def __init__(
        self, game: envs.Game, inputs: int, outputs: int, channels: int = 16, width: int = 128
    ) -> None:
        super().__init__()
        self.game = game
        # A pad shows which players it carries, whether it is a swatter, and each player's flies.
        pad_features = game.num_players + 1 + game.num_players
        self.convolution = nn.Conv1d(pad_features, channels, kernel_size=3, padding=1)
        self.head = nn.Sequential(
            nn.Linear(PADS * channels + inputs, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, outputs),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Return the outputs (N, outputs) for some inputs (N, inputs)."""
        views = self.game.split_observation(x)
        cards = views["pads"].transpose(1, 2)  # (N, players + 1, PADS)
        # The flies' first spot is the start and their last is the feast. The pads lie between.
        flies = views["flies"][:, :, 1:-1] * FULL_SPOT  # (N, players, PADS)
        pads = torch.cat([cards, flies], dim=1)
        features = self.convolution(pads).relu().flatten(1)
        return self.head(torch.cat([features, x], dim=1))
