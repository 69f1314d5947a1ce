"""Play many random steps over all variants, and check what must always hold."""

import argparse
import itertools
import math
import resource
import sys
from collections.abc import Iterator

import numpy as np

import envs
from agents.messages import title
from envs.fliegenschmaus.pieces import CARDS
from envs.support import Array, parsing

_BATCH_SIZE = 1024


def _variants() -> Iterator[envs.Game]:
    """Yield both games with usual and with extreme options."""
    no_cards = dict.fromkeys(CARDS, 0)
    decks: tuple[dict[str, int], ...] = (
        {},
        no_cards,
        no_cards | {"swatter": 4, "red+yellow": 3, "brush": 2, "scent": 2},
        {"swatter": 99, "red": 99},
    )
    for players, flies, deck in itertools.product((2, 3, 4), (1, 2, 3, 4), decks):
        yield envs.make_game("fliegenschmaus", players=players, flies=flies, deck=deck)
    for players, advanced, road in itertools.product((2, 3, 4), (False, True), (1, 14, 100)):
        yield envs.make_game("floh_am_po", players=players, advanced=advanced, road_tiles=road)


def _broken_invariants(
    batch: envs.Batch, before: Array, actions: Array, step: envs.Step
) -> list[str]:
    """Return what does not hold after a step from the positions `before`.

    Every call that takes positions also checks that they are valid.
    """
    game = batch.game
    positions = batch.positions
    status = game.status(positions)
    by_the_rules = game.status(game.children(before, actions))
    finals = game.status(batch.final_positions)
    observations = step.observation
    invariants = {
        "a decision is awaited": not (status.is_chance | status.is_terminal).any(),
        "an action is legal": step.action_mask.any(axis=1).all(),
        "masks match positions": np.array_equal(step.action_mask, game.action_masks(positions)),
        "observations match positions": np.array_equal(observations, game.observe(positions)),
        "observations lie in [0, 1]": observations.min() >= 0 and observations.max() <= 1,
        "players match positions": np.array_equal(step.player, status.player),
        "games end by the rules": np.array_equal(step.terminated, by_the_rules.is_terminal),
        "only the end is paid": np.array_equal(step.rewards, by_the_rules.rewards),
        "rewards sum to zero": np.abs(step.rewards.sum(axis=1)).max() < 1e-6,
        "final positions are over": finals.is_terminal[step.terminated].all(),
        "an ending is of one kind": not (step.terminated & step.truncated).any(),
    }
    return [name for name, holds in invariants.items() if not holds]


def _soak(game: envs.Game, steps: int, seed: int) -> int:
    """Play at least so many steps, and return the number of games that ended. A fault exits."""
    batch = envs.Batch(game, _BATCH_SIZE, seed)
    batch.reset()
    games = 0
    for _ in range(math.ceil(steps / _BATCH_SIZE)):
        before = batch.positions
        actions = batch.random_actions()
        step = batch.step(actions)
        broken = _broken_invariants(batch, before, actions, step)
        if broken:
            sys.exit(f"{title(game)}, seed {seed}: no longer true: {', '.join(broken)}")
        games += int((step.terminated | step.truncated).sum())
    return games


def main() -> None:
    """Share the steps among all variants, and say what was played."""
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--steps", type=lambda text: parsing.count(text, "--steps"), default=10**8)
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()

    variants = list(_variants())
    steps_of_variant = math.ceil(flags.steps / len(variants))
    games = sum(_soak(game, steps_of_variant, flags.seed) for game in variants)
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"{flags.steps:,} steps, {games:,} games, {len(variants)} variants: all held. "
        f"Peak memory: {peak_megabytes:.0f} MB."
    )


if __name__ == "__main__":
    main()
