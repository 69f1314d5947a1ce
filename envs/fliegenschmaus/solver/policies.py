"""An agent's policy as a table, so that it is asked about each decision once and not in every sweep."""

from collections.abc import Callable

import numpy as np

from envs.fliegenschmaus.solver.layout import decisions, layout_of, with_all_pads
from envs.game import Game
from envs.support import Array

Policy = dict[tuple[int, ...], tuple[Array, ...]]
"""For each block, the `weights` of `back_up`: for the ordinary move, and for the cards."""

_CERTAIN = np.iinfo(np.uint16).max
"""Probabilities are kept as whole numbers up to this."""


def tabulate(game: Game, ask: Callable[[Array], Array], seat: int, progress: Callable[[float], None]) -> Policy:
    """Call `ask(positions)` for the probabilities (N, A) in every decision of `seat`."""
    layout = layout_of(game)

    def weights(examples: Array, radices: Array) -> Array:
        rows = []
        for k, legal in enumerate(game.arrays.masks(examples)):
            positions = with_all_pads(layout, examples[k : k + 1], radices)
            chosen = ask(positions)[:, legal] if legal.sum() > 1 else np.ones((len(positions), 1))
            rows.append(np.rint(chosen.T * _CERTAIN).astype(np.uint16))
        return np.ascontiguousarray(np.concatenate(rows))

    policy: Policy = {}
    for block in np.ndindex(layout.starts.shape):
        policy[block] = tuple(weights(each, layout.radices[block]) for each in decisions(game, block, seat))
        progress((layout.starts[block] + layout.radices[block].prod()) / layout.positions)
    return policy
