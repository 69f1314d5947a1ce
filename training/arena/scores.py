"""From a contest's standings to the rows of its results, with their intervals and verdicts."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from training.arena.contest import Contest
from training.arena.schedule import plays_every_order
from training.arena.standings import Standing, add_up
from training.arena.verdicts import Interval, Verdict, decide, opposite
from training.evaluation.statistics import TAIL, Estimate, clopper_pearson

FIELD = "the field"
"""The opponent of an agent at mixed tables."""

Row = dict[str, Any]
"""An entry of one of the results' lists, with the keys that docs/formats.md gives."""


def rows_of_pairs(contest: Contest) -> list[Row]:
    """Return a row for each agent and opponent whose match had no fault."""
    players = contest.game.num_players
    intervals: dict[int, Interval] = {}
    for number, standings in contest.standings.items():
        agent, opponent, *_ = contest.matches[number].lineups[0]
        if agent != opponent:
            intervals[number] = standings[agent].estimate
    verdicts = decide(intervals, 1 / players)

    rows = []
    for agent, opponent, number in contest.pairings:
        if number not in contest.standings:
            continue
        standings = contest.standings[number]
        if agent == opponent:
            figures = _self_play_figures(standings[agent], players)
        elif agent in standings:
            figures = _figures(standings[agent], standings[agent].estimate(), verdicts[number])
        else:
            standing = standings[opponent]
            figures = _mirrored(_figures(standing, standing.estimate(), verdicts[number]))
        rows.append({"agent": contest.label(agent), "opponent": contest.label(opponent), **figures})
    return rows


def rows_of_mixed_tables(contest: Contest) -> list[Row]:
    """Return a row for each agent, which estimates its mean score at all its possible tables.

    Those are the tables with any of the agents that finished a match.
    """
    players = contest.game.num_players
    by_table: dict[int, list[Standing]] = {}
    for standings in contest.standings.values():
        for entrant, standing in standings.items():
            by_table.setdefault(entrant, []).append(standing)
    if not by_table:
        return []
    totals = {entrant: add_up(by_table[entrant]) for entrant in sorted(by_table)}
    table_scores = {
        entrant: [standing.estimate().score for standing in standings]
        for entrant, standings in by_table.items()
    }
    all_scores = [score for scores in table_scores.values() for score in scores]
    extremes = [min(all_scores), max(all_scores)]
    possible_tables = math.comb(len(totals) - 1, players - 1)

    def interval(entrant: int, tail: float) -> Estimate:
        scores = table_scores[entrant]
        unplayed = unplayed_share(players, len(scores), possible_tables)
        return widened_for_tables(totals[entrant].estimate(tail), scores, unplayed, extremes, tail)

    intervals = {entrant: functools.partial(interval, entrant) for entrant in totals}
    verdicts = decide(intervals, 1 / players)
    rows = []
    for entrant, total in totals.items():
        figures = _figures(total, interval(entrant, TAIL), verdicts[entrant])
        rows.append({"agent": contest.label(entrant), "opponent": FIELD, **figures})
    return rows


def unplayed_share(players: int, played: int, possible: int) -> float:
    """Return the share of tables that were not played.

    If each table plays only one random order, hardly any of the possible seatings are played, so
    the share counts as 1.
    """
    return 1 - played / possible if plays_every_order(players) else 1.0


def widened_for_tables(
    at_played_tables: Estimate,
    table_scores: Sequence[float],
    unplayed: float,
    extremes: Sequence[float],
    tail: float = TAIL,
) -> Estimate:
    """Widen an interval for the luck of the games, so that it covers the draw of the tables too.

    The result is Student's interval for the mean of a two-stage sample, clipped to the scores that
    are possible at all.

    Args:
        at_played_tables: an agent's mean score at its tables, with its interval.
        table_scores: its score at each of them.
        unplayed: the share of its possible tables that was not drawn.
        extremes: the lowest and highest score of any agent at any table. A few tables can agree by
            chance, so the variance includes one imagined table with such an extreme score.
        tail: the probability with which either interval may miss on each side.
    """
    if unplayed == 0:
        return at_played_tables
    score, low, high = at_played_tables
    tables = len(table_scores)
    # At worst, the agent loses all games at the other tables, or wins them all. And a table's
    # score is never noisier than a single win or loss.
    as_games = clopper_pearson(score, tables, tail)
    lowest = max((1 - unplayed) * low, as_games.low)
    highest = min((1 - unplayed) * high + unplayed, as_games.high)
    if tables < 2:
        return Estimate(score, lowest, highest)

    surprise = np.abs(np.subtract(extremes, score)).max()
    between_tables = unplayed * (np.var(table_scores, ddof=1) / tables + (surprise / tables) ** 2)
    quantile = stdtrit(tables - 1, 1 - tail)  # This is the quantile function of Student's t.
    game_margins = np.array([score - low, high - score])
    margins = np.sqrt(quantile**2 * between_tables + (1 - unplayed) * game_margins**2)
    below, above = np.maximum(margins, game_margins).tolist()
    return Estimate(score, max(score - below, lowest), min(score + above, highest))


def _figures(standing: Standing, estimate: Estimate, verdict: Verdict) -> Row:
    """Return the fields of a row of the results, apart from the two labels."""
    return {
        **estimate._asdict(),
        "by_seat": standing.by_seat,
        **standing.details(),
        "verdict": verdict,
    }


def _self_play_figures(standing: Standing, players: int) -> Row:
    """Return the figures of an agent against copies of itself.

    The copies score 1/players whatever happens, so only the scores by seat have intervals.
    """
    level = 1 / players
    seats = [standing.estimate(seat=seat) for seat in range(players)]
    return {
        **Estimate(level, level, level)._asdict(),
        "by_seat": standing.by_seat,
        "by_seat_low": [estimate.low for estimate in seats],
        "by_seat_high": [estimate.high for estimate in seats],
        **standing.details(copies=players),
        "verdict": "level",
    }


def _mirrored(figures: Row) -> Row:
    """Return the figures of a match of two players as the other player sees them."""
    mirrored = figures | {
        "score": 1 - figures["score"],
        "low": 1 - figures["high"],
        "high": 1 - figures["low"],
        "by_seat": [1 - score for score in reversed(figures["by_seat"])],
        "verdict": opposite(figures["verdict"]),
    }
    if figures["games"] is not None:
        decided = figures["games"] - figures["draws"] - figures["truncated"]
        mirrored["wins"] = decided - figures["wins"]
    if "plain_score" in figures:
        mirrored["plain_score"] = 1 - figures["plain_score"]
    return mirrored
