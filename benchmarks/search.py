"""Print each search's strength against its budget, as Markdown.

All searches but mcts are guided by the shipped networks.
"""

import argparse
import itertools
import math

import numpy as np
from threadpoolctl import threadpool_limits

import agents
import envs
from agents.exact.solution import equilibrium
from agents.networks.learned import value_search
from agents.networks.shipped import shipped_weights
from benchmarks.common import (
    arena_matches,
    games_under_way,
    print_header,
    print_row,
    two_digits,
    with_a_choice,
)
from benchmarks.speed.timing import rate
from envs.support import Array

FLIES = envs.make_game("fliegenschmaus")
FLEAS = envs.make_game("floh_am_po")


def guided(game: envs.Game, seed: int, method: str, priors: str, simulations: int) -> agents.Agent:
    """Return `tree_search` over the shipped value network. The table's specs name this function.

    Args:
        game: The game to play.
        seed: For the search's draws.
        method: "gumbel" or "puct".
        priors: "flat", or "ppo" for those of the shipped policy.
        simulations: For each decision.
    """
    values = value_search(shipped_weights("value", game), game, depth=0).values
    policy = shipped_weights("ppo", game, 0)

    def evaluate(positions: Array) -> tuple[Array, Array]:
        if priors == "flat":
            logits = np.zeros((len(positions), game.num_actions))
        else:
            logits = policy.forward(game.observe(positions))[:, :-1]
        return logits, values(positions)

    return agents.from_evaluator(evaluate, game, simulations, method, seed)


def _specs(budgets: list[int]) -> dict[str, str]:
    """Return the spec for each row of the table, by the row's label."""
    specs = {}
    for priors, method, budget in itertools.product(("flat", "ppo"), ("gumbel", "puct"), budgets):
        settings = f"method={method},priors={priors},simulations={budget}"
        specs[f"{method}, {priors} priors, {budget}"] = f"benchmarks.search:guided:{settings}"
    built_in = ["ppo:version=0", "value", "expectimax:depth=1"]
    built_in += [f"mcts:simulations={8 * budget}" for budget in budgets]
    return specs | {f"`{spec}`": spec for spec in built_in}


def _choices(game: envs.Game, size: int) -> Array:
    """Return positions with more than one action, from independent games between heuristics."""
    return with_a_choice(game, games_under_way(game, "heuristic", 4 * size).positions, size)


def _score(spec: str, games: int) -> str:
    """Return an agent's score against the heuristic in Fliegenschmaus, with its margin."""
    flags = ["--against", "heuristic", "--reduce-luck", "--games", games]
    (match,) = arena_matches(f"agent={spec}", *flags)
    margin = (match["high"] - match["low"]) / 2
    return f"{match['score']:.3f} ± {margin:.3f}"


def _exact_loss(spec: str, positions: Array) -> str:
    """Return what each of an agent's choices costs it in Floh am Po, in thousandths of a score."""
    exact = equilibrium(FLEAS).search.choices(positions)
    actions = agents.make(spec, FLEAS).act(positions)
    is_played = exact.expansion.move == actions[exact.expansion.parent]
    losses = 1000 * (exact.mover_values[exact.first_best()] - exact.mover_values[is_played])
    margin = 1.96 * losses.std() / math.sqrt(len(losses))
    return f"{losses.mean():.2f} ± {margin:.2f}"


def _pace(spec: str, positions: Array) -> str:
    """Return an agent's choices a second in Fliegenschmaus."""
    agent = agents.make(spec, FLIES)
    agent.act(positions[:8])  # This compiles.
    return two_digits(rate(lambda: len(agent.act(positions)), 0.2))


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser("python -m benchmarks.search", description=__doc__)
    parser.add_argument(
        "--simulations", type=int, nargs="+", default=[4, 16, 64], help="mcts gets 8 times as many"
    )
    parser.add_argument("--games", type=int, default=400, help="of Fliegenschmaus, for each agent")
    parser.add_argument("--choices", type=int, default=2000, help="in Floh am Po, for each agent")
    flags = parser.parse_args()

    flies_positions = _choices(FLIES, 512)
    fleas_positions = _choices(FLEAS, flags.choices)
    print_header(
        "Search, simulations", "Fliegenschmaus: score", "choices a second", "Floh am Po: loss"
    )
    for label, spec in _specs(flags.simulations).items():
        score = _score(spec, flags.games)
        with threadpool_limits(1):
            pace = _pace(spec, flies_positions)
            loss = _exact_loss(spec, fleas_positions)
        print_row(label, score, pace, loss)


if __name__ == "__main__":
    main()
