"""`python -m training.solve`: each seat's exact score."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import agents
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
        (), "free seats, from 0, that seek the sum of their scores", shown="1,2"
    )
    json: Path | None = setting(None, "write the results as JSON", shown="FILE")


def main(arguments: Sequence[str]) -> None:
    flags = SolveSettings(**parse_flags(SolveSettings, "python -m training.solve", arguments))
    game = flags.make_game()
    specs = flags.specs or (_FREE,) * game.num_players
    if len(specs) != game.num_players:
        raise UsageError(
            f"give a SPEC or {_FREE} for each of the {game.num_players} seats, not for {len(specs)}"
        )
    teams = [[parsing.value(seat) for seat in team.split(",")] for team in flags.team]
    outputs.require_writable({"--json": flags.json})
    solution = agents.solve(game, [None if spec == _FREE else spec for spec in specs], teams)
    scores = solution.values(game.pack([game.start()]))[0].tolist()
    roles = {seat: f"free, in team {'+'.join(map(str, team))}" for team in teams for seat in team}
    rows = [
        [k, roles.get(k, "free") if spec == _FREE else spec, f"{scores[k]:z.6f}"]
        for k, spec in enumerate(specs)
    ]
    print(f"{title(game)}, solved in {solution.size:,} positions.\n")
    print_table(["seat", "player", "score"], rows)
    print(flush=True)
    print(f"gap, what the free seats could still gain by best responses: {solution.gap:.1e}")
    if flags.json:
        results = {
            "game": game.describe(),
            "scores": scores,
            "size": solution.size,
            "gap": solution.gap,
        }
        outputs.write(flags.json, formats.json_text({"format": formats.FORMAT} | results))


if __name__ == "__main__":
    run(main)
