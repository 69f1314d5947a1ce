"""Cross-play: what each seat scores in every seating of some agents."""

import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from agents.loading.making import make
from agents.mixtures import in_order
from envs import Game, make_game
from envs.batch.opponents import Agent
from envs.engine import streams
from envs.game import require_game
from envs.support import Array, UsageError, checks, parsing, prefixed
from training.evaluation.exact import exact_agents, rotation_scores
from training.evaluation.matches import MAX_GAMES, label_of, numbered, play_games, resolved

MAX_SEATINGS = 10**6

AgentOrSpec = Agent | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class CrossPlay:
    """The payoffs of the empirical game between some agents.

    Each array is (agents, ..., agents, players). Its entry `[i, j, ..., seat]` is for that seat,
    when the agents i, j, ... sit in this order.

    Attributes:
        scores: the mean scores.
        low: the lower end of each score's 95% interval. It equals an exact score.
        high: the upper end, likewise.
        labels: a name for each agent, in the order of the axes.
    """

    scores: Array
    low: Array
    high: Array
    labels: list[str]

    def __repr__(self) -> str:
        contents = f"labels, and scores, low and high of shape {self.scores.shape}"
        return f"<CrossPlay of {len(self.scores)} agents: {contents}>"


def crossplay(
    game: Game | str,
    agents: Collection[AgentOrSpec] | Mapping[str, AgentOrSpec],
    games: int = 1000,
    exact: bool = False,
    seed: int | None = 0,
) -> CrossPlay:
    """Score every seating of some agents, including those in which an agent has several seats.

    Args:
        game: a game, or its name.
        agents: a list of agents or specs, or a dict from labels to them.
        games: the number of games for each seating.
        exact: solve each seating instead of playing it.
        seed: decides the games. None takes a fresh one.

    Returns:
        The scores and their intervals, each of shape (agents, ..., agents, players).

    Raises:
        UsageError: an agent cannot play the game, there are more than a million seatings, or
            `exact` is asked of a game or an agent that has no exact score.
    """
    game = require_game(make_game(game) if isinstance(game, str) else game)
    sources = in_order(agents.values() if isinstance(agents, Mapping) else agents)
    if not isinstance(sources, list) or not sources:
        raise UsageError(
            "agents must be a list or dict of one or more agents or specs, "
            f"not {checks.show(agents)}"
        )
    seatings = len(sources) ** game.num_players
    if seatings > MAX_SEATINGS:
        raise UsageError(
            f"{len(sources):,} agents in {game.num_players} seats make {seatings:,} seatings, and "
            f"the limit is {MAX_SEATINGS:,}. Sample them with the arena's --tables."
        )
    games = parsing.count(games, "games", 1, MAX_GAMES)
    seed = streams.check_seed(seed)

    is_labelled = isinstance(agents, Mapping)
    keys = list(agents) if is_labelled else range(len(sources))
    labels: list[str] = []
    for key, source in zip(keys, sources, strict=True):
        with prefixed(f"agents[{key!r}]: "):
            make(source, game)  # This refuses a mistake before play starts.
        label = str(key) if is_labelled else label_of(source)
        labels.append(numbered(label, set(labels)))

    sources = [resolved(source, game) for source in sources]
    if checks.boolean(exact, "exact"):
        scores = _solve_seatings(game, sources)
        return CrossPlay(scores, scores.copy(), scores.copy(), labels)
    scores, low, high = _play_seatings(game, sources, games, seed)
    return CrossPlay(scores, low, high, labels)


def _solve_seatings(game: Game, sources: Sequence[AgentOrSpec]) -> Array:
    """Return the exact scores (agents, ..., agents, players)."""
    players = game.num_players
    agents = exact_agents(game, sources)
    scores = np.empty([len(agents)] * players + [players])
    for seating in itertools.product(range(len(agents)), repeat=players):
        # One solution gives the first agent's score in each seat, as the seating rotates.
        lineup = [agents[index] for index in seating]
        for seat, score in enumerate(rotation_scores(game, lineup, index=0)):
            rotated = seating[-seat:] + seating[:-seat]
            scores[rotated][seat] = score
    return scores


def _play_seatings(
    game: Game, sources: Sequence[AgentOrSpec], games: int, seed: int
) -> tuple[Array, Array, Array]:
    """Return the scores and the ends of their intervals, each (agents, ..., agents, players)."""
    players = game.num_players
    shape = [len(sources)] * players + [players]
    scores = np.empty(shape)
    low = np.empty(shape)
    high = np.empty(shape)
    for seating in itertools.product(range(len(sources)), repeat=players):
        lineup = [sources[index] for index in seating]
        # Each seating has a seed of its own, so appending agents does not change its result.
        seating_seed = streams.derive_seed(seed, *seating)
        result = play_games(game, lineup, games, seating_seed, rotate=False)
        scores[seating] = result.score
        low[seating] = result.low
        high[seating] = result.high
    return scores, low, high
