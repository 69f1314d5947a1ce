"""Version 1 of `expert`: its networks and the size of its search. A change to any of them is a new version."""

from agents.networks.learned import ValueAgent
from agents.networks.quantised import Quantised
from agents.networks.shipped import NotShippedError, shipped_weights
from agents.networks.values import NetworkEvaluator, NetworkValues
from agents.search.selective import ReplySearch, SelectiveSearch
from envs import Game

EXPERT_VERSION = 1
"""The version that the bare name `expert` stands for."""
_SEARCH = {2: (4, 15.0), 3: (3, 1.0), 4: (3, 1.0)}
"""The search's `width` and `doubt`, by players."""


def _policy(game: Game) -> NetworkEvaluator | None:
    """Return the shipped `alphazero`, if the game has one. It is small, and only has to prune."""
    try:
        return NetworkEvaluator(game, Quantised(shipped_weights("alphazero", game, version=0, transfer=True)))
    except NotShippedError:
        return None


def selective_expert(game: Game, seed: int, transfer: bool) -> ValueAgent:
    weights = shipped_weights("expert", game, transfer=transfer)
    leaves = NetworkValues(game, Quantised(weights))
    width, doubt = _SEARCH[min(max(game.num_players, 2), 4)]
    reply = ReplySearch(game, leaves, _policy(game))
    return ValueAgent(weights, SelectiveSearch(game, leaves, width, doubt, reply), seed)
