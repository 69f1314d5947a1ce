"""Uses random play to sample positions for checking a solution, and to bound a game's size."""

import functools
from collections.abc import Iterator

import numpy as np

from agents.exact.explorer import Explorer
from envs import Game
from envs.engine import bytewise, streams
from envs.support import Array

_SAMPLES = 2000
_SAMPLED_MOVES = 2**19  # A game with very many outcomes gets fewer samples.


def _random_play(game: Game, games: int, moves: int) -> Iterator[tuple[Array, Array]]:
    """Play independent games at random. A game that has no move restarts.

    Yields:
        Before each move, the positions (games,), and which of them follow chance.
    """
    rng = np.random.default_rng(0)
    dice = streams.make_streams(0, 1, streams.Purpose.DICE)
    start = game.pack([game.start()])
    positions = bytewise.repeat(start, games)
    is_chance = np.zeros(games, np.bool_)
    for _ in range(moves):
        yield positions, is_chance
        is_chance = game.arrays.status(positions).is_chance & (game.arrays.tickets(positions) > 0)
        masks = game.arrays.masks(positions)
        # Every legal action gets a random priority of at least 1, and every illegal one gets 0.
        priorities = masks * (1 + rng.random(masks.shape, np.float32))
        move = priorities.argmax(axis=1)
        throwing = positions.compress(is_chance)
        move[is_chance] = game.arrays.outcomes(throwing, dice, np.zeros(len(throwing), np.int64))
        going = np.flatnonzero(is_chance | masks.any(axis=1))
        children = game.arrays.children(positions.take(going), move[going])
        positions = bytewise.repeat(start, games)
        bytewise.put(positions, going, children)


@functools.lru_cache(16)
def _samples(game: Game, fingerprint: str) -> Array:
    played = [positions for positions, _ in _random_play(game, games=48, moves=400)]
    anywhere = bytewise.distinct(bytewise.concatenate(played))[0]
    anywhere = anywhere.take(np.random.default_rng(0).permutation(len(anywhere)))
    # Few positions are early ones, but every game passes through them.
    opening = [positions[:4] for positions in played[:16]]
    positions = bytewise.concatenate([*opening, anywhere])
    status = game.arrays.status(positions)
    outcomes = np.minimum(game.arrays.tickets(positions), game.num_outcomes)
    is_affordable = np.cumsum(outcomes) - outcomes < _SAMPLED_MOVES
    is_usable = ~status.is_terminal & (is_affordable | ~status.is_chance)
    return positions.compress(is_usable)[:_SAMPLES]


def samples(game: Game) -> Array:
    """Return positions from random play, of every seat and every stage of the game but the end."""
    return _samples(game, game.fingerprint)


def sampled_decisions(game: Game) -> Array:
    """Return those of the `samples` that have more than one legal action."""
    return samples(game).compress(game.arrays.masks(samples(game)).sum(axis=1) > 1)


def least_nodes(explorer: Explorer, enough: float) -> int:
    """Estimate a lower bound on a game's number of nodes. Stop once it exceeds `enough`.

    This is the estimator Chao1, from the nodes that independent random games reach once and twice
    after the same number of moves. To be safe, the count of those reached twice is raised by three
    standard errors plus ten.
    """
    game = explorer.game
    least = 0
    # With no node reached twice, n games give an estimate of n² / 20. So this many can show
    # about three times `enough` nodes. Smaller rounds come first, since they often suffice.
    most_games = 8 * int(enough**0.5) + 2
    for games in (512, min(4096, most_games), most_games):
        least = 0
        for step, (positions, follows_chance) in enumerate(_random_play(game, games, moves=65)):
            if step % 8:
                continue
            status = game.arrays.status(positions)
            is_node = ~status.is_terminal & (status.is_chance | ~follows_chance)
            nodes, _ = explorer.represent(positions.compress(is_node))
            visits = bytewise.distinct(nodes)[1]
            once = np.sum(visits == 1)
            twice = np.sum(visits == 2)
            least = max(least, int(once**2 / 2 / (twice + 3 * twice**0.5 + 10)))
            if least > enough:
                return least
        # The games met in the same nodes so often that more games would not find many more.
        if least < games**2 / 100:
            break
    return least
