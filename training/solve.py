"""`python -m training.solve`: each seat's exact score."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import agents
from agents.exact.solution import TOLERANCE
from agents.messages import title
from envs.support import UsageError, formats, parsing
from training import outputs
from training.cli.command import parse_flags, run
from training.cli.terminal import print_table
from training.settings import GameSettings, setting

_FREE = "-"


@dataclass(frozen=True, kw_only=True)
class SolveSettings(GameSettings):
    """Solve a game exactly, and print each seat's score. A free seat plays its best."""

    _example = "- heuristic heuristic --game floh_am_po"

    specs: tuple[str, ...] = setting(
        (), f"an agent or {_FREE} (free) for each seat", shown="SPEC", positional=True
    )
    team: tuple[str, ...] = setting(
        (), "free seats that play as one team; the first seat is 0", shown="1,2"
    )
    tolerance: float = setting(TOLERANCE, "refuse a solution whose gap is larger", low=0)
    json: Path | None = setting(None, "write the results as JSON", shown="FILE")


def main(arguments: Sequence[str]) -> None:
    """Run the command with these flags."""
    flags = SolveSettings(**parse_flags(SolveSettings, "python -m training.solve", arguments))
    game = flags.make_game()
    specs = flags.specs or (_FREE,) * game.num_players
    if len(specs) != game.num_players:
        raise UsageError(
            f"give a SPEC or {_FREE} for each of the {game.num_players} seats, not for {len(specs)}"
        )
    lineup = [None if spec == _FREE else spec for spec in specs]
    teams = [[parsing.value(seat) for seat in team.split(",")] for team in flags.team]
    outputs.require_writable({"--json": flags.json})
    solution = agents.solve(game, lineup, teams, flags.tolerance)
    start = game.pack([game.start()])
    scores = solution.values(start)[0].tolist()

    players = [spec or "free" for spec in lineup]
    for team in teams:
        members = "+".join(str(seat) for seat in team)
        for seat in team:
            players[seat] = f"free, in team {members}"
    rows = [[seat, player, f"{scores[seat]:z.6f}"] for seat, player in enumerate(players)]
    print(f"{title(game)}, solved in {solution.size:,} positions.\n")
    print_table(["seat", "player", "score"], rows)
    print(flush=True)
    print(f"gap, the most that the free seats could gain by best responses: {solution.gap:.1e}")
    if flags.json:
        results = {
            "format": formats.FORMAT,
            "game": game.describe(),
            "scores": scores,
            "size": solution.size,
            "gap": solution.gap,
        }
        outputs.write(flags.json, formats.json_text(results))


if __name__ == "__main__":
    run(main)
