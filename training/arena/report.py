"""The arena's results as one HTML page that needs nothing else. All text passes through `_text`."""

import html
from importlib.resources import files
from string import Template

from agents.messages import title
from envs.support import formats
from training.arena import tables
from training.arena.results import Results
from training.cli.terminal import plain


def _text(value: object) -> str:
    return html.escape(plain(value))


def _table(headers: list[str], rows: list[list[str]], extra: list[str] | None = None) -> str:
    head = "".join(f'<th scope="col">{_text(header)}</th>' for header in headers)
    lines = [
        "<tr>" + "".join(f"<td>{_text(cell)}</td>" for cell in row) + (extra[k] if extra else "") + "</tr>"
        for k, row in enumerate(rows)
    ]
    return f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody>{"".join(lines)}</tbody></table></div>'


def _matrix(results: Results) -> str:
    matches = {(match["agent"], match["opponent"]): match for match in results.data["matches"]}
    rank = {rating["agent"]: place for place, (rating, _) in enumerate(results.ladder)}
    heroes, rivals = (
        sorted(dict.fromkeys(pair[side] for pair in matches), key=lambda label: rank.get(label, len(rank)))
        for side in (0, 1)
    )
    level, places = 1 / results.game.num_players, results.places
    widest = max(abs(match["score"] - level) for match in matches.values()) or 1
    lines = ["<tr><td></td>" + "".join(f'<th scope="col">{_text(rival)}</th>' for rival in rivals) + "</tr>"]
    for hero in heroes:
        cells = []
        for rival in rivals:
            if (match := matches.get((hero, rival))) is None:
                cells.append("<td></td>")
                continue
            verdict = results.verdict(match)
            depth = 0.1 + 0.45 * abs(match["score"] - level) / widest if verdict in ("better", "worse") else 0
            colour = f"rgb({'40 120 220' if match['score'] > level else '230 120 30'} / {depth:.2f})"
            cells.append(f'<td style="background:{colour}">{match["score"]:.{places}f}<small>{verdict}</small></td>')
        lines.append(f'<tr><th scope="row">{_text(hero)}</th>{"".join(cells)}</tr>')
    return f'<div class="wide"><table class="matrix">{"".join(lines)}</table></div>'


def _bars(results: Results) -> list[str]:
    rated = [rating for rating, _ in results.ladder]
    least = min(rating["low"] for rating in rated)
    scale = 100 / (max(rating["high"] for rating in rated) - least or 1)
    cells = []
    for rating in rated:
        low, elo, high = ((rating[key] - least) * scale for key in ("low", "elo", "high"))
        marks = f'<i style="left:{low:.1f}%;width:{high - low:.1f}%"></i><b style="left:{elo:.1f}%"></b>'
        cells.append(f'<td class="bar"><div>{marks}</div></td>')
    return cells


def page(results: Results, command: str) -> str:
    sections = []
    if results.data["matches"]:
        sections += [
            "<h2>Scores</h2><p>Each row's score against copies of each column. A win counts 1, and a draw "
            f"1/{results.game.num_players}.</p>{_matrix(results)}",
            f"<h2>Ratings</h2>{_table(*tables.rating_rows(results), _bars(results))}",
            f"<h2>Matches</h2>{_table(*tables.match_rows(results))}",
        ]
    if results.data["faults"]:
        sections.append(f"<h2>Faults</h2>{_table(*tables.fault_rows(results))}")
    return Template(files(__package__).joinpath("report.html").read_text(encoding="utf-8")).substitute(
        format=formats.FORMAT,
        title=_text(title(results.game)),
        heading=_text(tables.heading(results)),
        sections="\n".join(sections),
        command=_text(command),
    )
