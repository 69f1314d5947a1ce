"""The arena's results as tables of text and as sentences, for the terminal and the page alike."""

import math
from typing import NamedTuple

from agents.exact.limits import can_score_within
from agents.messages import title
from envs.support import UsageError, plain
from training.arena.results import Results
from training.arena.scores import Row
from training.cli.terminal import interval, print_table


class TextTable(NamedTuple):
    """The headers of some columns, and rows with a text for each."""

    headers: list[str]
    rows: list[list[str]]


def print_results(results: Results) -> None:
    """Print all tables and notes."""
    print(plain(heading(results)))
    for table in (match_table(results), rating_table(results), fault_table(results)):
        if table.rows:
            print()
            print_table(table.headers, table.rows)
    print()
    for note in (*circle_notes(results), *rating_notes(results), *verdict_notes(results)):
        print(plain(note))


def game_title(results: Results) -> str:
    """Name the game, with the options that are not at their default."""
    try:
        return title(results.game)
    except UsageError:
        # The game is not registered, so its defaults are unknown.
        return repr(results.game)


def heading(results: Results) -> str:
    """Say what was played, and what equal agents would score."""
    facts = [game_title(results)]
    if results.data["exact"]:
        facts.append("exact scores")
    if results.is_sampled:
        facts.append(f"seed {results.data['seed']}")
    level = results.format_score(1 / results.game.num_players)
    return f"{', '.join(facts)}. Equal agents score {level}."


def match_table(results: Results) -> TextTable:
    """Return a row for each agent and opponent."""
    return _table_of([_match_cells(results, match) for match in results.data["matches"]])


def rating_table(results: Results) -> TextTable:
    """Return a row for each rating, from the highest down."""
    rows = []
    for rating, is_close_to_next in results.ladder:
        cells = {"agent": rating["agent"], "Elo": f"{rating['elo']:z.1f}"}
        if results.is_sampled:
            is_reference = rating is results.data["ratings"][-1]
            span = interval(rating["low"], rating["high"], 1)
            cells["95% interval"] = "fixed at 0" if is_reference else span
        cells[""] = "within noise of the next" if is_close_to_next else ""
        rows.append(cells)
    return _table_of(rows)


def fault_table(results: Results) -> TextTable:
    """Return a row for each match that is left out for a fault."""
    rows = [
        [fault["agent"], fault["opponent"], fault["culprit"], fault["reason"]]
        for fault in results.data["faults"]
    ]
    return TextTable(["left out", "against", "culprit", "fault"], rows)


def verdict_notes(results: Results) -> list[str]:
    """Say what the verdicts mean, and how to settle those that are within noise."""
    if not results.is_sampled or not results.data["matches"]:
        return []
    notes = [
        "Each interval is for one score. The verdicts are stricter, since Holm's method corrects "
        "them for the number of comparisons."
    ]
    if results.unplayed_tables:
        notes.append(
            "Only some of the possible tables were played. More --tables narrow the intervals."
        )
    if not results.data["exact"]:
        ways = ["four times the --games halve an interval"]
        if not results.has_reduced_luck:
            ways.append(
                "--reduce-luck narrows it with the same games, most of all between close agents"
            )
        if can_score_within(results.game, math.inf):
            ways.append(
                "--exact solves this game, and leaves no luck, for agents that have probabilities"
            )
        notes.append(f"To settle a close verdict: {'; '.join(ways)}.")
    return notes


def circle_notes(results: Results) -> list[str]:
    """If agents beat each other in a circle, say so, and then give a sentence for each circle."""
    if "circles" not in results.data:
        return []
    beyond_noise = ", beyond noise" if results.is_sampled else ""
    notes = [
        f"Some agents beat each other in a circle{beyond_noise}. Ratings cannot show that, so go "
        "by the scores."
    ]
    for first, *others in results.data["circles"]:
        notes.append(f"{first} beats {', which beats '.join([*others, first])}.")
    return notes


def rating_notes(results: Results) -> list[str]:
    """Say what the ratings are relative to, and who has none."""
    if not results.ladder:
        return _unrated_notes(results)
    reference = results.data["ratings"][-1]["agent"]
    note = f"Ratings are relative to {reference}, which is fixed at 0."
    if results.is_sampled:
        note += " Each interval is for the difference to it."
    return [note, *_unrated_notes(results)]


def warnings(results: Results) -> list[str]:
    """Say what is missing from the results, for a caller who does not see the tables."""
    sentence = "{agent} against {opponent} is left out for a fault of {culprit}: {reason}"
    faults = [sentence.format(**fault) for fault in results.data["faults"]]
    return [*faults, *_unrated_notes(results)]


def _table_of(rows: list[dict[str, str]]) -> TextTable:
    """Make a table of rows that each map the same headers to their cells."""
    headers = list(rows[0]) if rows else []
    return TextTable(headers, [list(row.values()) for row in rows])


def _match_cells(results: Results, match: Row) -> dict[str, str]:
    cells = {
        "agent": match["agent"],
        "against": match["opponent"],
        "score": results.format_score(match["score"]),
    }
    if results.is_sampled:
        span = interval(match["low"], match["high"], results.decimals)
        cells["95% interval"] = "by symmetry" if _is_self_play(match) else span
    cells["verdict"] = match["verdict"]
    cells["by seat"] = _by_seat(results, match)
    if not results.data["exact"]:
        cells["games"] = f"{match['games']:,}"
        cells["draws"] = f"{match['draws']:,}"
        cells["cut off"] = f"{match['truncated']:,}"
    if "counts_for" in match:
        cells["plain score"] = results.format_score(match["plain_score"])
        cells["a game counts for"] = f"{match['counts_for']:,.1f}"
    return cells


def _is_self_play(match: Row) -> bool:
    return "by_seat_low" in match


def _by_seat(results: Results, match: Row) -> str:
    """List the score in each seat, in sampled self-play each with its interval."""
    scores = [results.format_score(score) for score in match["by_seat"]]
    if not (_is_self_play(match) and results.is_sampled):
        return " ".join(scores)
    seats = zip(scores, match["by_seat_low"], match["by_seat_high"], strict=True)
    return ", ".join(
        f"{score} ({interval(low, high, results.decimals)})" for score, low, high in seats
    )


def _unrated_notes(results: Results) -> list[str]:
    unrated = results.data.get("unrated", ())
    return [f"{row['agent']} has no rating: {row['reason']}." for row in unrated]
