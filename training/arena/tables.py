"""The arena's results as rows of text, for the terminal and the page alike."""

from typing import NamedTuple

from agents.messages import title
from training.arena.results import Results
from training.cli.terminal import interval, print_table


class Rows(NamedTuple):
    headers: list[str]
    rows: list[list[str]]


def heading(results: Results) -> str:
    kind = "exact scores" if results.data["exact"] else f"seed {results.data['seed']}"
    return f"{title(results.game)}, {kind}. Equal agents score {1 / results.game.num_players:.{results.places}f}."


def match_rows(results: Results) -> Rows:
    places, rows = results.places, []
    for match in results.data["matches"]:
        row = {"agent": match["agent"], "against": match["opponent"], "score": f"{match['score']:.{places}f}"}
        if not results.data["exact"]:
            row["95% interval"] = interval(match["low"], match["high"], places)
        row |= {"verdict": results.verdict(match), "by seat": " ".join(f"{s:.{places}f}" for s in match["by_seat"])}
        if not results.data["exact"]:
            row |= {
                "games": f"{match['games']:,}",
                "draws": f"{match['draws']:,}",
                "cut off": f"{match['truncated']:,}",
            }
        if "counts_for" in match:
            row |= {
                "plain score": f"{match['plain_score']:.{places}f}",
                "a game counts for": f"{match['counts_for']:,.1f}",
            }
        rows.append(row)
    return Rows(list(rows[0]) if rows else [], [list(row.values()) for row in rows])


def rating_rows(results: Results) -> Rows:
    rows = []
    for rating, close in results.ladder:
        span = [] if results.data["exact"] else [f"{rating['low']:z.1f} to {rating['high']:z.1f}"]
        rows.append([rating["agent"], f"{rating['elo']:z.1f}", *span, "within noise of the next" if close else ""])
    return Rows(["agent", "Elo", *([] if results.data["exact"] else ["95% interval"]), ""], rows)


def fault_rows(results: Results) -> Rows:
    return Rows(["left out", "against", "culprit", "fault"], [list(fault.values()) for fault in results.data["faults"]])


def print_results(results: Results) -> None:
    print(heading(results))
    for table in (match_rows(results), rating_rows(results), fault_rows(results)):
        if table.rows:
            print()
            print_table(*table)
