"""Policy-space response oracles (PSRO; Lanctot et al., 2017) in Fliegenschmaus.

    python examples/psro.py --players 3

It grows a population of agents, and keeps a mixture of them. Each round trains a response to the
mixture, adds that to the population, measures the payoffs of all lineups, and solves that small
game for the next mixture. It writes runs/psro/mixture.json, which any command takes as an agent.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import agents
import envs
import training


def symmetric_payoffs(scores: np.ndarray) -> np.ndarray:
    """Return an agent's score against each lineup of rivals, averaged over its seat.

    Args:
        scores: As from `training.crossplay`, with an axis for the agent in each seat, and a last
            axis for the seat whose score it is.

    Returns:
        An array whose first axis is the agent, and whose other axes are its rivals in turn order.
    """
    players = scores.shape[-1]
    by_seat = []
    for seat in range(players):
        turn_order = np.roll(range(players), -seat)
        by_seat.append(scores[..., seat].transpose(turn_order))
    return np.mean(by_seat, axis=0)


def fictitious_play(payoffs: np.ndarray, iterations: int = 2000) -> np.ndarray:
    """Return a weight for each agent: how often it was the best response to the weights so far.

    With more than two players, this need not converge to an equilibrium.
    """
    rivals = payoffs.ndim - 1
    counts = np.ones(len(payoffs))
    for _ in range(iterations):
        weights = counts / counts.sum()
        values = payoffs
        for _ in range(rivals):  # Each product averages over one rival.
            values = values @ weights
        counts[values.argmax()] += 1
    return counts / counts.sum()


def save_mixture(path: Path, specs: list[str], weights: np.ndarray) -> None:
    """Write a mixture's file, and print it. A run's folder is named relative to that file."""
    members = [
        {"spec": spec, "weight": weight}
        for spec, weight in zip(specs, weights.tolist(), strict=True)
    ]
    path.write_text(json.dumps({"members": members}, indent=2))
    shares = [f"{member['weight']:.2f} {member['spec']}" for member in members]
    print("  the next mixture:", ", ".join(shares))


def main(players: int, rounds: int, steps: str, games: int, out: Path) -> None:
    """Grow the population from the random agent, by one response in each round."""
    game = envs.make_game("fliegenschmaus", players=players)
    population = ["random"]
    specs = ["random"]
    weights = np.ones(1)
    response = None
    for number in range(1, rounds + 1):
        mixture = agents.mixture(population, game, weights)
        name = f"response-{number}"
        response = training.train(
            game,
            "ppo",
            opponent=mixture,
            init=response,  # Each response starts from the weights of the one before.
            steps=steps,
            seed=number,
            evaluations=0,
            final_games=games,
            out=out / name,
        )
        rivals = [mixture] * (players - 1)
        result = training.play_games(game, [response, *rivals], games)
        print(f"{name} scores {result.score[0]:.3f} ({result.low[0]:.3f} to {result.high[0]:.3f})")

        population.append(response)
        specs.append(name)
        scores = training.crossplay(game, population, games).scores
        weights = fictitious_play(symmetric_payoffs(scores))
        save_mixture(out / "mixture.json", specs, weights)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3, help="responses to train")
    parser.add_argument("--steps", default="1M", help="for each response")
    parser.add_argument("--games", type=int, default=500, help="for each score that is measured")
    parser.add_argument("--out", type=Path, default=Path("runs/psro"))
    main(**vars(parser.parse_args()))
