"""Tells whether a game still gives a network the inputs that it was trained on.

A game's code can be edited while its name, version and options stay the same. So weights and a
run's state hold a signature of the inputs along some seeded random games. An edit to a comment
leaves the signature unchanged. An edit to the observation or the features changes it, and so does
an edit that makes the rules play those games differently.

A signature is a few random projections of the inputs. Unlike a hash, those can be compared with a
tolerance, so a machine that rounds differently still agrees. Stored files hold signatures, so the
way to compute them never changes.
"""

import functools
from typing import Any, TypeAlias

import numpy as np

from envs import Game
from envs.engine import bits, rule, streams
from envs.engine.arrays import draw_outcome, find_legal
from envs.support import Array, UsageError

OBSERVATION = "observation"
FEATURES = "features"

Signature: TypeAlias = dict[str, list[float]]
"""The projections of the `OBSERVATION`, and of the `FEATURES` if a network may use those."""

_POSITIONS = 4096
_PROJECTIONS = 4
_TOLERANCE = 1e-3  # Rounding every entry differently moves a projection by about 1e-5.


@rule
def _play_at_random(
    rules: Any, options: Array, positions: Array, legal: Array, stream: Array
) -> None:
    """Fill `positions`, of which the first is the start, with one random game after another."""
    rule_options = options[0]  # A kernel gets the options as an array of one record.
    for i in range(1, len(positions)):
        positions[i] = positions[i - 1]
        s = positions[i]
        if rules.is_chance(s):
            rules.resolve(s, rule_options, draw_outcome(rules, s, rule_options, stream))
        else:
            find_legal(rules, s, rule_options, legal)
            choice = streams.below(stream, bits.count(legal))
            action = bits.nth(legal, choice)
            rules.act(s, rule_options, action)
        if rules.is_over(s):
            positions[i] = positions[0]


def _coefficients(seed: int, length: int) -> Array:
    """Return fixed numbers (_PROJECTIONS, length) that are spread evenly from -1 to 1."""
    words = streams.derive_seeds(seed, np.arange(_PROJECTIONS * length))
    # Scale the random 64-bit integers to the range from -1 to 1.
    return (words * 2.0**-63 - 1).reshape(_PROJECTIONS, length)


def _project(inputs: Array) -> list[float]:
    # A matrix product would wait for the threads of BLAS, which is slow on a busy machine.
    by_column = np.einsum("pn,nd->pd", _coefficients(0, inputs.shape[0]), inputs)
    return (by_column * _coefficients(1, inputs.shape[1])).sum(axis=1).round(5).tolist()


@functools.lru_cache(maxsize=16)
def _projections(game: Game, game_id: int, name: str) -> list[float]:
    """Return the projections of the observation or the features along seeded random games.

    `game_id` is only a key for the cache. It separates games that compare equal, but were made from
    different code.
    """
    positions = game.pack([game.start()]).repeat(_POSITIONS)
    legal = np.empty(game.arrays.words, np.int64)
    stream = streams.make_streams(0, 1, streams.Purpose.DICE)[0]
    play_at_random = game.bind(_play_at_random, "rules")  # This supplies the rules and the options.
    play_at_random(positions, legal, stream)
    return _project(game.observe(positions) if name == OBSERVATION else game.features(positions))


def signature_of(game: Game, with_features: bool) -> Signature:
    """Return the signature of the inputs that `game` gives now."""
    names = [OBSERVATION, FEATURES] if with_features else [OBSERVATION]
    return {name: _projections(game, id(game), name) for name in names}


def describe_change(stored: Signature, game: Game) -> str | None:
    """Say what has changed in `game` since it gave `stored`, or return None if nothing has."""

    def differs(name: str) -> bool:
        if name not in stored:
            return False
        now = _projections(game, id(game), name)
        return not np.allclose(stored[name], now, rtol=0, atol=_TOLERANCE, equal_nan=True)

    if differs(OBSERVATION):
        return f"the observation or the rules of {game.name} have changed"
    if differs(FEATURES):
        return f"the features of {game.name} have changed"
    return None


def read_signature(stored: object) -> Signature:
    """Return a file's signature, checked."""

    def is_sound(numbers: object) -> bool:
        if not isinstance(numbers, list) or len(numbers) != _PROJECTIONS:
            return False
        return all(isinstance(number, float) for number in numbers)

    if not isinstance(stored, dict) or not all(map(is_sound, stored.values())):
        raise UsageError(f"its signature must hold lists of {_PROJECTIONS} numbers")
    return stored
