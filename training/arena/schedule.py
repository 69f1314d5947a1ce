"""Who meets whom, in which order of seats, and how often. Each entrant is given by its index."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from envs.support import UsageError
from training.arena.settings import DEFAULT_GAMES, ArenaSettings

Lineup = tuple[int, ...]
"""An entrant for each seat. The lineup rotates by one seat after every game."""

MAX_ORDERS = 24
"""A mixed table plays all its seating orders if there are at most this many.

Rotations count as one order, so this limit covers up to five players.
"""


class Match(NamedTuple):
    """A group of games that are scored together. If an agent fails in one, none of them counts.

    Attributes:
        lineups: one lineup of an agent and copies of another, or the orders of a mixed table.
        games: the number of games for each lineup.
    """

    lineups: tuple[Lineup, ...]
    games: int

    @property
    def total_games(self) -> int:
        """The number of games of all lineups."""
        return self.games * len(self.lineups)


class Pairing(NamedTuple):
    """A row of the results: an agent, its opponent, and the number of the match that they play."""

    agent: int
    opponent: int
    match: int


class Schedule(NamedTuple):
    """The matches of an arena. At mixed tables, there are no `pairings`."""

    matches: list[Match]
    pairings: list[Pairing]


def pairs(settings: ArenaSettings, players: int, listed: int, rivals: list[int]) -> Schedule:
    """Let each listed agent play against copies of each rival.

    Without rivals, each listed agent plays against copies of each other listed agent.

    Args:
        settings: the arena's flags.
        players: the number of seats.
        listed: the number of listed agents. A single one without rivals plays against itself.
        rivals: the entrants of `--against`.
    """
    if rivals:
        meetings = list(itertools.product(range(listed), rivals))
    elif listed > 1:
        meetings = [(a, b) for a in range(listed) for b in range(listed) if a != b]
    else:
        meetings = [(0, 0)]

    match_numbers: dict[Lineup, int] = {}
    pairings = []
    for agent, opponent in meetings:
        opponents = [opponent] * (players - 1)
        lineup = (agent, *opponents)
        if players == 2 and (opponent, agent) in match_numbers:
            # These would be the same games, seen from the other side.
            lineup = (opponent, agent)
        number = match_numbers.setdefault(lineup, len(match_numbers))
        pairings.append(Pairing(agent, opponent, number))
    games = _whole_rotations(settings.games or DEFAULT_GAMES, players)
    return Schedule([Match((lineup,), games) for lineup in match_numbers], pairings)


def mixed_tables(settings: ArenaSettings, players: int, listed: int) -> Schedule:
    """Seat different agents at each table.

    If fewer different tables exist than `settings.tables` asks for, the total number of games stays
    the same and is spread over the tables that do exist.

    Args:
        settings: the arena's flags.
        players: the number of seats.
        listed: the number of agents.

    Raises:
        UsageError: the agents are too few for one table, or too many for the tables.
    """
    wanted = settings.tables or 0
    if listed < players:
        raise UsageError(
            f"--tables seats {players} different agents, but only {listed} are listed: "
            "list more agents, or list one twice"
        )
    if wanted * players < listed:
        raise UsageError(
            f"--tables {wanted} has seats for only {wanted * players} of the {listed} agents: "
            f"use --tables {math.ceil(listed / players)} or more"
        )
    rng = np.random.default_rng(settings.seed)
    tables = _draw_tables(listed, players, wanted, rng)
    if plays_every_order(players):
        orders_by_table = [_every_order(table) for table in tables]
    else:
        repeated = itertools.islice(itertools.cycle(tables), wanted)
        orders_by_table = [_one_random_order(table, rng) for table in repeated]

    total_games = settings.games * wanted if settings.games else DEFAULT_GAMES
    num_lineups = sum(len(orders) for orders in orders_by_table)
    games = _whole_rotations(total_games / num_lineups, players)
    return Schedule([Match(orders, games) for orders in orders_by_table], [])


def plays_every_order(players: int) -> bool:
    """Tell whether a mixed table plays all seating orders, rather than a single random one."""
    return math.factorial(players - 1) <= MAX_ORDERS


def _every_order(table: Lineup) -> tuple[Lineup, ...]:
    """Return the orders of a table that are not rotations of each other."""
    first, *others = table
    return tuple((first, *rest) for rest in itertools.permutations(others))


def _one_random_order(table: Lineup, rng: np.random.Generator) -> tuple[Lineup, ...]:
    """Return one random seating order of a table, in a tuple like that of `_every_order`."""
    order = tuple(rng.permutation(table).tolist())
    return (order,)


def _whole_rotations(games: float, players: int) -> int:
    """Round a number of games up, so that each agent has each seat equally often."""
    return math.ceil(games / players) * players


def _draw_tables(agents: int, players: int, count: int, rng: np.random.Generator) -> list[Lineup]:
    """Draw `count` different tables, or return all tables if there are no more than `count`.

    The numbers of tables at which any two agents sit differ by at most one.
    """
    if count >= math.comb(agents, players):
        return list(itertools.combinations(range(agents), players))
    tables: list[frozenset[int]] = []
    taken: set[frozenset[int]] = set()
    while len(tables) < count:
        table = frozenset(rng.choice(agents, players, replace=False).tolist())
        if table not in taken:
            tables.append(table)
            taken.add(table)

    appearances = np.bincount([agent for table in tables for agent in table], minlength=agents)
    for place in itertools.cycle(range(count)):
        if appearances.max() - appearances.min() <= 1:
            break
        # The busiest agent sits at more tables than the idlest. So there is a table at which the
        # idlest can replace the busiest without making a copy of another table.
        busiest = int(appearances.argmax())
        idlest = int(appearances.argmin())
        table = tables[place]
        swapped = (table - {busiest}) | {idlest}
        if busiest in table and idlest not in table and swapped not in taken:
            tables[place] = swapped
            taken.remove(table)
            taken.add(swapped)
            appearances[busiest] -= 1
            appearances[idlest] += 1

    # `argmax` and `argmin` break ties towards low indices. A random renumbering removes that bias.
    new_index = rng.permutation(agents).tolist()
    renumbered = [tuple(sorted(new_index[agent] for agent in table)) for table in tables]
    return sorted(renumbered)
