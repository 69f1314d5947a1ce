"""Print the ladder as Markdown: each built-in agent's score and pace, for every standard game.

Then it prints the trainers' scores at each budget, and exits with 1 if one misses its target.
"""

import argparse
import sys

from threadpoolctl import threadpool_limits

import agents
import envs
from agents.exact.limits import has_quicker_solver
from agents.messages import game_flags, title
from benchmarks import budgets
from benchmarks.common import arena_matches, games_under_way, print_header, print_row, two_digits
from benchmarks.speed.timing import rate

_STANDARD_OPTIONS = {
    "fliegenschmaus": [{"players": players} for players in (2, 3, 4)],
    "floh_am_po": [
        {"players": players, "advanced": advanced}
        for players in (3, 4)
        for advanced in (False, True)
    ],
}
_QUICK_AGENTS = ("expert", "expectimax", "value", "ppo", "greedy", "random")
_AGENTS_OF_UNSOLVED_GAMES = ("expert:version=0", "alphazero", "alphazero:simulations=0")
_SLOW_AGENTS = ("mcts:simulations=1000", "mcts:simulations=100")


def _pace(spec: str, game: envs.Game) -> float:
    """Return an agent's decisions a second on one core, in positions from games of heuristics."""
    positions = games_under_way(game, "heuristic", 1024).positions
    if spec in _SLOW_AGENTS:
        positions = positions[:128]
    agent = agents.make(spec, game)
    agent.act(positions[:8])  # This compiles.
    with threadpool_limits(1):
        return rate(lambda: len(agent.act(positions)), 0.5)


def _scores(game: envs.Game, games: int, slow_games: int, workers: int) -> dict[str, float]:
    """Return each agent's score against copies of the heuristic, exactly where that is quick."""
    flags = ["--against", "heuristic", *game_flags(game), "--workers", workers]
    if has_quicker_solver(game):
        # With four players, an exact score takes up to a minute for each agent.
        method = ["--exact"] if game.num_players < 4 else ["--reduce-luck", "--games", games]
        matches = arena_matches(*_QUICK_AGENTS, "best_response:against=heuristic", *method, *flags)
        matches += arena_matches(*_SLOW_AGENTS, "--reduce-luck", "--games", 4 * slow_games, *flags)
    else:
        quick_agents = _QUICK_AGENTS + _AGENTS_OF_UNSOLVED_GAMES
        matches = arena_matches(*quick_agents, "--games", games, *flags)
        matches += arena_matches(*_SLOW_AGENTS, "--games", slow_games, *flags)
    scores = {match["agent"]: match["score"] for match in matches}
    return {"heuristic": 1 / game.num_players} | scores


def _print_ladder(name: str, games: int, slow_games: int, workers: int) -> None:
    """Print a table with a column for each variant of a game. The first orders the agents."""
    variants = [envs.make_game(name, **options) for options in _STANDARD_OPTIONS[name]]
    columns = [_scores(game, games, slow_games, workers) for game in variants]
    variant_names = [title(game).partition(", ")[2] for game in variants]
    print(f"\n### {name}\n")
    print_header("agent", *variant_names, "decisions a second")
    for spec in sorted(columns[0], key=lambda spec: columns[0][spec], reverse=True):
        scores = [f"{column[spec]:.4f}" for column in columns]
        print_row(f"`{spec}`", *scores, two_digits(_pace(spec, variants[0])))


def main() -> int:
    """Print the tables that the flags ask for, or else all, and return the exit status."""
    all_games = list(_STANDARD_OPTIONS)
    all_trainers = list(budgets.TARGETS)
    parser = argparse.ArgumentParser("python -m benchmarks.ladder", description=__doc__)
    parser.add_argument(
        "--game", nargs="+", choices=all_games, default=[], help="only these games' tables"
    )
    parser.add_argument(
        "--trainer", nargs="+", choices=all_trainers, default=[], help="only their budgets"
    )
    parser.add_argument("--games", type=int, default=20_000, help="for each quick agent")
    parser.add_argument(
        "--slow-games",
        type=int,
        default=300,
        help="for each slow search; four times that with a solver",
    )
    parser.add_argument("--workers", type=int, default=1)
    flags = parser.parse_args()
    if not flags.game and not flags.trainer:
        flags.game = all_games
        flags.trainer = all_trainers

    for name in flags.game:
        _print_ladder(name, flags.games, flags.slow_games, flags.workers)
    if flags.trainer and not budgets.print_budgets(flags.trainer):
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
