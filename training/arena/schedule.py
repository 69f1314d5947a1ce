"""Who is in the arena, and who meets whom."""

import collections
import itertools
from typing import NamedTuple

import numpy as np

from agents.loading import specs
from agents.scripted import yardsticks
from envs import Game
from envs.support import UsageError, checks
from training.arena.settings import DEFAULT_GAMES, ArenaSettings

MAX_ENTRANTS = 1000


class Entrant(NamedTuple):
    label: str
    spec: specs.Spec


class Match(NamedTuple):
    lineup: tuple[int, ...]
    """An entrant for each seat. Unless the table is mixed, the first plays against copies of the second."""
    games: int


def _entrant(text: str) -> Entrant:
    label, spec = specs.split_label(text)
    parsed = specs.parse(spec)
    if label == text.strip() and parsed.name:  # However a name was typed, the results show it one way.
        label = parsed.label
    return Entrant(label, parsed)


def plan(settings: ArenaSettings, game: Game) -> tuple[list[Entrant], list[Match]]:
    entrants: list[Entrant] = []

    def enter(entrant: Entrant) -> int:
        taken = {other.label: other.spec for other in entrants}
        if taken.get(entrant.label, entrant.spec) != entrant.spec:
            raise UsageError(f"the label {checks.show(entrant.label)} is given to two different agents")
        labels = itertools.chain([entrant.label], (f"{entrant.label} ({copy})" for copy in itertools.count(2)))
        entrants.append(entrant._replace(label=next(label for label in labels if label not in taken)))
        return len(entrants) - 1

    checks.whole_number(len(settings.specs) + len(settings.against), "the number of agents", 0, MAX_ENTRANTS)
    named = [*map(_entrant, settings.specs)] or [Entrant(name, specs.Spec(name)) for name in yardsticks(game)[::-1]]
    listed, players = [enter(entrant) for entrant in named], game.num_players
    if settings.tables:
        games = _whole_rotations(settings.games or DEFAULT_GAMES / settings.tables, players)
        tables = _balanced_tables(len(listed), players, settings.tables, settings.seed)
        return entrants, [Match(lineup, games * count) for lineup, count in tables.items()]
    rivals = [entrants.index(e) if e in entrants else enter(e) for e in dict.fromkeys(map(_entrant, settings.against))]
    pairs = list(itertools.product(listed, rivals) if rivals else itertools.permutations(listed, 2)) or [(0, 0)]
    games = _whole_rotations(settings.games or DEFAULT_GAMES, players)
    return entrants, [Match((agent, *[rival] * (players - 1)), games) for agent, rival in pairs]


def _whole_rotations(games: float, players: int) -> int:
    return int(-(-games // players)) * players


def _balanced_tables(count: int, players: int, tables: int, seed: int) -> dict[tuple[int, ...], int]:
    """Seat those who have played least, in random order. Return how often each order came up, rotations as one."""
    if count < players:
        raise UsageError(
            f"--tables seats {players} different agents, but only {count} are listed: list more, or one twice"
        )
    rng, played = np.random.default_rng(seed), np.zeros(count)
    lineups: collections.Counter[tuple[int, ...]] = collections.Counter()
    for _ in range(tables):
        chosen = rng.permutation(np.argsort(played + rng.random(count))[:players])
        played[chosen] += 1
        lineups[tuple(np.roll(chosen, -chosen.argmin()).tolist())] += 1
    return dict(sorted(lineups.items()))
