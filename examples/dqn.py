"""Your own algorithm: masked double DQN (van Hasselt et al., 2016), as a `training.Learner`.

python examples/dqn.py [STEPS]
python -m training.sweep --trainer examples/dqn.py:DQN

It learns by self-play, with one network for all seats. A seat's transition runs from one of its
decisions to its own next one, so the other seats' moves are part of the environment.
"""

import copy
import sys

import numpy as np
import torch
from torch import nn

import agents
import envs
import training

NO_ACTION = -1


class DQN(training.Learner):
    class Settings(training.Learner.Settings):
        steps: int = 2_000_000
        games: int = 256
        rollout: int = training.setting(16, "steps of each game between updates", low=1)
        buffer: int = training.setting(50_000, "transitions that are kept for replay", low=1)
        minibatch: int = training.setting(512, "transitions in each gradient step", low=2)
        gradient_steps: int = training.setting(16, "in each update", low=1)
        learning_rate: float = training.setting(2e-3, "the rate at the start", low=0)
        exploration: float = training.setting(
            0.1, "epsilon: the share of random actions", low=0, high=1
        )
        gamma: float = training.setting(
            0.99, "the discount from one of a seat's decisions to its next", low=0, high=1
        )

    saved_for_play = ("network",)

    def __init__(self, game: envs.Game, settings: Settings) -> None:
        super().__init__(game, settings)
        (inputs,) = game.observation_shape
        self.network = self.make_network(inputs, game.num_actions)
        self.optimizer = self.make_optimizer(self.network, settings.learning_rate)
        self.games = self.make_games()

        # A ring buffer of transitions. After a game's end, `next_mask` allows no action.
        self.replay = {
            "seen": np.zeros((settings.buffer, inputs), np.float32),
            "action": np.zeros(settings.buffer, np.int64),
            "reward": np.zeros(settings.buffer, np.float32),
            "next_seen": np.zeros((settings.buffer, inputs), np.float32),
            "next_mask": np.zeros((settings.buffer, game.num_actions), np.bool_),
        }
        self.stored = 0
        # Each seat's last decision waits here until its transition is complete.
        self.last_seen = np.zeros((settings.games, game.num_players, inputs), np.float32)
        self.last_action = np.full((settings.games, game.num_players), NO_ACTION)

    def best_actions(self, observations: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """Return the legal action (N,) with the highest value."""
        with torch.no_grad():
            values = self.network(torch.from_numpy(observations).to(self.device)).cpu().numpy()
        return np.where(masks, values, -np.inf).argmax(axis=1)

    def agent(self, seed: int) -> agents.Agent:
        return agents.from_policy(self.best_actions, self.game, seed)

    def store(self, games: np.ndarray, seats: np.ndarray, **outcome: np.ndarray) -> None:
        """Complete the transitions that these seats have begun. What `outcome` lacks is zero."""
        has_begun = self.last_action[games, seats] != NO_ACTION
        rows = (self.stored + np.arange(has_begun.sum())) % self.settings.buffer
        transitions = {
            "seen": self.last_seen[games, seats],
            "action": self.last_action[games, seats],
            **outcome,
        }
        for name, column in self.replay.items():
            column[rows] = transitions[name][has_begun] if name in transitions else 0
        self.stored += len(rows)

    def collect(self, rng: np.random.Generator) -> None:
        """Play epsilon-greedily, and put the transitions into the replay buffer."""
        games = np.arange(self.settings.games)
        step = self.games.look()
        for _ in range(self.settings.rollout):
            self.store(games, step.player, next_seen=step.observation, next_mask=step.action_mask)
            random_actions = (rng.random(step.action_mask.shape) + step.action_mask).argmax(axis=1)
            best_actions = self.best_actions(step.observation, step.action_mask)
            explores = rng.random(len(games)) < self.settings.exploration
            actions = np.where(explores, random_actions, best_actions)
            self.last_seen[games, step.player] = step.observation
            self.last_action[games, step.player] = actions

            step = self.games.step(actions)
            self.steps += len(games)
            ended, seats = np.nonzero(step.terminated[:, None] & (self.last_action != NO_ACTION))
            self.store(ended, seats, reward=step.rewards[ended, seats])
            # A game that was cut off has no result, so its open transitions are dropped.
            self.last_action[step.terminated | step.truncated] = NO_ACTION

    def update(self, rng: np.random.Generator, rollout: None) -> dict[str, float]:
        """Take gradient steps on minibatches from the buffer, against a frozen target network."""
        settings = self.settings
        if self.stored < settings.minibatch:
            return {}
        self.optimizer.param_groups[0]["lr"] = settings.learning_rate * self.remaining
        target_network = copy.deepcopy(self.network).eval()
        losses = []
        for _ in range(settings.gradient_steps):
            rows = rng.integers(min(self.stored, settings.buffer), size=settings.minibatch)
            seen, action, reward, next_seen, next_mask = (
                torch.from_numpy(column[rows]).to(self.device) for column in self.replay.values()
            )
            # In double DQN, the network chooses the next action and the target network rates it.
            with torch.no_grad():
                next_values = self.network(next_seen).masked_fill(~next_mask, -torch.inf)
                next_action = next_values.argmax(dim=1, keepdim=True)
                next_value = target_network(next_seen).gather(1, next_action).flatten()
                target = reward + settings.gamma * (next_value * next_mask.any(dim=1))
            value = self.network(seen).gather(1, action[:, None]).flatten()
            loss = nn.functional.smooth_l1_loss(value, target)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            losses.append(loss.item())
        return {"td_loss": float(np.mean(losses))}


if __name__ == "__main__":
    steps = sys.argv[1] if len(sys.argv) > 1 else None
    run = training.train("fliegenschmaus", DQN, steps=steps)
    print(run.path, run.summary["scores"])
