"""Seeded random games of a user's rules, with every position and move kept."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from envs.engine import bits, streams
from envs.engine.arrays import draw_outcome, find_legal, require_end_of_chance
from envs.engine.kernels import rule
from envs.support import Array

if TYPE_CHECKING:
    from envs.game import Game

_GAMES = 300
_MOST_POSITIONS = 2**19
_MOST_BYTES = 2**26
_LONGEST_GAME = 2**17
"""A game is abandoned after this many moves, so that a stuck game leaves room for others."""

ENDED = -1
GIVEN_UP = -2
"""These take the place of a move, in the last position of a game."""


class Trail(NamedTuple):
    """Random games, one after the other.

    Attributes:
        positions: (N,) packed.
        moves: (N,), the move that led to the next position, or ENDED or GIVEN_UP.
        lengths: The number of actions in each game that ended.
        error: What a rule raised in the last position, if it did.
    """

    positions: Array
    moves: Array
    lengths: Array
    error: Exception | None


@rule
def _play_at_random(
    rules: Any,
    options: Array,
    start: Array,
    stream: Array,
    legal: Array,
    positions: Array,
    moves: Array,
    lengths: Array,
    counts: Array,
) -> None:
    """Play random games, and write them into `positions`, `moves` and `lengths`.

    `counts[0]` is the number of positions written so far, and `counts[1]` the number of lengths.
    """
    settings = options[0]
    games = 0
    while games < len(lengths) and counts[0] < len(moves):
        games += 1
        first = counts[0]
        positions[first] = start[0]
        actions = 0
        draws = 0
        for t in range(first, min(first + _LONGEST_GAME, len(moves))):
            counts[0] = t + 1
            moves[t] = GIVEN_UP
            positions[t + 1] = positions[t]
            s = positions[t + 1]
            if rules.is_chance(s):
                move = draw_outcome(rules, s, settings, stream)
                rules.resolve(s, settings, move)
                draws += 1
                require_end_of_chance(draws)
            elif rules.is_over(s):
                moves[t] = ENDED
                lengths[counts[1]] = actions
                counts[1] += 1
                break
            else:
                find_legal(rules, s, settings, legal)
                move = bits.nth(legal, streams.below(stream, bits.count(legal)))
                rules.act(s, settings, move)
                actions += 1
                draws = 0
            if t + 1 < min(first + _LONGEST_GAME, len(moves)):
                moves[t] = move


def random_trail(game: "Game", bind: Callable[..., Any]) -> Trail:
    """Play a few hundred games, or fewer if they are long. The same rules give the same trail.

    Args:
        game: The game.
        bind: Like `game.bind`, but it does not check the game first.
    """
    room = min(_MOST_POSITIONS, _MOST_BYTES // game.dtype.itemsize)
    positions = np.zeros(room + 1, game.dtype)
    moves = np.zeros(room, np.int64)
    lengths = np.zeros(_GAMES, np.int64)
    counts = np.zeros(2, np.int64)
    start = game.pack([game.start()])
    (stream,) = streams.make_streams(seed=0, size=1, purpose=streams.Purpose.DICE)
    legal = np.zeros(game.arrays.words, np.int64)
    failure = None
    try:
        bind(_play_at_random, "rules")(start, stream, legal, positions, moves, lengths, counts)
    except Exception as error:
        if not counts[0]:  # The rules do not compile.
            raise
        failure = error
    visited, ended = counts
    return Trail(positions[:visited], moves[:visited], lengths[:ended], failure)
