"""Value iteration, in place (Gauss-Seidel), over the positions at the start of a turn.

A second table holds the positions before the ordinary move, so that the card and the move need not be multiplied.
Flies never leave the feast, so the game is solved in stages, from the most flies home to none. Within a stage the
blocks are swept from the front, and only a fly that goes back needs another sweep. Values start at a draw, which is
what a game that never ends is worth.
"""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from envs.engine import bind
from envs.fliegenschmaus.pieces import FEAST, SPOTS
from envs.fliegenschmaus.solver.backup import LANES, back_up
from envs.fliegenschmaus.solver.cards import draws
from envs.fliegenschmaus.solver.layout import Layout, decisions, layout_of, with_all_pads
from envs.fliegenschmaus.solver.links import Links, Tables, landings, links_of
from envs.game import Game
from envs.support import Array, UsageError

Policy = dict[tuple[int, ...], tuple[Array, ...]]
"""For each block, the `weights` of `back_up`: for the ordinary move, and for the cards."""

_CERTAIN = np.iinfo(np.uint16).max  # Probabilities are kept as whole numbers up to this.


def tabulate(
    game: Game, ask: Callable[[Array], Array], seat: int, progress: Callable[[float], None]
) -> Policy:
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
        policy[block] = tuple(
            weights(each, layout.radices[block]) for each in decisions(game, block, seat)
        )
        progress((layout.starts[block] + layout.radices[block].prod()) / layout.positions)
    return policy


_TOLERANCE = (
    1e-6  # A stage is solved when a sweep of all its blocks changes no value by more than this.
)
_PATIENCE = 200  # The largest change must halve within this many sweeps.
_WORTH_A_SWEEP, _LONGEST_WAIT = 0.4, 4
"""A block is skipped until it is expected to change by this share of the largest change, or has waited this long."""
_GROUPS = 256
"""A full sweep takes its blocks in so many groups, each on all cores. With fewer it would need more sweeps."""
_BEST = np.zeros((0, 0), np.uint16)  # In place of a policy's weights: take the best action.


class _Backup(NamedTuple):
    """The arguments of `back_up` for one block."""

    radices: Array
    landings: Array
    links: Links
    probabilities: Array
    weights: Array
    out: Array


def _stages(layout: Layout) -> list[list[tuple[int, ...]]]:
    """Return the blocks of each stage, in the order to solve them."""
    home, progress = layout.flies[:, FEAST], layout.flies @ np.arange(SPOTS)
    stages: dict[tuple[int, ...], list[tuple[int, ...]]] = {}
    for block in sorted(
        np.ndindex(layout.starts.shape), key=lambda ways: -progress[list(ways)].sum()
    ):
        stages.setdefault(tuple(sorted(home[list(block)])), []).append(block)
    return [stages[key] for key in sorted(stages, reverse=True)]


def _together(pool: ThreadPoolExecutor, values: Array, backups: list[_Backup]) -> Array:
    """Back up blocks in parallel, and return their changes. None sees another's result, so threads change nothing."""

    def one(backup: _Backup) -> tuple[float, Array]:
        return bind(back_up)(values, *backup[:-1], out := backup.out.copy()), out

    results = list(pool.map(one, backups) if len(backups) > 1 else map(one, backups))
    for backup, (_, out) in zip(backups, results, strict=True):
        backup.out[:] = out
    return np.array([change for change, _ in results])


def _sweeps(
    pool: ThreadPoolExecutor, values: Array, blocks: list[tuple[_Backup, _Backup]]
) -> Iterator[float]:
    """Sweep one stage until it settles. Yield the estimated share that is done, after every group of blocks."""
    changes, waited = (
        np.ones(len(blocks)),
        np.ones(len(blocks)),
    )  # A block's last change, spread over its wait.
    done, largest, last_halved, patience = 0.0, 1.0, 1.0, _PATIENCE
    while patience:
        checking = done == 1  # The values seem to have settled. From here on nothing is skipped.
        due = checking | (changes * waited >= _WORTH_A_SWEEP * largest) | (waited >= _LONGEST_WAIT)
        for group in np.array_split(
            np.flatnonzero(due), math.ceil(min(_GROUPS, len(due)) * due.mean())
        ):
            _together(pool, values, [blocks[k][0] for k in group])
            changes[group] = _together(pool, values, [blocks[k][1] for k in group]) / (
                1 if checking else waited[group]
            )
            yield done
        largest, waited = changes.max(), np.where(due, 1, waited + 1)
        if checking and largest <= _TOLERANCE:
            return
        done = max(done, math.log(max(largest, _TOLERANCE)) / math.log(_TOLERANCE))
        last_halved, patience = (
            (largest, _PATIENCE) if largest < last_halved / 2 else (last_halved, patience - 1)
        )
    raise UsageError(
        f"the values do not settle: after {_PATIENCE} more sweeps they still change by {largest:.0e}. Games with this "
        "deck, or with these agents, go on for too long. Try a deck with a smaller share of swatters."
    )


def _usable_cores() -> int:
    """Count the cores that this process may use, which can be far fewer than the host has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def solve(
    game: Game, policies: Sequence[Policy | None], progress: Callable[[float], None]
) -> Array:
    """Return the mover's score at the start of each turn, (len(policies), positions), as float32.

    `policies` says how each seat plays, with None for its best. A single one serves both seats, if the game and the
    policy treat them alike.
    """
    layout, seats = layout_of(game), len(policies)
    size, done = layout.positions, 0.0
    values = np.full(2 * seats * size + LANES, 0.5, np.float32)
    turns, moves = values[:-LANES].reshape(2, seats, size)
    rests = [landings(game, layout, seat) for seat in range(seats)]

    def backups(block: tuple[int, ...], seat: int) -> tuple[_Backup, _Backup]:
        tables = Tables((seats + seat) * size, (seat + 1) % seats * size, mirrored=seats == 1)
        radices, policy = layout.radices[block], policies[seat]
        span = slice(layout.starts[block], layout.starts[block] + radices.prod())
        move, card = (links_of(game, layout, tables, each) for each in decisions(game, block, seat))
        move_weights, card_weights = (_BEST, _BEST) if policy is None else policy[block]
        return (
            _Backup(radices, rests[seat], move, np.ones(1), move_weights, moves[seat, span]),
            _Backup(radices, rests[seat], card, draws(game)[1], card_weights, turns[seat, span]),
        )

    with ThreadPoolExecutor(_usable_cores()) as pool:
        for stage in _stages(layout):
            share = sum(layout.radices[block].prod() for block in stage) / size
            blocks = list(itertools.starmap(backups, itertools.product(stage, range(seats))))
            for settled in _sweeps(pool, values, blocks):
                progress(done + settled * share)
            done += share
    progress(1.0)
    return turns
