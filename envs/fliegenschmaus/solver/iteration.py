"""Value iteration, in place (Gauss-Seidel), over the positions at the start of a turn.

A second table holds the positions before the ordinary move, so that the solver need not go through
every combination of a card action and a move. Flies never leave the feast, so the game is solved in
stages, from the most flies home to none. Within a stage, the blocks (see `layout.py`) whose flies
are furthest on are swept first, so only a fly that goes back makes another sweep necessary. Values
start at a draw, which is what a game that never ends is worth.
"""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from envs.engine import bind
from envs.fliegenschmaus.pieces import FEAST, SPOTS
from envs.fliegenschmaus.solver.backup import LANES, back_up
from envs.fliegenschmaus.solver.cards import draws
from envs.fliegenschmaus.solver.layout import Block, Layout, decisions, layout_of
from envs.fliegenschmaus.solver.links import Links, Tables, landings, links_of
from envs.fliegenschmaus.solver.policies import BlockWeights, Policy
from envs.game import Game
from envs.support import Array, Progress, UsageError

# A stage is solved when a sweep of all its blocks changes no value by more than this.
_TOLERANCE = 1e-6
# The largest change must halve within this many sweeps.
_PATIENCE = 200
# A block is skipped until it is expected to change by this share of the largest change, or until
# it has waited for `_LONGEST_WAIT` sweeps.
_WORTH_A_SWEEP = 0.4
_LONGEST_WAIT = 4
# A full sweep splits its blocks into this many groups, each backed up in parallel. With fewer
# groups, blocks would see each other's results later, and more sweeps would be needed.
_GROUPS = 256
# Empty weights tell `back_up` to take the best action.
_BEST_PLAY = BlockWeights(move=np.zeros((0, 0), np.uint16), card=np.zeros((0, 0), np.uint16))


class _Backup(NamedTuple):
    """The arguments of `back_up` that differ from block to block."""

    radices: Array
    landings: Array
    links: Links
    probabilities: Array
    weights: Array
    out: Array


class _BlockBackups(NamedTuple):
    """The two backups of a block for one seat. The card's backup reads the move's results."""

    move: _Backup
    card: _Backup


def _stages(layout: Layout) -> list[list[Block]]:
    """Return the blocks of each stage, in the order to solve them."""
    flies_home = layout.flies[:, FEAST]
    distance_flown = layout.flies @ np.arange(SPOTS)
    blocks = list(np.ndindex(layout.starts.shape))
    blocks.sort(key=lambda block: -distance_flown[list(block)].sum())
    stages: dict[tuple[int, ...], list[Block]] = {}
    for block in blocks:
        # The players take turns, so it does not matter which of them has more flies home.
        stage = tuple(sorted(flies_home[list(block)]))
        stages.setdefault(stage, []).append(block)
    return [stages[stage] for stage in sorted(stages, reverse=True)]


def _back_up_together(pool: ThreadPoolExecutor, values: Array, backups: list[_Backup]) -> Array:
    """Back up blocks in parallel, and return the largest change in each.

    No block sees another's result, so the values do not depend on the number of threads.
    """

    def back_up_copy(backup: _Backup) -> tuple[float, Array]:
        scores = backup.out.copy()
        change = bind(back_up)(
            values,
            backup.radices,
            backup.landings,
            backup.links,
            backup.probabilities,
            backup.weights,
            scores,
        )
        return change, scores

    if len(backups) > 1:
        results = list(pool.map(back_up_copy, backups))
    else:
        results = [back_up_copy(backup) for backup in backups]
    for backup, (_, scores) in zip(backups, results, strict=True):
        backup.out[:] = scores
    return np.array([change for change, _ in results])


def _solve_stage(
    pool: ThreadPoolExecutor, values: Array, blocks: list[_BlockBackups]
) -> Iterator[float]:
    """Sweep one stage until its values settle.

    Yields:
        The estimated share of the stage that is done, after every group of blocks.

    Raises:
        UsageError: If the values settle too slowly.
    """
    changes = np.ones(len(blocks))  # Each block's last change, divided by the sweeps it waited.
    waited = np.ones(len(blocks))
    done = 0.0
    largest_change = 1.0
    change_when_halved = 1.0
    patience = _PATIENCE
    while patience:
        # Once the values seem to have settled, no block is skipped any more.
        is_checking = done == 1
        is_worth_it = changes * waited >= _WORTH_A_SWEEP * largest_change
        is_due = is_checking | is_worth_it | (waited >= _LONGEST_WAIT)
        groups = math.ceil(min(_GROUPS, len(blocks)) * is_due.mean())
        for group in np.array_split(np.flatnonzero(is_due), groups):
            _back_up_together(pool, values, [blocks[k].move for k in group])
            changes[group] = _back_up_together(pool, values, [blocks[k].card for k in group])
            if not is_checking:
                changes[group] /= waited[group]
            yield done

        largest_change = changes.max()
        waited = np.where(is_due, 1, waited + 1)
        if is_checking and largest_change <= _TOLERANCE:
            return
        # The changes shrink geometrically, so their logarithm measures the progress.
        done = max(done, math.log(max(largest_change, _TOLERANCE)) / math.log(_TOLERANCE))
        if largest_change < change_when_halved / 2:
            change_when_halved = largest_change
            patience = _PATIENCE
        else:
            patience -= 1
    raise UsageError(
        f"the values do not settle: after {_PATIENCE} more sweeps they still change by "
        f"{largest_change:.0e}. Games with this deck, or with these agents, go on for too long. "
        "Try a deck with a smaller share of swatters."
    )


def _usable_cores() -> int:
    """Count the cores that this process may use, which can be far fewer than the host has."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def solve(game: Game, policies: Sequence[Policy | None], progress: Progress) -> Array:
    """Return the mover's score at the start of each turn.

    Args:
        game: The game.
        policies: How each seat plays, with None for optimal play. A single policy serves both
            seats, if the game and the policy treat them alike.
        progress: Is called with the fraction of the work that is done.

    Returns:
        (len(policies), positions) float32, for `look_up`.

    Raises:
        UsageError: If games go on for so long that the values do not settle.
    """
    layout = layout_of(game)
    seats = len(policies)
    size = layout.positions
    # All tables share one array, so that a link is a single index.
    values = np.full(2 * seats * size + LANES, 0.5, np.float32)
    turn_values, move_values = values[:-LANES].reshape(2, seats, size)
    landings_by_seat = [landings(game, layout, seat) for seat in range(seats)]
    _, card_probabilities = draws(game)

    def backups_of(block: Block, seat: int) -> _BlockBackups:
        rival = (seat + 1) % seats
        tables = Tables(
            own_moves=(seats + seat) * size, rival_turns=rival * size, mirrored=seats == 1
        )
        radices = layout.radices[block]
        span = slice(layout.starts[block], layout.starts[block] + radices.prod())
        move_decision, card_decisions = decisions(game, block, seat)
        policy = policies[seat]
        weights = _BEST_PLAY if policy is None else policy[block]
        move = _Backup(
            radices=radices,
            landings=landings_by_seat[seat],
            links=links_of(game, layout, tables, move_decision),
            probabilities=np.ones(1),
            weights=weights.move,
            out=move_values[seat, span],
        )
        card = _Backup(
            radices=radices,
            landings=landings_by_seat[seat],
            links=links_of(game, layout, tables, card_decisions),
            probabilities=card_probabilities,
            weights=weights.card,
            out=turn_values[seat, span],
        )
        return _BlockBackups(move, card)

    done = 0.0
    with ThreadPoolExecutor(_usable_cores()) as pool:
        for stage in _stages(layout):
            share = sum(layout.radices[block].prod() for block in stage) / size
            blocks = [backups_of(block, seat) for block in stage for seat in range(seats)]
            for settled in _solve_stage(pool, values, blocks):
                progress(done + settled * share)
            done += share
    progress(1.0)
    return turn_values
