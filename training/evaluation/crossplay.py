"""Cross-play: what each seat scores in every seating of some agents. These are the payoffs of the empirical game."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from agents.loading.catalogue import make
from envs import Game
from envs.engine import streams
from envs.support import Array, UsageError, checks, parsing, prefixed
from training.evaluation.exact import exact_agents, rotation_scores
from training.evaluation.matches import MAX_GAMES, play_games

MAX_SEATINGS = 10**6


@dataclass(frozen=True, eq=False)
class CrossPlay:
    """Entry `[i, j, ..., seat]` of each array is for that seat, when the agents i, j, ... sit in this order."""

    scores: Array
    low: Array
    high: Array
    """With `low`, a 95% interval for each score. Both equal an exact score."""

    def __repr__(self) -> str:
        return f"<CrossPlay of {len(self.scores)} agents: scores, low and high of shape {self.scores.shape}>"


def crossplay(
    game: Game, agents: Sequence[Any], games: int = 1000, exact: bool = False, seed: int | None = 0
) -> CrossPlay:
    """Score every seating of `agents`, each an agent or a spec: on `games` games each, or exactly in a solved game."""
    if not isinstance(game, Game):
        raise UsageError(f"expected a game, as from envs.make_game(name), not {checks.show(game)}")
    if not isinstance(agents, list | tuple) or not agents:
        raise UsageError(f"agents must be a list of one or more agents or specs, not {checks.show(agents)}")
    count, players = len(agents), game.num_players
    if count**players > MAX_SEATINGS:
        raise UsageError(
            f"{count:,} agents in {players} seats make {count**players:,} seatings, and the limit of a cross-play is "
            f"{MAX_SEATINGS:,}. Use fewer agents, or sample tables with the arena's --tables."
        )
    games, seed = parsing.count(games, "games", 1, MAX_GAMES), streams.check_seed(seed)
    for index, agent in enumerate(agents):  # A mistake is refused before play starts.
        with prefixed(f"agents[{index}]: "):
            make(agent, game)
    seatings, shape = itertools.product(range(count), repeat=players), (*[count] * players, players)

    if checks.boolean(exact, "exact"):
        made, scores = exact_agents(game, agents), np.empty(shape)
        for seating in seatings:  # One solution gives the first agent's score in every rotation.
            for seat, score in enumerate(rotation_scores(game, [made[k] for k in seating], 0)):
                scores[seating[-seat:] + seating[:-seat]][seat] = score
        return CrossPlay(scores, scores.copy(), scores.copy())

    scores, low, high = np.empty((3, *shape))
    for seating in seatings:  # A seating has a seed of its own, which stays when agents are appended.
        result = play_games(game, [agents[k] for k in seating], games, streams.derive_seed(seed, *seating), False)
        scores[seating], low[seating], high[seating] = result.score, result.low, result.high
    return CrossPlay(scores, low, high)
