"""Agents that play by a trained network."""

import numpy as np

from agents.agent import PolicyAgent, one_hot, softmax
from agents.networks.values import NetworkValues
from agents.networks.weights import POLICY, Weights
from agents.search.expectimax import Pruning, Search, SearchAgent, check_budget
from envs import Game
from envs.support import Array, UsageError, checks


class NetworkAgent(PolicyAgent):
    """Plays a policy network's most likely action, or samples from it."""

    def __init__(self, weights: Weights, game: Game, seed: int | None, sample: bool) -> None:
        super().__init__(game, seed)
        self._weights, self._sample = weights, checks.boolean(sample, "sample")
        self.deterministic = not sample

    def _probabilities(self, positions: Array) -> Array:
        arrays = self.game.arrays
        logits = np.where(arrays.masks(positions), self._weights.forward(arrays.observe(positions))[:, :-1], -np.inf)
        if self._sample:
            return softmax(logits.astype(np.float64))
        return one_hot(logits.argmax(axis=1), self.game.num_actions)


def value_search(weights: Weights, game: Game, depth: int, pruning: Pruning | None = None) -> Search:
    if weights.kind == POLICY:
        raise UsageError("this needs a value network, as from python -m training.td, not a policy network")
    return Search(game, NetworkValues(game, weights.forward), depth, pruning)


def from_weights(
    weights: Weights,
    game: Game,
    seed: int | None = 0,
    sample: bool = False,
    transfer: bool = False,
    depth: int | None = None,
    width: int | None = None,
    margin: float | None = None,
) -> PolicyAgent:
    """Return the agent for a network. A value network plays the action after which its own value is highest."""
    weights.require_fit(game, checks.boolean(transfer, "transfer"))
    if depth is None and (width is not None or margin is not None):
        raise UsageError("width and margin prune a search, so they need a depth as well")
    if weights.kind == POLICY and depth is None:
        return NetworkAgent(weights, game, seed, sample)
    if sample is not False:
        raise UsageError("sample is a setting of policy networks, and does not go with a value network or a search")
    budget = (0, None) if depth is None else check_budget(game, depth, width, margin)
    return SearchAgent(value_search(weights, game, *budget), seed)
