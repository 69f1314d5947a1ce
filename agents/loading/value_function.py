"""Exact and learned values for a batch of any positions."""

import os

import numpy as np

from agents.exact.players import perfect_play
from agents.loading.kinds import BuiltIn, resolve
from agents.networks.learned import value_search
from agents.networks.shipped import TRAINERS
from agents.scores import Values
from agents.search.expectimax import Search
from envs import Game
from envs.game import require_game
from envs.support import Array, UsageError, checks


def _network_values(search: Search, positions: Array) -> Array:
    """A value network has only seen positions that follow an action. Other decisions get the mover's best child."""
    game, seen = search.game, np.zeros(len(positions), np.bool_)
    if "features" in game.parts and hasattr(game.part("features"), "follows_action"):
        seen = game.part("features").follows_action(positions)
    values = np.empty((len(positions), game.num_players))
    values[seen], values[~seen] = search.leaves(positions.compress(seen)), search.values(positions.compress(~seen))
    return values


def value_function(spec: str | os.PathLike[str], game: Game) -> Values:
    """Return `f(positions) -> (N, players)`: each seat's expected score in any packed positions.

    `spec` is "equilibrium" for the exact values of a solved game, or a network with values: "value", "expert",
    "alphazero", a run folder or a weights file. A finished position's value is its result.
    """
    if not isinstance(spec, str | os.PathLike):
        raise UsageError(f"value_function takes a spec and a game, not {checks.show(spec)} and {checks.show(game)}")
    parsed = resolve(spec, require_game(game), weights=True)
    name = parsed.name if isinstance(parsed, BuiltIn) else None
    if name == "equilibrium":
        checks.known_keys(parsed.settings, (), "setting of equilibrium")
        return perfect_play(game).values
    if name not in (None, *TRAINERS):
        raise UsageError(f"{parsed} has no values: give equilibrium, value, expert, alphazero, or a run with values")
    search = value_search(parsed.weights(game), game, depth=0)
    return lambda positions: _network_values(search, game.check(positions))
