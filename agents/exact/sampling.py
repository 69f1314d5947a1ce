"""Uses random play to sample positions for checking a solution, and to bound a game's size.

The glossary in `__init__.py` defines node.
"""

import functools
from collections.abc import Iterator

import numpy as np

from agents.exact.explorer import Explorer
from envs import Game
from envs.engine import bytewise, streams
from envs.support import Array

# The samples come from `_SAMPLED_GAMES` random games, which are played for `_SAMPLED_MOVES` moves.
_SAMPLES = 2000
_SAMPLED_GAMES = 48
_SAMPLED_MOVES = 400
# The first moves of a few games are always among the samples.
_OPENING_GAMES = 4
_OPENING_MOVES = 16
_MOST_OUTCOMES = 2**19  # This limits the outcomes of all samples, so some games get fewer samples.

# `least_nodes` counts the nodes that random games are in after 0, 8, 16 and so on up to 64 moves.
_MOVES_BETWEEN_COUNTS = 8
_MOVES_AT_LAST_COUNT = 64
_GAMES_IN_FIRST_ROUND = 512
_GAMES_IN_SECOND_ROUND = 4096
# To be safe, `_chao1` raises the number of nodes seen twice by some standard errors and a constant.
_STANDARD_ERRORS = 3
_EXTRA_SEEN_TWICE = 10
_HEADROOM = 5  # A round that could have shown this many times as many nodes as it did is the last.


def _random_play(game: Game, games: int, moves: int) -> Iterator[tuple[Array, Array]]:
    """Play independent games at random. A game that has no move restarts.

    Yields:
        Before each move, the positions (games,), and which of them follow chance.
    """
    rng = np.random.default_rng(0)
    dice = streams.make_streams(0, 1, streams.Purpose.DICE)
    start = game.pack([game.start()])
    positions = bytewise.repeat(start, games)
    follows_chance = np.zeros(games, np.bool_)
    for _ in range(moves):
        yield positions, follows_chance
        is_chance = game.arrays.status(positions).is_chance & (game.arrays.tickets(positions) > 0)
        masks = game.arrays.masks(positions)
        # Every legal action gets a random priority of at least 1, and every illegal one gets 0.
        priorities = masks * (1 + rng.random(masks.shape, np.float32))
        move = priorities.argmax(axis=1)
        at_chance = positions.compress(is_chance)
        stream_of_each = np.zeros(len(at_chance), np.int64)  # All games share the one stream.
        move[is_chance] = game.arrays.outcomes(at_chance, dice, stream_of_each)
        moving = np.flatnonzero(is_chance | masks.any(axis=1))
        children = game.arrays.children(positions.take(moving), move[moving])
        positions = bytewise.repeat(start, games)
        bytewise.put(positions, moving, children)
        follows_chance = is_chance


@functools.lru_cache(16)
def _samples(game: Game, fingerprint: str) -> Array:
    """Do the work of `samples`. The fingerprint keeps the cache from serving edited rules."""
    by_move = [positions for positions, _ in _random_play(game, _SAMPLED_GAMES, _SAMPLED_MOVES)]
    distinct, _ = bytewise.distinct(bytewise.concatenate(by_move))
    shuffled = distinct.take(np.random.default_rng(0).permutation(len(distinct)))
    # Few positions are early ones, but every game passes through them.
    opening = [positions[:_OPENING_GAMES] for positions in by_move[:_OPENING_MOVES]]
    positions = bytewise.concatenate([*opening, shuffled])
    status = game.arrays.status(positions)
    outcomes = np.minimum(game.arrays.tickets(positions), game.num_outcomes)
    outcomes_before = np.cumsum(outcomes) - outcomes
    is_affordable = outcomes_before < _MOST_OUTCOMES
    is_usable = ~status.is_terminal & (is_affordable | ~status.is_chance)
    return positions.compress(is_usable)[:_SAMPLES]


def samples(game: Game) -> Array:
    """Return positions from random play, of every seat, early and late. None is over."""
    return _samples(game, game.fingerprint)


def sampled_decisions(game: Game) -> Array:
    """Return those of the `samples` that have more than one legal action."""
    positions = samples(game)
    num_legal = game.arrays.masks(positions).sum(axis=1)
    return positions.compress(num_legal > 1)


def _chao1(visits: Array) -> int:
    """Estimate a lower bound on the number of nodes, from the visits (seen nodes,) to each.

    The estimator Chao1 puts the number of unseen nodes at `seen_once² / (2 * seen_twice)`. This
    returns only that term, with `seen_twice` raised so that the result errs on the low side.
    """
    seen_once = np.sum(visits == 1)
    seen_twice = np.sum(visits == 2)
    standard_error = seen_twice**0.5
    most_seen_twice = seen_twice + _STANDARD_ERRORS * standard_error + _EXTRA_SEEN_TWICE
    return int(seen_once**2 / 2 / most_seen_twice)


def _estimate_from(explorer: Explorer, games: int, enough: float) -> int:
    """Return the highest estimate from one round of random games, or the first above `enough`."""
    game = explorer.game
    highest = 0
    play = _random_play(game, games, moves=_MOVES_AT_LAST_COUNT + 1)
    for moves_made, (positions, follows_chance) in enumerate(play):
        if moves_made % _MOVES_BETWEEN_COUNTS != 0:
            continue
        status = game.arrays.status(positions)
        # A decision that follows chance usually gets no node.
        is_node = ~status.is_terminal & (status.is_chance | ~follows_chance)
        nodes, _ = explorer.represent(positions.compress(is_node))
        _, visits = bytewise.distinct(nodes)
        highest = max(highest, _chao1(visits))
        if highest > enough:
            break
    return highest


def least_nodes(explorer: Explorer, enough: float) -> int:
    """Estimate a lower bound on a game's number of nodes. Stop once it exceeds `enough`.

    The more nodes a game has, the more rarely do independent random games meet in one of them after
    the same number of moves. `_chao1` turns that into an estimate.
    """
    # If no two of n games meet, `_chao1` gives n² / 20. So 8 * sqrt(enough) games can show about
    # three times `enough` nodes. Smaller rounds come first, since they often suffice.
    most_games = 8 * int(enough**0.5) + 2
    rounds = (_GAMES_IN_FIRST_ROUND, min(_GAMES_IN_SECOND_ROUND, most_games), most_games)
    estimate = 0
    for games in rounds:
        estimate = _estimate_from(explorer, games, enough)
        highest_possible = games**2 / (2 * _EXTRA_SEEN_TWICE)
        # If the games met this often, more games would not find many more nodes.
        have_met_often = estimate * _HEADROOM < highest_possible
        if estimate > enough or have_met_often:
            break
    return estimate
