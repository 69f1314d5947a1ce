"""Tianshou: DQN against `random` through PettingZoo.

    python examples/tianshou_dqn.py [STEPS]

It is DQN because Tianshou's PPO ignores action masks.
"""

import argparse
import functools
from typing import Any

import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import agents
import envs
import training
from envs import fliegenschmaus_v0

STEPS = 30_000
GAMES = 32


class AgainstRandom(PettingZooEnv):
    """Shows Tianshou one seat, and plays the other at random.

    Tianshou's own multi-agent algorithms take a seat's next value from the next observation. That
    is often the opponent's, whose prospects the seat would then learn as its own.

    Args:
        seat: The learner's seat.
        seed: For the cards and for the opponent.
    """

    def __init__(self, seat: int, seed: int) -> None:
        self.seat = seat
        self.rng = np.random.default_rng(seed)
        # Unlike `env`, `raw_env` raises on an illegal action.
        env = fliegenschmaus_v0.raw_env(players=2)
        env.reset(seed=seed)  # This comes first, since Tianshou's constructor begins a game.
        super().__init__(env)

    def is_opponents_turn(self, observation: dict[str, Any]) -> bool:
        """Tell whether an observation is the opponent's."""
        return observation["agent_id"] != self.agents[self.seat]

    def random_action(self, observation: dict[str, Any]) -> int:
        """Return one of the legal actions."""
        return self.rng.choice(np.flatnonzero(observation["mask"]))

    def reset(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Begin a game, and play up to the learner's first decision."""
        observation, info = super().reset(*args, **kwargs)
        while self.is_opponents_turn(observation):
            observation, *_ = super().step(self.random_action(observation))
        return observation, info

    def step(self, action: int) -> tuple[Any, ...]:
        """Play the learner's action, and then the opponent's, and return the learner's reward."""
        observation, rewards, terminated, truncated, info = super().step(action)
        while self.is_opponents_turn(observation) and not (terminated or truncated):
            reply = self.random_action(observation)
            observation, rewards, terminated, truncated, info = super().step(reply)
        # A game that was cut off has no legal action left, so Tianshou values it at 0, as a draw.
        return observation, rewards[self.seat], terminated, truncated, info


def train(game: envs.Game, steps: int, seed: int) -> Net:
    """Train in games of which the learner begins one half, and return the Q-network."""
    env_makers = [
        functools.partial(AgainstRandom, seat=number % 2, seed=GAMES * seed + number)
        for number in range(GAMES)
    ]
    env = DummyVectorEnv(env_makers)
    network = Net(
        state_shape=game.observation_shape, action_shape=game.num_actions, hidden_sizes=[64, 64]
    )
    policy = DiscreteQLearningPolicy(
        model=network, action_space=env.action_space[0], eps_training=0.2
    )
    dqn = DQN(
        policy=policy,
        optim=AdamOptimizerFactory(lr=1e-3),
        gamma=0.97,
        n_step_return_horizon=8,
        target_update_freq=50,
    )
    replay_buffer = VectorReplayBuffer(50_000, GAMES)
    schedule = OffPolicyTrainerParams(
        training_collector=Collector(dqn, env, replay_buffer, exploration_noise=True),
        max_epochs=1,
        epoch_num_steps=steps,
        collection_step_num_env_steps=4 * GAMES,
        update_step_num_gradient_steps_per_sample=1 / GAMES,
        batch_size=256,
        show_progress=False,
        verbose=False,
    )
    dqn.run_training(schedule)
    return network


def main(steps: int, seed: int) -> None:
    """Train for so many steps, and print the score against the random agent."""
    torch.set_num_threads(1)  # The network is too small to gain from more.
    torch.manual_seed(seed)
    np.random.seed(seed)  # Tianshou explores with numpy's global generator.
    game = envs.make_game("fliegenschmaus", players=2)
    network = train(game, steps, seed)

    @torch.no_grad()
    def best_actions(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        q_values, _ = network(observations)
        return np.where(masks, q_values.numpy(), -np.inf).argmax(axis=1)

    agent = agents.from_policy(best_actions, game)
    result = training.play_games(game, [agent, "random"], 2000, seed=seed)
    interval = f"{result.low[0]:.3f} to {result.high[0]:.3f}"
    print(f"scores {result.score[0]:.3f} ({interval}) against random")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="?", default=STEPS, help="the learner's decisions")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
