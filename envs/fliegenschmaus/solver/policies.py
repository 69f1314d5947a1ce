"""An agent's policy as a table, so that the agent is asked once and not in every sweep."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from envs.fliegenschmaus.solver.layout import Block, decisions, layout_of, with_all_pads
from envs.game import Game
from envs.support import Array, Progress

_CERTAIN = np.iinfo(np.uint16).max  # Probabilities are stored as integers, and this stands for 1.


class BlockWeights(NamedTuple):
    """How often a player takes each legal action in one block, as (actions, arrangements)."""

    move: Array  # For the ordinary move.
    card: Array  # For the decisions after a card is drawn.


Policy = dict[Block, BlockWeights]


def _weights(game: Game, ask: Callable[[Array], Array], examples: Array, radices: Array) -> Array:
    """Return the weights of the legal actions in `examples`, for each arrangement of the pads."""
    layout = layout_of(game)
    rows = []
    for k, legal in enumerate(game.arrays.masks(examples)):
        positions = with_all_pads(layout, examples[k : k + 1], radices)
        if legal.sum() > 1:
            probabilities = ask(positions)[:, legal]
        else:
            probabilities = np.ones((len(positions), 1))
        rows.append(np.rint(probabilities.T * _CERTAIN).astype(np.uint16))
    return np.ascontiguousarray(np.concatenate(rows))


def tabulate(game: Game, ask: Callable[[Array], Array], seat: int, progress: Progress) -> Policy:
    """Return an agent's policy in every decision of one seat.

    Args:
        game: The game.
        ask: Returns the agent's probabilities (N, A) for positions (N,).
        seat: Where the agent sits.
        progress: Is called with the fraction of the work that is done.
    """
    layout = layout_of(game)
    policy: Policy = {}
    for block in np.ndindex(layout.starts.shape):
        radices = layout.radices[block]
        move_decision, card_decisions = decisions(game, block, seat)
        policy[block] = BlockWeights(
            move=_weights(game, ask, move_decision, radices),
            card=_weights(game, ask, card_decisions, radices),
        )
        block_end = layout.starts[block] + radices.prod()
        progress(block_end / layout.positions)
    return policy
