"""Gathers a contest's scores, ratings and faults, which the terminal, JSON and page all show."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from envs import Game
from envs.support import formats
from training.arena.circles import find_circles
from training.arena.contest import Contest
from training.arena.schedule import Match
from training.arena.scores import Row, rows_of_mixed_tables, rows_of_pairs, unplayed_share
from training.arena.standings import Standing
from training.evaluation import ratings

_GAMES_FOR_EXACT_SCORES = 1e9
"""The number of games that an exact score counts for. It swamps the ratings' prior of one draw."""


class Rung(NamedTuple):
    """One row of the ladder: a rating, and whether its lead over the next one is within noise."""

    rating: Row
    is_close_to_next: bool


@dataclass(frozen=True)
class Results:
    """An arena's results.

    Attributes:
        game: the game.
        data: what `--json` writes.
        ladder: the ratings from the highest down.
        unplayed_tables: the share of all possible mixed tables that was not played.
    """

    game: Game
    data: dict[str, Any]
    ladder: list[Rung]
    unplayed_tables: float

    @property
    def is_sampled(self) -> bool:
        """Whether the scores have sampling noise, from played games or from drawn tables."""
        return not self.data["exact"] or self.unplayed_tables > 0

    @property
    def has_reduced_luck(self) -> bool:
        """Whether the scores have luck taken out."""
        return any("counts_for" in row for row in self.data["matches"])

    @property
    def decimals(self) -> int:
        """The number of decimal places that the precision of the scores justifies."""
        if self.data["exact"]:
            return 5
        return 4 if self.has_reduced_luck else 3

    def format_score(self, score: float) -> str:
        """Return a score as text, with `decimals` decimal places."""
        return f"{score:.{self.decimals}f}"


def collect(contest: Contest) -> Results:
    """Return the results of a contest that has been played."""
    is_mixed = bool(contest.settings.tables)
    matches = rows_of_mixed_tables(contest) if is_mixed else rows_of_pairs(contest)
    unplayed_tables = _unplayed_tables(contest)
    rated, ladder = _rate(contest, unplayed_tables)
    data: dict[str, Any] = {
        "format": formats.FORMAT,
        "seed": contest.settings.seed,
        "exact": contest.settings.exact,
        "game": contest.game.describe(),
        "matches": matches,
        "ratings": rated,
        "faults": _faults(contest),
    }
    unrated = _unrated(contest, rated)
    if unrated:
        data["unrated"] = unrated
    wins = [(row["agent"], row["opponent"]) for row in matches if row["verdict"] == "better"]
    circles = [] if is_mixed else find_circles(wins)
    if circles:
        data["circles"] = circles
    return Results(contest.game, data, ladder, unplayed_tables)


def _finishers(contest: Contest) -> set[int]:
    """Return the entrants that took part in a match without a fault."""
    return {
        entrant for number in contest.standings for entrant in contest.matches[number].lineups[0]
    }


def _unplayed_tables(contest: Contest) -> float:
    """Return the share of the possible mixed tables that was not played, or 0 for pairs."""
    if not contest.settings.tables or not contest.standings:
        return 0.0
    players = contest.game.num_players
    possible = math.comb(len(_finishers(contest)), players)
    return unplayed_share(players, len(contest.standings), possible)


def _table_result(match: Match, standings: dict[int, Standing]) -> ratings.TableResult:
    """Put a match in the form that ratings are fitted to."""
    lineup = match.lineups[0]
    scores = [standing.estimate().score for standing in standings.values()]
    if len(scores) == 1:
        # Scores add up to 1, so the copies of the opponent share the remainder equally.
        copies = len(lineup) - 1
        scores += [(1 - scores[0]) / copies] * copies
    effective_games = min(standing.effective_games for standing in standings.values())
    games = _GAMES_FOR_EXACT_SCORES if effective_games == math.inf else match.total_games
    shares = [score / sum(scores) for score in scores]
    return ratings.TableResult(lineup, shares, games, effective_games)


def _rate(contest: Contest, unplayed_tables: float) -> tuple[list[Row], list[Rung]]:
    """Return the ratings in the order of the entrants, and as a ladder."""
    if not contest.standings:
        return [], []
    tables = [
        _table_result(contest.matches[number], standings)
        for number, standings in contest.standings.items()
    ]
    fit = ratings.fit(tables, len(contest.entrants), unplayed_tables)
    rated = []
    for index, entrant in enumerate(fit.agents):
        low, high = fit.interval(index)
        elo = float(fit.elo[index])
        rated.append({"agent": contest.label(entrant), "elo": elo, "low": low, "high": high})

    from_the_top = sorted(range(len(rated)), key=lambda index: -fit.elo[index])
    ladder = []
    for index, index_below in itertools.pairwise(from_the_top):
        least_lead, _ = fit.interval(index, index_below)
        ladder.append(Rung(rated[index], is_close_to_next=least_lead < 0))
    ladder.append(Rung(rated[from_the_top[-1]], is_close_to_next=False))
    return rated, ladder


def _unrated(contest: Contest, rated: list[Row]) -> list[Row]:
    """Return a row for each entrant that has no rating, with the reason."""
    finishers = _finishers(contest)
    rated_labels = {rating["agent"] for rating in rated}
    rows = []
    for number, entrant in enumerate(contest.entrants):
        if entrant.label in rated_labels:
            continue
        if number in finishers:
            reason = f"no chain of finished matches links it to {rated[-1]['agent']}"
            if contest.settings.tables:
                reason += ": play more --tables"
        else:
            reason = "each of its matches had a fault"
        rows.append({"agent": entrant.label, "reason": reason})
    return rows


def _faults(contest: Contest) -> list[Row]:
    """Return a row for each pairing or mixed table that is left out for a fault."""

    def row(number: int, agent: int, *opponents: int) -> Row:
        fault = contest.faults[number]
        return {
            "agent": contest.label(agent),
            "opponent": ", ".join(map(contest.label, opponents)),
            "culprit": contest.label(fault.culprit),
            "reason": fault.reason,
        }

    if contest.settings.tables:
        return [row(number, *contest.matches[number].lineups[0]) for number in contest.faults]
    return [
        row(number, agent, opponent)
        for agent, opponent, number in contest.pairings
        if number in contest.faults
    ]
