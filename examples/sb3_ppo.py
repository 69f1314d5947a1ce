"""Stable-Baselines3: a stock MaskablePPO learns two-player Fliegenschmaus against `random`.

python examples/sb3_ppo.py [STEPS]
"""

import argparse

import torch
from sb3_contrib import MaskablePPO

import agents
import envs
import training
from envs.adapters.sb3 import make_vec_env

GAMES = 256
ROLLOUT = 32
STEPS = 48 * GAMES * ROLLOUT


def main(steps: int, seed: int) -> None:
    """Train for so many steps, and print the score against the random agent."""
    torch.set_num_threads(1)  # The network is too small to gain from more.
    game = envs.make_game("fliegenschmaus", players=2)

    # The learner's seat is drawn for every game, and the opponent moves inside the step. Try
    # opponents="heuristic", or pool=["random", "greedy"]. MaskablePPO finds the masks by itself.
    env = make_vec_env(game, GAMES, opponents="random", on_illegal="raise", seed=seed)

    model = MaskablePPO(
        "MlpPolicy",
        env,
        n_steps=ROLLOUT,
        batch_size=512,
        n_epochs=4,
        learning_rate=2e-3,
        gamma=1.0,  # The only reward comes at the end of a short game, so nothing is discounted.
        seed=seed,
    )
    model.learn(steps)

    agent = agents.from_sb3(model, game)
    result = training.play_games(game, [agent, "random"], 2000, seed=seed)
    interval = f"{result.low[0]:.3f} to {result.high[0]:.3f}"
    print(f"scores {result.score[0]:.3f} ({interval}) against random")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="?", default=STEPS, help="the learner's decisions")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
