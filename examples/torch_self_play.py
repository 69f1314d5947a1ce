"""Plain torch: PPO by self-play on a `Batch`, with its own network and its own observation.

python examples/torch_self_play.py [STEPS]
"""

import argparse
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import envs
import training

STEPS = 1_000_000
GAMES = 512
ROLLOUT = 32
MINIBATCH = 1024
LEARNING_RATE = 3e-3
CLIP = 0.2
VALUE_WEIGHT = 0.5
ENTROPY_WEIGHT = 0.02
GAE_LAMBDA = 0.7

FLIES = 4
PHASES = 6
ILLEGAL_LOGIT = -1e4


def card_features(game: envs.Game) -> np.ndarray:
    """Return three features for each seat and each card, as an array (2, cards + 1, 3).

    They say whether the card carries that seat's flies, whether it carries the rival's, and whether
    it is a swatter. A position has -1 for no card, so the last row is all zeros.
    """
    names = [game.outcome_name(card) for card in range(game.num_outcomes)]
    features = np.zeros((2, len(names) + 1, 3), bool)
    for seat, (colour, rival_colour) in enumerate([("red", "yellow"), ("yellow", "red")]):
        for card, name in enumerate(names):
            features[seat, card] = (colour in name, rival_colour in name, name == "swatter")
    return features


class Player(nn.Module):
    """One network for both seats. Its method `act` makes it an agent."""

    def __init__(self, game: envs.Game) -> None:
        super().__init__()
        self.game = game
        self.cards = card_features(game)
        inputs = self.encode(game.pack([game.start()])).shape[1]
        self.layers = nn.Sequential(
            nn.Linear(inputs, 128),
            nn.ReLU(),
            nn.Linear(128, 128),
            nn.ReLU(),
            nn.Linear(128, game.num_actions + 1),
        )

    def encode(self, positions: np.ndarray) -> torch.Tensor:
        """Return the observations (N, inputs) of packed positions (N,). Write your own here.

        It takes the view of the player to move, so that both seats can share the weights.
        """
        rows = np.arange(len(positions))
        mover = positions["player"]
        rival = 1 - mover
        parts = [
            positions["flies"][rows, mover] / FLIES,
            positions["flies"][rows, rival] / FLIES,
            self.cards[mover[:, None], positions["pads"]].reshape(len(rows), -1),
            self.cards[mover, positions["card"]],
            np.eye(PHASES)[positions["phase"]],
        ]
        return torch.from_numpy(np.concatenate(parts, axis=1, dtype=np.float32))

    def forward(
        self, observations: torch.Tensor, masks: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the log-probabilities (N, A), and the reward (N,) that the mover expects."""
        outputs = self.layers(observations)
        logits = outputs[:, :-1].masked_fill(~masks, ILLEGAL_LOGIT)
        return logits.log_softmax(dim=1), outputs[:, -1]

    @torch.no_grad()
    def act(self, positions: np.ndarray) -> np.ndarray:
        """Return the most likely action (N,) in each of some packed positions."""
        masks = torch.from_numpy(self.game.action_masks(positions))
        log_policy, _ = self(self.encode(positions), masks)
        return log_policy.argmax(dim=1).numpy()


class Rollout(NamedTuple):
    """The decisions of both seats, with a row for each."""

    observations: torch.Tensor
    masks: torch.Tensor
    actions: torch.Tensor
    log_probs: torch.Tensor
    advantages: torch.Tensor
    returns: torch.Tensor


@torch.no_grad()
def collect(player: Player, batch: envs.Batch) -> Rollout:
    """Play ROLLOUT steps of every game. A game that ends starts again by itself."""
    history = defaultdict(list)
    for _ in range(ROLLOUT):
        positions = batch.positions
        observations = player.encode(positions)
        masks = torch.from_numpy(player.game.action_masks(positions))
        log_policy, values = player(observations, masks)
        actions = log_policy.exp().multinomial(1)
        step = batch.step(actions[:, 0].numpy())

        history["players"].append(torch.tensor(positions["player"]))
        history["observations"].append(observations)
        history["masks"].append(masks)
        history["actions"].append(actions)
        history["log_probs"].append(log_policy.gather(1, actions)[:, 0])
        history["values"].append(values)
        history["rewards"].append(torch.from_numpy(step.rewards))
        history["terminated"].append(torch.from_numpy(step.terminated))
        history["truncated"].append(torch.from_numpy(step.truncated))

    # A player often acts twice in a row, and the loser is paid on the winner's move, so flipping
    # signs from step to step would be wrong. `advantages` follows each seat to its own next
    # decision. Where the rollout ends before that, it gives zero.
    advantages = training.advantages(
        players=torch.stack(history["players"]),
        rewards=torch.stack(history["rewards"]),
        values=torch.stack(history["values"]),
        terminated=torch.stack(history["terminated"]),
        truncated=torch.stack(history["truncated"]),
        lam=GAE_LAMBDA,
    ).flatten()
    return Rollout(
        observations=torch.cat(history["observations"]),
        masks=torch.cat(history["masks"]),
        actions=torch.cat(history["actions"]),
        log_probs=torch.cat(history["log_probs"]),
        advantages=advantages / (advantages.std() + 1e-8),
        returns=torch.cat(history["values"]) + advantages,
    )


def update(player: Player, optimizer: torch.optim.Optimizer, rollout: Rollout) -> None:
    """Take a gradient step on PPO's loss for each minibatch of the rollout."""
    for rows in torch.randperm(GAMES * ROLLOUT).split(MINIBATCH):
        log_policy, values = player(rollout.observations[rows], rollout.masks[rows])
        log_probs = log_policy.gather(1, rollout.actions[rows])[:, 0]
        ratios = (log_probs - rollout.log_probs[rows]).exp()
        advantages = rollout.advantages[rows]
        clipped_ratios = ratios.clamp(1 - CLIP, 1 + CLIP)
        objective = torch.minimum(ratios * advantages, clipped_ratios * advantages)
        entropy = -(log_policy.exp() * log_policy).sum(dim=1)
        value_loss = (values - rollout.returns[rows]) ** 2
        loss = (VALUE_WEIGHT * value_loss - objective - ENTROPY_WEIGHT * entropy).mean()

        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def main(steps: int, seed: int) -> None:
    """Train for so many steps, and print the score against the random agent."""
    torch.set_num_threads(1)  # The network is too small to gain from more.
    torch.manual_seed(seed)
    game = envs.make_game("fliegenschmaus", players=2)
    player = Player(game)
    optimizer = torch.optim.Adam(player.parameters(), lr=LEARNING_RATE)

    # With `skip_forced`, the batch itself plays wherever only one action is legal.
    batch = envs.Batch(game, GAMES, seed=seed, skip_forced=True)
    batch.reset()
    for _ in range(math.ceil(steps / (GAMES * ROLLOUT))):
        rollout = collect(player, batch)
        update(player, optimizer, rollout)

    result = training.play_games(game, [player, "random"], 2000, seed=seed)
    interval = f"{result.low[0]:.3f} to {result.high[0]:.3f}"
    print(f"scores {result.score[0]:.3f} ({interval}) against random")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", type=int, nargs="?", default=STEPS, help="decisions of both seats")
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
