"""The opponent `past`: the run's own policy, frozen at even intervals."""

from collections.abc import Mapping

import numpy as np

from agents.networks.learned import NetworkAgent
from agents.networks.weights import POLICY, Weights, network_shape, read_layers
from envs.support import Array

SNAPSHOTS = 8


class PastSelves:
    """Snapshot `k` is taken `k / SNAPSHOTS` of the way through the run and never changes afterwards."""

    def __init__(self, first: Weights) -> None:
        self.taken = 1
        self._weights = [Weights(POLICY, first.game, list(first.layers)) for _ in range(SNAPSHOTS)]
        self.agents = [NetworkAgent(weights, first.game, 0, sample=True) for weights in self._weights]

    def probabilities(self) -> Array:
        """Return how likely each of `agents` is to be drawn."""
        return (np.arange(SNAPSHOTS) < self.taken) / self.taken

    def is_due(self, done: float) -> bool:
        return self.taken < SNAPSHOTS and self.taken <= done * SNAPSHOTS

    def take(self, weights: Weights) -> None:
        self._weights[self.taken].layers[:] = weights.layers
        self.taken += 1

    def state(self) -> dict[str, Array]:
        taken = enumerate(self._weights[: self.taken])
        return {f"past.{k}.{name}": array for k, weights in taken for name, array in weights.arrays().items()}

    def restore(self, arrays: Mapping[str, Array]) -> None:
        for k, weights in enumerate(self._weights):
            prefix = f"past.{k}."
            if own := {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}:
                weights.layers[:] = read_layers(own, *network_shape(POLICY, weights.game))
                self.taken = k + 1
