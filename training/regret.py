"""`python -m training.regret`: how far agents are from perfect play."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import agents
from agents.exact.solution import perfect_play
from agents.loading.labels import by_label
from agents.messages import title
from envs import Game
from envs.support import UsageError, checks, formats, part_of, prefixed, progress_bar
from training import outputs
from training.cli.command import parse_flags, run
from training.cli.terminal import interval, print_table
from training.evaluation.matches import MAX_GAMES
from training.evaluation.regret import DEFAULT_GAMES, WRONG, measure_regret, require_solved
from training.settings import GameSettings, setting


@dataclass(frozen=True, kw_only=True)
class RegretSettings(GameSettings):
    """Measure what each agent's decisions lose against perfect play, in a solved game."""

    _example = "heuristic ppo --option flies=1 --option endless=true"

    specs: tuple[str, ...] = setting((), "the agents", shown="[LABEL=]SPEC", positional=True)
    games: int = setting(DEFAULT_GAMES, "games for each agent, against equilibrium", high=MAX_GAMES)
    json: Path | None = setting(None, "write the results as JSON", shown="FILE")


def _print_reports(reports: dict[str, dict[str, Any]], game: Game, games: int) -> None:
    """Print a row for each agent, from its label and what `measure_regret` returned."""
    phases = sorted({phase for report in reports.values() for phase in report["by_phase"]})
    if len(phases) == 1:
        phases = []  # A column for the only phase would repeat the total.
    rows = []
    for label, report in reports.items():
        bounds = interval(report["low"], report["high"], 4)
        row = [label, f"{report['lost']:.4f}", bounds, f"{report['wrong']:.1%}"]
        for phase in phases:
            figures = report["by_phase"].get(phase, {"lost": 0})
            row.append(f"{figures['lost']:.4f}")
        rows.append(row)
    print(f"Regret in {title(game)}, over {games:,} games each against equilibrium.\n")
    headers = ["agent", "lost", "95% interval", "wrong"]
    print_table(headers + [f"lost in {phase}" for phase in phases], rows)
    print(
        "\nlost: the score given away in a game. wrong: the share of choices that lose more than "
        f"{WRONG:g}."
    )


def main(arguments: Sequence[str]) -> None:
    """Run the command with these flags."""
    flags = RegretSettings(**parse_flags(RegretSettings, "python -m training.regret", arguments))
    if not flags.specs:
        raise UsageError(
            "give one SPEC or more, as in: python -m training.regret heuristic --game floh_am_po"
        )
    labelled = by_label(flags.specs)
    game = flags.make_game()
    require_solved(game)
    checks.whole_number(flags.games, "--games", game.num_players)
    outputs.require_writable({"--json": flags.json})
    # A mistake should show before minutes are spent on a solution.
    for label, spec in labelled.items():
        with prefixed(f"{label}: "):
            agents.make(spec, game)
    perfect_play(game)

    reports = {}
    with progress_bar("playing", 1) as show:
        show(0)
        for index, (label, spec) in enumerate(labelled.items()):
            with prefixed(f"{label}: "):
                progress = part_of(show, index, len(labelled))
                reports[label] = measure_regret(game, spec, flags.games, flags.seed, progress)
    if flags.json:
        results = {"format": formats.FORMAT, "game": game.describe(), "agents": reports}
        outputs.write(flags.json, formats.json_text(results))
    _print_reports(reports, game, flags.games)


if __name__ == "__main__":
    run(main)
