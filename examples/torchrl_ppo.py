"""TorchRL: PPO by self-play through PettingZoo, with one policy for both seats.

python examples/torchrl_ppo.py [STEPS]
"""

import argparse
import math

import numpy as np
import torch
from tensordict.nn import TensorDictModule
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import agents
import envs
import training
from envs import fliegenschmaus_v0

STEPS = 15_000
ROLLOUT = 1000
MINIBATCH = 250
EPOCHS = 4

# These are keys in TorchRL's TensorDicts. Each entry has a row for each seat.
OBSERVATION = ("seats", "observation", "observation")
ACTION_MASK = ("seats", "action_mask")
LOGITS = ("seats", "logits")
IS_ON_TURN = ("seats", "mask")


def make_env(seed: int) -> PettingZooWrapper:
    """Return the game for TorchRL. Unlike `env`, `raw_env` raises on an illegal action.

    With both seats in one group, every step has an observation and a reward for each, whether or
    not it is on turn. So each seat has an unbroken trajectory, and the loser gets its reward too.
    """
    return PettingZooWrapper(
        fliegenschmaus_v0.raw_env(players=2, skip_forced=True),
        group_map={"seats": ["player_0", "player_1"]},
        use_mask=True,  # This adds the entry IS_ON_TURN.
        done_on_any=True,
        seed=seed,
    )


def train(game: envs.Game, steps: int, seed: int) -> MLP:
    """Train by self-play, and return the actor's network."""
    env = make_env(seed)
    inputs = game.observation_shape[0]
    network = MLP(inputs, game.num_actions, num_cells=[64, 64])
    actor = ProbabilisticActor(
        TensorDictModule(network, in_keys=[OBSERVATION], out_keys=[LOGITS]),
        in_keys={"logits": LOGITS, "mask": ACTION_MASK},
        out_keys=[env.action_key],
        distribution_class=MaskedCategorical,
        default_interaction_type="random",
        return_log_prob=True,
    )
    value_network = MLP(inputs, 1, num_cells=[64, 64])
    critic = TensorDictModule(value_network, in_keys=[OBSERVATION], out_keys=["state_value"])

    keys = {
        "reward": env.reward_key,
        "done": ("seats", "done"),
        "terminated": ("seats", "terminated"),
    }
    add_advantages = GAE(gamma=1.0, lmbda=0.9, value_network=critic, average_gae=True)
    add_advantages.set_keys(**keys)
    ppo_loss = ClipPPOLoss(actor, critic, entropy_coeff=0.01)
    ppo_loss.set_keys(action=env.action_key, **keys)
    optimizer = torch.optim.Adam(ppo_loss.parameters(), lr=2e-3)

    for _ in range(math.ceil(steps / ROLLOUT)):
        with torch.no_grad():
            rollout = add_advantages(env.rollout(ROLLOUT, actor, break_when_any_done=False))
        # The env ignores the action of the seat that waits, so that seat teaches only the critic.
        rollout["advantage"] *= rollout[IS_ON_TURN].unsqueeze(-1)
        for _ in range(EPOCHS):
            for rows in torch.randperm(ROLLOUT).split(MINIBATCH):
                terms = ppo_loss(rollout[rows])
                loss = terms["loss_objective"] + terms["loss_critic"] + terms["loss_entropy"]
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
    return network


def main(steps: int, seed: int) -> None:
    """Train for so many steps, and print the score against the random agent."""
    torch.set_num_threads(1)  # The networks are too small to gain from more.
    torch.manual_seed(seed)
    game = envs.make_game("fliegenschmaus", players=2)
    network = train(game, steps, seed)

    @torch.no_grad()
    def best_actions(observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        logits = network(torch.from_numpy(observations))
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
