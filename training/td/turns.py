"""All the ways in which a turn can go, each with its probability."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.agent import MAX_BATCH, probabilities_of
from agents.search.expectimax import ends_turn
from envs import Game
from envs.batch.opponents import Agent
from envs.engine import bytewise
from envs.support import Array


class Lines(NamedTuple):
    """M lines of play from some positions."""

    origin: Array
    """(M,): the index of the position that a line began in."""
    probability: Array
    positions: Array
    """(M,) packed: where it has led."""

    def where(self, wanted: Array) -> "Lines":
        return Lines(*(column.compress(wanted) for column in self))


def _joined(parts: Sequence[Lines]) -> Lines:
    origins, probabilities, positions = zip(*parts, strict=True)
    return Lines(np.concatenate(origins), np.concatenate(probabilities), bytewise.concatenate(positions))


def after_chance(game: Game, positions: Array) -> Lines:
    """Make every chance move. Outcomes that look alike become one line, and a decision stays as it is."""
    at_chance = game.arrays.status(positions).is_chance
    parent, _, probability, children = game.arrays.expand(positions.compress(at_chance))
    looks = np.column_stack([parent, children["player"], children["winner"], game.arrays.observe(children).view("i4")])
    hashes = looks @ np.random.default_rng(0).integers(2**63, size=looks.shape[1])  # Far quicker to sort than rows.
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    drawn = Lines(np.flatnonzero(at_chance)[parent[first]], np.bincount(group, probability), children.take(first))
    return _joined([drawn, Lines(np.arange(len(positions)), np.ones(len(positions)), positions).where(~at_chance)])


def to_end_of_turn(game: Game, lines: Lines, movers: Array, agent: Agent) -> Lines:
    """Follow every action that `agent` may take, until the turn is over. `movers` has a seat for each origin."""
    done = []
    while not (ended := ends_turn(game, lines.positions, movers[lines.origin])).all():
        done.append(lines.where(ended))
        origin, probability, positions = lines.where(~ended)
        batches = (positions[at : at + MAX_BATCH] for at in range(0, len(positions), MAX_BATCH))
        policy = np.concatenate([probabilities_of(agent, game, batch) for batch in batches])
        parent, action = np.divmod(np.flatnonzero(policy), game.num_actions)
        children = game.arrays.children(positions.take(parent), action)
        lines = Lines(origin[parent], probability[parent] * policy[parent, action], children)
    return _joined([*done, lines])
