"""The arena's results as one HTML page that needs no other file.

All text passes through `_escaped`, so that a label never becomes markup.
"""

import html
import itertools
import math
import re
from importlib.resources import files
from string import Template
from typing import NamedTuple

from envs.support import formats, plain
from training.arena import text
from training.arena.results import Results
from training.arena.scores import FIELD, Row
from training.arena.text import TextTable

_FLAG = re.compile(r"(?<!\S)(--[a-z-]+)")
_BETTER_RGB = "40 120 220"
_WORSE_RGB = "230 120 30"


class _Plot(NamedTuple):
    """A plot in a table's last column: the HTML of a cell for each row, and of one for the axis."""

    cells: list[str]
    axis: str


def page(results: Results, command: str) -> str:
    """Return the page's HTML.

    Args:
        results: the arena's results.
        command: the command or Python call that repeats the arena.
    """
    sections = []
    if results.data["matches"]:
        ratings = _table_section("Ratings", text.rating_table(results), _rating_plot(results))
        sections.append(_scores_section(results))
        sections.append(_circles_section(results))
        sections.append(ratings + _paragraphs(text.rating_notes(results)))
        sections.append(_table_section("Matches", text.match_table(results)))
    if results.data["faults"]:
        sections.append(_table_section("Faults", text.fault_table(results)))
    template = Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    return template.substitute(
        format=formats.FORMAT,
        title=_escaped(text.game_title(results)),
        heading=_escaped(text.heading(results)),
        sections="\n".join(sections),
        command=_escaped(command),
    )


def _escaped(words: str) -> str:
    return html.escape(plain(words))


def _paragraphs(sentences: list[str]) -> str:
    """Make a paragraph of each sentence. Flags become `<code>`, so that they never wrap."""
    marked = [_FLAG.sub(r"<code>\1</code>", _escaped(sentence)) for sentence in sentences]
    return "".join(f"<p>{sentence}</p>" for sentence in marked)


def _span(words: str) -> str:
    """Wrap a cell's text in a span. An empty cell gets none, so a narrow screen can hide it."""
    return f"<span>{_escaped(words)}</span>" if words else ""


def _scrolling(name: str, table: str) -> str:
    return f'<div class="wide" role="region" aria-label="{name}" tabindex="0">{table}</div>'


def _table_section(name: str, table: TextTable, plot: _Plot | None = None) -> str:
    """Return a table under its heading. Each cell carries its header, for a narrow screen."""
    headers = [
        f'<th scope="col">{_escaped(header)}</th>' if header else "<td></td>"
        for header in table.headers
    ]
    rows = []
    for index, (first, *others) in enumerate(table.rows):
        cells = [f'<th scope="row">{_span(first)}</th>']
        for header, words in zip(table.headers[1:], others, strict=True):
            cells.append(f'<td data-label="{header}">{_span(words)}</td>')
        if plot is not None:
            cells.append(plot.cells[index])
        rows.append(f"<tr>{''.join(cells)}</tr>")

    content = f"<thead><tr>{''.join(headers)}</tr></thead><tbody>{''.join(rows)}</tbody>"
    if plot is not None:
        content += f'<tfoot><tr><td colspan="{len(headers)}"></td>{plot.axis}</tr></tfoot>'
    return f"<h2>{name}</h2>" + _scrolling(name, f'<table class="list">{content}</table>')


def _scores_section(results: Results) -> str:
    is_mixed = results.data["matches"][0]["opponent"] == FIELD
    rivals = "at tables with the others" if is_mixed else "against copies of each column"
    key = f"Each row's score {rivals}. A win counts 1, and a draw 1/{results.game.num_players}."
    notes = _paragraphs(text.verdict_notes(results))
    return f"<h2>Scores</h2>{_paragraphs([key])}{_score_matrix(results)}{notes}"


def _score_matrix(results: Results) -> str:
    """Return a row for each agent and a column for each opponent, the highest rated first."""
    matches = {(match["agent"], match["opponent"]): match for match in results.data["matches"]}
    ranks = {rung.rating["agent"]: rank for rank, rung in enumerate(results.ladder)}

    def by_rating(labels: list[str]) -> list[str]:
        return sorted(dict.fromkeys(labels), key=lambda label: ranks.get(label, len(ranks)))

    agents = by_rating([agent for agent, _ in matches])
    opponents = by_rating([opponent for _, opponent in matches])
    level = 1 / results.game.num_players
    largest_lead = max(abs(match["score"] - level) for match in matches.values())
    wins_in_circles: set[tuple[str, str]] = set()
    for circle in results.data.get("circles", []):
        wins_in_circles.update(itertools.pairwise([*circle, circle[0]]))

    headers = "".join(f'<th scope="col">{_span(opponent)}</th>' for opponent in opponents)
    rows = [f"<tr><td></td>{headers}</tr>"]
    for agent in agents:
        cells = [f'<th scope="row">{_span(agent)}</th>']
        for opponent in opponents:
            match = matches.get((agent, opponent))
            if match is None:
                cells.append("<td></td>")
                continue
            colour = _score_colour(match, level, largest_lead)
            frame = ' class="circled"' if (agent, opponent) in wins_in_circles else ""
            content = f"{results.format_score(match['score'])}<small>{match['verdict']}</small>"
            cells.append(f'<td style="background:{colour}"{frame}>{content}</td>')
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return _scrolling("Scores", f'<table class="matrix">{"".join(rows)}</table>')


def _score_colour(match: Row, level: float, largest_lead: float) -> str:
    """Return a CSS colour that deepens with the lead. It is transparent within noise."""
    lead = match["score"] - level
    opacity = 0.0
    if match["verdict"] in ("better", "worse"):
        opacity = 0.1 + 0.45 * abs(lead) / largest_lead
    return f"rgb({_BETTER_RGB if lead > 0 else _WORSE_RGB} / {opacity:.2f})"


def _circles_section(results: Results) -> str:
    notes = text.circle_notes(results)
    if not notes:
        return ""
    warning, *circles = notes
    items = "".join(f"<li>{_escaped(circle)}</li>" for circle in circles)
    return (
        f"<h2>Circles</h2><p>{_escaped(warning)} Their wins are framed above.</p><ul>{items}</ul>"
    )


def _ticks(low: float, high: float) -> range:
    """Return a few round ratings, at least 1 Elo apart, whose span holds `low` and `high`."""
    # Take the first step among 1, 2, 5, 10, 20, ... of which four cover the range.
    steps = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
    step = next(step for step in steps if high - low <= 4 * step)
    first = math.floor(low / step) * step
    last = math.ceil(high / step) * step
    if first == last:
        return range(first - step, last + step + 1, step)
    return range(first, last + 1, step)


def _rating_plot(results: Results) -> _Plot:
    """Return a cell for each rating, with a dot and its interval, and a cell with their axis."""
    # The plot shows the figures as the table rounds them, so that agents with equal ratings line
    # up.
    rounded = [
        [round(rating[key], 1) for key in ("low", "elo", "high")] for rating, _ in results.ladder
    ]
    ticks = _ticks(min(map(min, rounded)), max(map(max, rounded)))

    def percent(elo: float) -> float:
        return 100 * (elo - ticks[0]) / (ticks[-1] - ticks[0])

    grid = "".join(f'<u style="left:{percent(tick):.1f}%"></u>' for tick in ticks)
    cells = []
    for figures in rounded:
        low, elo, high = map(percent, figures)
        interval = f'<i style="left:{low:.1f}%;width:{high - low:.1f}%"></i>'
        dot = f'<b style="left:{elo:.1f}%"></b>'
        cells.append(f'<td class="bar"><div>{grid}{interval}{dot}</div></td>')
    labels = "".join(f'<small style="left:{percent(tick):.1f}%">{tick}</small>' for tick in ticks)
    return _Plot(cells, f'<td class="bar axis"><div>{labels}</div><small>Elo</small></td>')
