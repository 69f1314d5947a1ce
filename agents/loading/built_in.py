"""The agents that have a name. Each factory takes a game, a seed and the settings of its spec."""

from collections.abc import Callable
from typing import Any, Protocol

from agents.exact.limits import has_quicker_solver, is_solvable, require_solvable
from agents.exact.memory import NotExactError
from agents.exact.solution import equilibrium, exact_best_response
from agents.networks.learned import ValueAgent, from_policy_value, from_weights, leaf_values
from agents.networks.quantised import Quantised
from agents.networks.shipped import TRAINERS, is_shipped, shipped_weights
from agents.networks.values import NetworkEvaluator
from agents.networks.weights import Weights
from agents.scripted import Greedy, Heuristic, Random, yardsticks
from agents.search.expectimax import check_budget
from agents.search.mcts import MCTS
from agents.search.selective import ReplySearch, SelectiveSearch
from envs import Game
from envs.batch.opponents import Agent
from envs.support import checks

EXPERT_VERSION = 1
"""The version that the bare name `expert` stands for."""


class InnerSpec(Protocol):
    """The value of the setting `network` or `against`, which is a `Spec`."""

    def make(self, game: Game, seed: int) -> Agent:
        """Return its agent."""

    def weights(self, game: Game, **settings: object) -> Weights:
        """Return its network."""

    def identity(self, game: Game) -> str:
        """Return a hash of what it stands for."""


# Networks


def _ppo(
    game: Game, seed: int, version: int | None = None, sample: bool = False, transfer: bool = False
) -> Agent:
    weights = shipped_weights("ppo", game, version, transfer)
    return from_weights(weights, game, seed, sample, transfer)


def _value(game: Game, seed: int, version: int | None = None, transfer: bool = False) -> Agent:
    weights = shipped_weights("value", game, version, transfer)
    return from_weights(weights, game, seed, transfer=transfer)


def _alphazero(
    game: Game,
    seed: int,
    simulations: int | None = None,
    method: str | None = None,
    version: int | None = None,
    sample: bool = False,
    transfer: bool = False,
) -> Agent:
    weights = shipped_weights("alphazero", game, version, transfer)
    return from_policy_value(weights, game, seed, simulations, method, sample, transfer)


def _search_weights(
    name: str, game: Game, network: InnerSpec | None, version: int | None, transfer: bool
) -> Weights:
    """Return the weights of the spec `network`, or else those that ship under `name`."""
    transfer = checks.boolean(transfer, "transfer")
    if network is None:
        return shipped_weights(name, game, version, transfer)
    # A setting that is at its default is left out, so that the inner spec's setting applies.
    settings: dict[str, object] = {}
    if version is not None:
        settings["version"] = version
    if transfer:
        settings["transfer"] = True
    return network.weights(game, **settings)


def _expectimax(
    game: Game,
    seed: int,
    depth: int = 1,
    width: int | None = None,
    margin: float | None = None,
    network: InnerSpec | None = None,
    version: int | None = None,
    transfer: bool = False,
    quantised: bool = False,
) -> Agent:
    check_budget(game, depth, width, margin)
    weights = _search_weights("value", game, network, version, transfer)
    search: dict[str, Any] = {"depth": depth, "width": width, "margin": margin}
    # `_search_weights` has checked that the weights fit, so `transfer=True` skips a second check.
    return from_weights(weights, game, seed, transfer=True, quantised=quantised, **search)


# The expert. A change to its networks or to the size of its search is a new version.


def expert_solves(
    game: Game, transfer: object = False, network: object = None, **_: object
) -> bool:
    """Tell whether `expert`, with these settings, plays by the game's solution.

    By default it does so if the game has a quick solver, or if no network is shipped for the game.
    That does not depend on the machine's memory, so a solution that does not fit gives an error.
    With `transfer`, the user allows a shipped network to stand in for such a solution.
    """
    if network:
        return False
    if checks.boolean(transfer, "transfer"):
        return has_quicker_solver(game) and is_solvable(game)
    return has_quicker_solver(game) or not is_shipped("expert", game)


def _expert(
    game: Game,
    seed: int,
    version: int = EXPERT_VERSION,
    transfer: bool = False,
    network: InnerSpec | None = None,
) -> Agent:
    version = checks.whole_number(version, "version", 0, EXPERT_VERSION)
    if expert_solves(game, transfer, network):
        return _solved_expert(game, seed)
    if version == 0:
        return _first_expert(game, seed, transfer, network)
    return _selective_expert(game, seed, transfer, network)


def _solved_expert(game: Game, seed: int) -> Agent:
    try:
        return equilibrium(game, seed)
    except NotExactError as error:
        advice = "Or train a value network with training.td, and use expert:network=RUN"
        if is_shipped("expert", game, transfer=True):
            advice += (
                ", or use expert:transfer=true, which takes a network shipped for other options"
            )
        raise NotExactError(error.reason, f"{advice}.") from None


def _first_expert(game: Game, seed: int, transfer: bool, network: InnerSpec | None) -> Agent:
    """Return version 0, which is expectimax over version 0 of `value`."""
    search: dict[str, Any] = {}
    if game.num_players == 2:
        search = {"depth": 2, "width": 3, "margin": 0.03}
    network_version = None if network else 0  # Only a shipped network has versions.
    return _expectimax(
        game, seed, network=network, version=network_version, transfer=transfer, **search
    )


def _selective_expert(game: Game, seed: int, transfer: bool, network: InnerSpec | None) -> Agent:
    """Return version 1, which is a selective search over the network `expert`."""
    weights = _search_weights("expert", game, network, None, transfer)
    leaves = leaf_values(weights, game, quantised=network is None)
    reply_policy = None
    if is_shipped("alphazero", game, transfer=True):
        # This network is small, and only has to say which replies are unlikely.
        small_network = shipped_weights("alphazero", game, version=0, transfer=True)
        reply_policy = NetworkEvaluator(game, Quantised(small_network))
    reply = ReplySearch(game, leaves, reply_policy)
    # The search keeps at most `width` actions. A larger `doubt` keeps those that look worse too.
    if game.num_players == 2:
        search = SelectiveSearch(game, leaves, width=4, doubt=15.0, reply=reply)
    else:
        search = SelectiveSearch(game, leaves, width=3, doubt=1.0, reply=reply)
    return ValueAgent(weights, search, seed)


# All names


def _best_response(game: Game, seed: int, against: InnerSpec | None = None) -> Agent:
    require_solvable(game, num_agents=1)
    if against is None:
        return exact_best_response(game, seed, Random(game), "random")
    return exact_best_response(game, seed, against.make(game, 0), against.identity(game))


BUILT_IN: dict[str, Callable[..., Agent]] = {
    "random": Random,
    "greedy": Greedy,
    "heuristic": Heuristic,
    "mcts": MCTS,
    "expectimax": _expectimax,
    "equilibrium": equilibrium,
    "best_response": _best_response,
    "ppo": _ppo,
    "value": _value,
    "alphazero": _alphazero,
    "expert": _expert,
}


def names_for(game: Game, weights: bool = False) -> list[str]:
    """Return the names of the built-in agents that can play `game` without settings.

    With `weights`, return only those that have a network for it.
    """
    shipped = [name for name in TRAINERS if is_shipped(name, game)]
    if weights:
        return shipped
    fitting = {*yardsticks(game), "mcts", *shipped}
    if "value" in shipped:
        fitting.add("expectimax")
    if is_solvable(game):
        fitting |= {"equilibrium", "best_response", "expert"}
    return [name for name in BUILT_IN if name in fitting]
