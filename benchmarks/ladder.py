"""Print the ladder as Markdown: each built-in agent's score, rating and pace, for every standard game.

Then the trainers' scores at each budget. It exits with 1 if one of those misses its target.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import agents
import envs
from agents.exact.limits import has_quicker_solver
from agents.messages import game_flags, title
from benchmarks import budgets
from benchmarks.speed.timing import rate
from training.arena.command import main as arena
from training.cli.terminal import interval

_STANDARD = {
    "fliegenschmaus": [{"players": n} for n in (2, 3, 4)],
    "floh_am_po": [{"players": n, "advanced": advanced} for n in (3, 4) for advanced in (False, True)],
}
_QUICK = ("expert", "expectimax", "value", "ppo", "heuristic", "greedy", "random")
_UNSOLVED = ("expert:version=0", "alphazero", "alphazero:simulations=0")
_SLOW = ("mcts:simulations=1000", "mcts:simulations=100")


def _arena(*arguments: object) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        arena([*map(str, arguments), "--json", str(file := Path(folder, "results.json"))])
        return json.loads(file.read_text())


def _pace(spec: str, game: envs.Game) -> float:
    """Return decisions a second on one core, in a batch of positions from games between heuristics."""
    batch, player, agent = envs.Batch(game, 1024), agents.make("heuristic", game), agents.make(spec, game)
    batch.reset()
    for _ in range(300):
        batch.step(player.act(batch.positions))
    positions = batch.positions[: 128 if spec in _SLOW else None]
    agent.act(positions[:8])
    with threadpool_limits(1):
        return rate(lambda: len(agent.act(positions)), 0.5)


def rungs(game: envs.Game, games: int, slow_games: int, workers: int) -> None:
    """Every agent plays against copies of the heuristic, which is at Elo 0. Scores are exact where that is quick."""
    common = ["--against", "heuristic", *game_flags(game), "--workers", workers]
    runs: list[list[object]]
    quick, slow = [spec for spec in _QUICK if spec != "heuristic"], list(_SLOW)
    if not has_quicker_solver(game):
        quick = [spec for spec in quick if spec != "expectimax" or game.num_players == 2]  # Else it is version 0.
        runs = [[*quick, *_UNSOLVED, "--games", games], [*slow, "--games", slow_games]]
    else:  # With four players an exact score takes up to a minute for each agent.
        method = ["--exact"] if game.num_players < 4 else ["--reduce-luck", "--games", games]
        runs = [
            [*quick, "best_response:against=heuristic", *method],
            [*slow, "--reduce-luck", "--games", 4 * slow_games],
        ]
    rows = [(1 / game.num_players, "heuristic", "by symmetry", 0.0)]
    for results in (_arena(*run, *common) for run in runs):
        for match, rating in zip(results["matches"], results["ratings"], strict=False):
            sure = "exact" if results["exact"] else interval(match["low"], match["high"], 4)
            rows.append((match["score"], match["agent"], sure, rating["elo"]))
    print(f"\n### {title(game)}\n\n| agent | score | 95% interval | Elo | decisions a second |\n|---|---|---|---|---|")
    for score, spec, sure, elo in sorted(rows, reverse=True):
        print(
            f"| `{spec}` | {score:.4f} | {sure} | {elo:z.1f} | {float(f'{_pace(spec, game):.2g}'):,.0f} |", flush=True
        )


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.ladder", description=__doc__)
    parser.add_argument("--game", nargs="+", choices=list(_STANDARD), default=[], help="only these games' tables")
    parser.add_argument("--trainer", nargs="+", choices=list(budgets.TARGETS), default=[], help="only their budgets")
    parser.add_argument("--games", type=int, default=20_000, help="for each quick agent")
    parser.add_argument(
        "--slow-games", type=int, default=300, help="for each slow search; four times that with a solver"
    )
    parser.add_argument("--workers", type=int, default=1)
    flags = parser.parse_args()
    if not flags.game and not flags.trainer:
        flags.game, flags.trainer = list(_STANDARD), list(budgets.TARGETS)
    for name in flags.game:
        for options in _STANDARD[name]:
            rungs(envs.make_game(name, **options), flags.games, flags.slow_games, flags.workers)
    return int(bool(flags.trainer) and not budgets.table(flags.trainer))


if __name__ == "__main__":
    sys.exit(main())
