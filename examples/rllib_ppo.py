"""RLlib: PPO by self-play through PettingZoo, with one policy for both seats.

    scripts/loopback.sh python examples/rllib_ppo.py [STEPS]

RLlib starts Ray, which listens on the machine's real address. The wrapper keeps it on loopback.
"""

import argparse
import math
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import Columns
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env import PettingZooEnv
from ray.tune import register_env
from torch import nn

import agents
import envs
import training
from envs import fliegenschmaus_v0

STEPS = 15_000
ROLLOUT = 1000
ILLEGAL_LOGIT = -1e4


def perceptron(inputs: int, outputs: int) -> nn.Module:
    """Return a network with two hidden layers."""
    return nn.Sequential(
        nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    )


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    """An actor that plays only legal actions, and a critic.

    RLlib's own example of masking does not fit: it wants the key "observations", and PettingZoo's
    is "observation".
    """

    def setup(self) -> None:
        """Make the networks. RLlib calls this."""
        inputs = self.observation_space["observation"].shape[0]
        self.actor = perceptron(inputs, self.action_space.n)
        self.critic = perceptron(inputs, 1)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, torch.Tensor]:
        """Return the logits (N, A), in playing and in training."""
        logits = self.actor(batch[Columns.OBS]["observation"])
        is_illegal = batch[Columns.OBS]["action_mask"] == 0
        return {Columns.ACTION_DIST_INPUTS: logits.masked_fill(is_illegal, ILLEGAL_LOGIT)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        """Return the reward (N,) that the observing player expects."""
        return self.critic(batch[Columns.OBS]["observation"])[:, 0]


def make_env(env_config: dict[str, Any]) -> PettingZooEnv:
    """Return the game for RLlib. Unlike `env`, `raw_env` raises on an illegal action.

    RLlib keeps a trajectory for each seat. So a seat may act twice in a row, and the loser gets its
    reward too.
    """
    return PettingZooEnv(fliegenschmaus_v0.raw_env(players=2, skip_forced=True))


def train(steps: int, seed: int) -> nn.Module:
    """Train by self-play, and return the actor."""
    ray.init(num_cpus=1, include_dashboard=False)
    register_env("fliegenschmaus", make_env)
    algorithm = (
        PPOConfig()
        # RLlib's check of an env would play actions without looking at the mask.
        .environment("fliegenschmaus", disable_env_checking=True)
        .env_runners(num_env_runners=0, batch_mode="complete_episodes")
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *args, **kwargs: "shared")
        .rl_module(rl_module_spec=RLModuleSpec(MaskedModule))
        .training(train_batch_size_per_learner=ROLLOUT, minibatch_size=250, num_epochs=4, lr=2e-3)
        .training(gamma=1.0, lambda_=0.9, clip_param=0.2, entropy_coeff=0.01, use_kl_loss=False)
        .debugging(seed=seed)
        .build_algo()
    )
    for _ in range(math.ceil(steps / ROLLOUT)):
        algorithm.train()
    actor = algorithm.get_module("shared").actor
    algorithm.stop()
    ray.shutdown()
    return actor


def main(steps: int, seed: int) -> None:
    """Train for so many steps, and print the score against the random agent."""
    torch.set_num_threads(1)  # The networks are too small to gain from more.
    game = envs.make_game("fliegenschmaus", players=2)
    actor = train(steps, seed)

    @torch.no_grad()
    def best_actions(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        logits = actor(torch.from_numpy(observations))
        return np.where(masks, logits.numpy(), -np.inf).argmax(axis=1)

    agent = agents.from_policy(best_actions, game)
    result = training.play_games(game, [agent, "random"], 2000, seed=seed)
    interval = f"{result.low[0]:.3f} to {result.high[0]:.3f}"
    print(f"scores {result.score[0]:.3f} ({interval}) against random")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="?", default=STEPS, help="decisions of both seats")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
