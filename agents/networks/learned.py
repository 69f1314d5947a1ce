"""Agents that play by a trained network."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from agents.agent import PolicyAgent, one_hot, softmax
from agents.networks.quantised import Quantised
from agents.networks.values import NetworkEvaluator, NetworkValues, value_inputs
from agents.networks.weights import KINDS, POLICY, POLICY_VALUE, VALUE, Weights
from agents.search.expectimax import Search, SearchAgent, check_budget
from agents.search.selection import Constants
from agents.search.tree import TreeSearch, TreeSearchAgent
from envs import Game
from envs.batch.opponents import Agent, check_agent
from envs.support import Array, UsageError, checks

_SETTINGS = {
    POLICY: ("sample", "transfer"),
    VALUE: ("depth", "width", "margin", "quantised", "transfer"),
    POLICY_VALUE: ("simulations", "method", "sample", "transfer"),
}
"""The settings of a spec that go with each kind of weights."""


class NetworkAgent(PolicyAgent):
    """Plays a policy network's most likely action, or samples from it."""

    def __init__(self, weights: Weights, game: Game, seed: int | None, sample: bool) -> None:
        super().__init__(game, seed)
        self.weights = weights
        self.deterministic = not checks.boolean(sample, "sample")

    def _probabilities(self, positions: Array) -> Array:
        game = self.game
        if self.weights.kind == POLICY:
            inputs = game.arrays.observe(positions)
        else:
            inputs = value_inputs(game, positions)
        logits = self.weights.forward(inputs)[:, : game.num_actions]
        logits = np.where(game.arrays.masks(positions), logits, -np.inf)
        if self.deterministic:
            return one_hot(logits.argmax(axis=1), game.num_actions)
        return softmax(logits.astype(np.float64))


class ValueAgent(SearchAgent):
    """Plays by a search over a value network."""

    def __init__(self, weights: Weights, search: Search, seed: int | None) -> None:
        super().__init__(search, seed)
        self.weights = weights


class AlphaZeroAgent(TreeSearchAgent):
    """Plays by a tree search over a policy and value network."""

    def __init__(self, weights: Weights, search: TreeSearch, seed: int | None) -> None:
        super().__init__(search, NetworkEvaluator(search.game, weights.forward), seed)
        self.weights = weights


# Searches over a network


def alphazero_search(game: Game, simulations: int, method: str) -> TreeSearch:
    """Return the search of self-play and of the trained agent.

    Saved networks play by this search, so its constants never change. A trained prior is sharp.
    Gumbel search therefore considers fewer actions than by default, and uses a larger `c_scale` so
    that values can overrule the prior.
    """
    considered = min(max(simulations // 2, 4), 16)
    return TreeSearch(game, simulations, method, Constants(c_scale=4.0, considered=considered))


def leaf_values(weights: Weights, game: Game, quantised: bool = False) -> NetworkValues:
    """Return a network's values, for a search that plays by them."""
    if weights.kind not in (VALUE, POLICY_VALUE):
        raise UsageError(
            f"this needs a value network, as from python -m training.td, not {KINDS[weights.kind]}"
        )
    return NetworkValues(game, Quantised(weights) if quantised else weights.forward)


def require_self_play(weights: Weights) -> None:
    """Refuse a value network that was not trained in self-play. It can play, but cannot analyse.

    Such a network has seen only the positions after its own actions. It therefore assumes that it
    is the player who acted last, and that all others are its opponents. Its values then jump
    whenever the turn passes.
    """
    if weights.search.get("response"):
        raise UsageError(
            "this value network was trained with --opponent, so it can play but cannot judge a "
            "game: its values hold only for itself against that opponent, right after its own "
            "moves. Name a network that was trained in self-play."
        )


def value_search(weights: Weights, game: Game, depth: int, quantised: bool = False) -> Search:
    """Return a search that judges any position, by a network that was trained in self-play."""
    require_self_play(weights)
    return Search(game, leaf_values(weights, game, quantised), depth)


# From weights to an agent. The keywords are the settings of a spec.


def from_weights(
    weights: Weights,
    game: Game,
    seed: int | None = 0,
    sample: bool = False,
    transfer: bool = False,
    depth: int | None = None,
    width: int | None = None,
    margin: float | None = None,
    quantised: bool = False,
) -> PolicyAgent:
    """Return the agent for a policy network, or for a search over a network's values.

    Without a `depth`, a value network searches as it did in training. If it was trained without a
    search, it plays the action after which its own value is highest.
    """
    weights.require_fit(game, transfer)
    if depth is None:
        depth = weights.search.get("depth")
    if depth is None and (width is not None or margin is not None):
        raise UsageError("width and margin prune a search, so they need a depth as well")
    if weights.kind == POLICY and depth is None and quantised is False:
        return NetworkAgent(weights, game, seed, sample)
    if sample is not False:
        raise UsageError(
            "sample is a setting of policy networks, and does not go with a value network or a "
            "search"
        )

    turns = 0
    pruning = None
    if depth is not None:
        turns, pruning = check_budget(game, depth, width, margin)
    leaves = leaf_values(weights, game, checks.boolean(quantised, "quantised"))
    return ValueAgent(weights, Search(game, leaves, turns, pruning), seed)


def from_policy_value(
    weights: Weights,
    game: Game,
    seed: int | None = 0,
    simulations: int | None = None,
    method: str | None = None,
    sample: bool = False,
    transfer: bool = False,
) -> Agent:
    """Return the agent for a policy and value network. By default it searches as in training."""
    weights.require_fit(game, transfer)
    if simulations is None:
        simulations = weights.search["simulations"]
    simulations = checks.whole_number(simulations, "simulations", 0)
    if simulations == 0:
        if method is not None:
            raise UsageError("simulations=0 plays the bare policy, so it takes no method")
        return NetworkAgent(weights, game, seed, sample)
    if sample is not False:
        raise UsageError("sample is a setting of the bare policy, so it needs simulations=0")
    if method is None:
        method = weights.search["method"]
    return AlphaZeroAgent(weights, alphazero_search(game, simulations, method), seed)


def agent_of(weights: Weights, game: Game, seed: int, settings: Mapping[str, Any]) -> Agent:
    """Return the agent for weights of any kind, with the settings of its spec."""
    if weights.needs_learner:
        return _agent_of_learner(weights, game, seed, settings)
    make = from_policy_value if weights.kind == POLICY_VALUE else from_weights
    try:
        # A setting for another kind of network passes here, and `make` then explains it.
        keywords = checks.keywords_for(make, settings, "setting", skip=3)
    except UsageError:
        # This raises too, but its message lists only the settings for this kind of network.
        what = f"setting of {KINDS[weights.kind]}"
        keywords = checks.known_keys(settings, _SETTINGS[weights.kind], what)
    return make(weights, game, seed, **keywords)


def _agent_of_learner(
    weights: Weights, game: Game, seed: int, settings: Mapping[str, Any]
) -> Agent:
    settings = dict(settings)
    weights.require_fit(game, settings.pop("transfer", False))
    if weights.game != game:
        weights = replace(weights, game=game)  # The learner is then made for that game.
    learner = weights.model
    what = f"setting of {type(learner).__name__}'s agent"
    keywords = checks.keywords_for(learner.agent, settings, what, skip=1)
    return check_agent(learner.agent(seed, **keywords), game)
