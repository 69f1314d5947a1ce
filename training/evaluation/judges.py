"""Chooses the values by which hints and the analysis judge a game."""

from typing import NamedTuple

from agents.exact.limits import is_solvable, may_be_solvable
from agents.exact.solution import perfect_play
from agents.loading.resolving import load_weights
from agents.networks.learned import value_search
from agents.networks.shipped import is_shipped
from agents.networks.weights import Weights
from agents.search.expectimax import Search
from envs import Game
from envs.support import UsageError
from training.evaluation.luck import is_worth_solving


class Judge(NamedTuple):
    """The values of a game's positions, and where they come from.

    Attributes:
        search: gives the values of positions and of their actions.
        exact: whether they are the game's solution, and not an estimate.
        source: a sentence for the user that says where they come from.
    """

    search: Search
    exact: bool
    source: str


def is_judged_exactly(game: Game, values: str | None) -> bool:
    """Tell whether `find_judge` is sure to use the solution, which it may first have to compute."""
    return values is None and is_solvable(game)


def find_judge(game: Game, values: str | None = None, risk_solving: bool = False) -> Judge:
    """Return the network `values`, or else the game's solution, or else a shipped network.

    Args:
        game: the game.
        values: the spec of a value network.
        risk_solving: for a game without shipped networks, also try a solve that is not sure to fit
            into memory.

    Raises:
        UsageError: the game has neither a solution nor a shipped network, or `values` does not fit
            it.
    """
    if values is not None:
        return _network_judge(game, load_weights(values, game), f"the value network {values}")
    if is_judged_exactly(game, values) or (risk_solving and is_worth_solving(game)):
        source = "Exact: from the solver, for the best play by every seat from each position on."
        return Judge(perfect_play(game), exact=True, source=source)

    weights = _shipped_network(game)
    if weights is None:
        raise _no_judge(game)
    changed = weights.changed_options(game)
    if not changed:
        return _network_judge(game, weights, "expert's value network")
    judge = _network_judge(game, weights, "the nearest shipped value network")
    source = f"{judge.source} It was trained with other options: {'; '.join(changed)}."
    return judge._replace(source=source)


def _network_judge(game: Game, weights: Weights, name: str) -> Judge:
    source = f"Estimated by {name}, searched to the end of the turn."
    return Judge(value_search(weights, game, depth=1), exact=False, source=source)


def _shipped_network(game: Game) -> Weights | None:
    """Return the shipped network of `expert` that can judge `game`, if there is one.

    The nearest network may have been trained with other options. It can then be wrong by tens of
    percentage points, unless the game lists those options in `VALUES_CARRY_OVER`.
    """
    if not is_shipped("expert", game, transfer=True):
        return None
    weights = load_weights("expert:transfer=true", game)
    harmless = {*game.neutral_options, *getattr(game.part("weights"), "VALUES_CARRY_OVER", ())}
    changed = {name for name, value in game.options.items() if value != weights.game.options[name]}
    return weights if changed <= harmless and not weights.change_in(game) else None


def _no_judge(game: Game) -> UsageError:
    """Return the error for a game that has neither a solution nor a network."""
    remedy = "Train a value network with python -m training.td, and name it with --values."
    if may_be_solvable(game):
        remedy += " Or try to solve the game first, with python -m training.solve."
    return UsageError(
        "nothing can judge this game: it may be too large to solve, and no shipped network was "
        f"trained with its options. {remedy}"
    )
