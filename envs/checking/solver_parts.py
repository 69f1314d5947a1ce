"""Checks the parts `stages` and `rotation` against the rules."""

from typing import TYPE_CHECKING

import numpy as np

from envs.engine.arrays import Arrays, Expansion, SlipError
from envs.support import Array

if TYPE_CHECKING:
    from envs.game import Game


def check_stages(arrays: Arrays, positions: Array) -> None:
    """Raise a `SlipError` if a move lowers the stage of a position, and does not end the game."""
    parent, move, _, children = arrays.expand(positions)
    before = arrays.stages(positions)[parent]
    after = arrays.stages(children)
    is_lowered = (after < before) & ~arrays.status(children).is_terminal
    if is_lowered.any():
        edge = is_lowered.argmax()
        raise SlipError(f"move {move[edge]} lowers stage from {before[edge]} to {after[edge]}")


def _described(game: "Game", arrays: Arrays, expansion: Expansion, rotates: bool) -> Array:
    """Return a byte string for each child, made of its parent's index and its own content.

    A finished game is described by its winner alone. If `rotates`, each child is rotated first.
    """
    children = expansion.positions
    is_over = arrays.status(children).is_terminal
    winner = children["winner"].astype(np.int64)
    unfinished = children.compress(~is_over)
    if rotates:
        winner = np.where(winner < 0, winner, (winner - 1) % game.num_players)
        unfinished = arrays.rotated(unfinished)
    if "canonical" in game.parts:
        arrays.make_canonical(unfinished)
    content = np.zeros((len(children), game.dtype.itemsize), np.uint8)
    content[~is_over] = unfinished.view(np.uint8).reshape(-1, game.dtype.itemsize)
    numbers = np.column_stack([expansion.parent, is_over, winner * is_over])
    rows = np.hstack([numbers.view(np.uint8), content])
    return rows.view(f"V{rows.shape[1]}")[:, 0]


def check_rotation(game: "Game", arrays: Arrays, positions: Array, rotated: Array) -> None:
    """Raise a `SlipError` unless rotating before a move gives what rotating after it does.

    Args:
        game: The game.
        arrays: Its rules.
        positions: (N,), which are not over.
        rotated: (N,), what `rotate` makes of them.
    """
    players = (positions["player"].astype(np.int64) - 1) % game.num_players
    is_wrong = rotated["player"] != players
    is_wrong |= arrays.status(rotated).is_chance != arrays.status(positions).is_chance
    if not is_wrong.any():
        first = arrays.expand(positions)
        second = arrays.expand(rotated)
        children = [
            _described(game, arrays, first, rotates=True),
            _described(game, arrays, second, rotates=False),
        ]
        _, kinds = np.unique(np.concatenate(children), return_inverse=True)
        # Each distinct child must be equally likely on both sides, so its balance must be 0.
        balance = np.bincount(kinds, np.concatenate([first.probability, -second.probability]))
        parents = np.concatenate([first.parent, second.parent])
        is_wrong[parents[np.abs(balance[kinds]) > 1e-9]] = True
    if is_wrong.any():
        record = rotated[is_wrong][0]
        fields = {name: record[name].tolist() for name in rotated.dtype.names or ()}
        raise SlipError(
            f"rotate turns it into {fields}, which is not the same game with seat 1 as seat 0"
        )
