"""From a contest's standings to the figures that the table, the JSON and the page all show."""

import functools
import math
import operator
from dataclasses import dataclass
from typing import Any

from envs import Game
from envs.support import formats
from training.arena.contest import Contest
from training.arena.tasks import ExactStanding, Standing
from training.evaluation import ratings

FIELD = "the field"
"""The opponent of an agent at mixed tables."""
_EXACT_GAMES = 1e9  # The weight of an exact score against the ratings' prior of one drawn game.
_COUNTS = ("games", "wins", "draws", "truncated", "mean_length")


@dataclass(frozen=True)
class Results:
    game: Game
    data: dict[str, Any]
    """What --json writes."""
    ladder: list[tuple[dict[str, Any], bool]]
    """The ratings from the top down, each with whether its lead over the next is within noise."""

    @property
    def places(self) -> int:
        """The decimal places that a score deserves."""
        return 5 if self.data["exact"] else 4 if any("counts_for" in row for row in self.data["matches"]) else 3

    def verdict(self, row: dict[str, Any]) -> str:
        """Compare a match's score with that of equal agents."""
        level = 1 / self.game.num_players
        if row["low"] - 1e-9 <= level <= row["high"] + 1e-9:
            return "level" if self.data["exact"] else "within noise"
        return "better" if row["score"] > level else "worse"


def _figures(standing: Standing | ExactStanding) -> dict[str, Any]:
    if isinstance(standing, ExactStanding):
        by_seat = standing.total / standing.weight
        scores = dict.fromkeys(("score", "low", "high"), float(by_seat.mean()))
        return scores | {"by_seat": by_seat.tolist()} | dict.fromkeys(_COUNTS)
    plain, corrected, games = standing.plain, standing.corrected, int(standing.plain.games.sum())
    *counts, actions = standing.counts.tolist()
    figures: dict[str, Any] = (corrected.corrected_estimate() if corrected else plain.estimate())._asdict()
    figures |= {"by_seat": (corrected or plain).by_seat} | dict(
        zip(_COUNTS, (games, *counts, actions / games), strict=True)
    )
    if corrected:
        figures |= {"plain_score": plain.score, "counts_for": corrected.counts_for(plain)}
    return figures


def _table(lineup: tuple[int, ...], games: int, standings: list[Any]) -> ratings.Table:
    figures = [_figures(standing) for standing in standings]
    scores = [each["score"] for each in figures]
    if len(scores) == 1:
        scores += [(1 - scores[0]) / (len(lineup) - 1)] * (len(lineup) - 1)
    scores = [score / sum(scores) for score in scores]
    if isinstance(standings[0], ExactStanding):
        return ratings.Table(lineup, scores, _EXACT_GAMES, math.inf)
    effective = (
        s.plain.effective_games * each.get("counts_for", 1) for s, each in zip(standings, figures, strict=True)
    )
    return ratings.Table(lineup, scores, games, min(effective))


def collect(contest: Contest) -> Results:
    entrants, matches = contest.entrants, contest.matches
    if contest.settings.tables:
        own: dict[int, list[Any]] = {}
        for number, standings in contest.standings.items():
            for entrant, standing in zip(matches[number].lineup, standings, strict=True):
                own.setdefault(entrant, []).append(standing)
        pairs = [(entrants[k].label, FIELD, functools.reduce(operator.add, own[k])) for k in sorted(own)]
    else:
        pairs = [(*contest.labels(number)[:2], standings[0]) for number, standings in contest.standings.items()]  # type: ignore[misc]

    rated, ladder = [], []
    if contest.standings:
        fit = ratings.fit([_table(*matches[k], standings) for k, standings in contest.standings.items()], len(entrants))
        for k, (entrant, elo) in enumerate(zip(fit.agents, fit.elo.tolist(), strict=True)):
            rated.append(
                {"agent": entrants[entrant].label, "elo": elo, "low": elo - fit.margin(k), "high": elo + fit.margin(k)}
            )
        order = sorted(range(len(rated)), key=lambda k: -fit.elo[k])
        for k, below in zip(order, [*order[1:], None], strict=True):
            ladder.append((rated[k], below is not None and fit.elo[k] - fit.elo[below] < fit.margin(k, below)))

    faults = []
    for number, fault in contest.faults.items():
        labels = contest.labels(number)
        opponent = ", ".join(dict.fromkeys(labels[1:]))
        faults.append(
            {"agent": labels[0], "opponent": opponent, "culprit": labels[fault.culprit], "reason": fault.reason}
        )
    data = {
        "format": formats.FORMAT,
        "seed": contest.settings.seed,
        "exact": contest.settings.exact,
        "game": contest.game.describe(),
        "matches": [{"agent": agent, "opponent": opponent} | _figures(standing) for agent, opponent, standing in pairs],
        "ratings": rated,
        "faults": faults,
    }
    return Results(contest.game, data, ladder)
