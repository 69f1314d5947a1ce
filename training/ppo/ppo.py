"""Masked PPO (Schulman et al., 2017) from all the learner's seats at once: collect, advantages, update.

The run's loop calls `collect` and then `update`, over and over. The loss is in `sb3_update.py`.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch

import agents
from agents.networks.weights import Weights
from envs import Game
from envs.batch.seating import Seating
from envs.batch.slots import Ending
from envs.engine import streams
from envs.support import Array
from training import returns
from training.ppo.config import PAST, SELF, PPOConfig
from training.ppo.past import PastSelves
from training.ppo.potential import Potential
from training.ppo.sb3_update import LOSSES, Update, log_probs_and_values
from training.runs.learner import Learner


class Rollout(NamedTuple):
    """T x N decisions, flattened."""

    observations: Array
    actions: Array
    values: Array
    log_probs: Array
    advantages: Array
    returns: Array
    masks: Array


class PPO(Learner):
    losses = LOSSES
    skips_forced = True
    config: PPOConfig

    def __init__(self, config: PPOConfig, game: Game, start: Weights | None) -> None:
        # The network, from an observation to a logit for each action and then a value, is `self.network`.
        super().__init__(config, game, start)
        self._update = Update(config, game, self.network, self.optimizer, self.device)
        self._potential = Potential(config.potential, game) if config.potential else None

        # The opponents: every other seat of every game is drawn from `pool`, in which None is the learner itself.
        self._past = PastSelves(self.weights()) if PAST in config.opponent else None
        pool: list[Any] = [None if opponent == SELF else opponent for opponent in config.opponent if opponent != PAST]
        pool += self._past.agents if self._past else []
        self.seating = Seating(self.slots, config.seed, agents.make, pool=pool)
        self._weigh_pool()

    def collect(self, rng: np.random.Generator, length: int) -> Rollout:
        slots, game = self.slots, self.game
        shape, rows = (length, slots.size), np.arange(slots.size)
        observations = np.empty((*shape, *game.observation_shape), np.float32)
        masks = np.empty((*shape, game.num_actions), np.bool_)
        players, actions, endings = np.empty(shape, np.int64), np.empty(shape, np.int64), np.empty(shape, np.int8)
        values, log_probs, potentials = (np.zeros(shape, np.float32) for _ in range(3))
        rewards, final_values = (np.zeros((*shape, game.num_players), np.float32) for _ in range(2))

        # 1. Play. The opponents move inside `seating.step`, so every position seen here is the learner's to play.
        for t in range(length):
            slots.look(observations[t], masks[t], players[t])
            policy, values[t] = self._forward(observations[t], masks[t])
            self.require_finite(policy)
            actions[t] = streams.choose(np.exp(policy) * masks[t], rng.random(slots.size))
            if not masks[t, rows, actions[t]].all():  # Every legal logit sank below the mask's.
                self.require_finite(np.array(np.nan))
            log_probs[t] = policy[rows, actions[t]]
            if self._potential:
                potentials[t] = self._potential(slots.positions)[rows, players[t]]
            endings[t], rewards[t] = self.seating.step(actions[t], slots.everywhere)
            if (cut := endings[t] == Ending.TRUNCATED.value).any():
                final_values[t, cut] = self._bootstrap_values(slots.positions.compress(cut))
            self.restart(endings[t])

        # 2. Advantages, by GAE for each seat. Shaping its rewards by a potential equals adding that to its values.
        advantages = returns.advantages(
            players,
            rewards,
            values + potentials,
            terminated=endings == Ending.TERMINATED.value,
            truncated=endings == Ending.TRUNCATED.value,
            last_values=self._bootstrap_values(slots.positions),
            final_values=final_values,
            gamma=self.config.gamma,
            lam=cast(float, self.config.gae_lambda),
        )
        columns = observations, actions, values, log_probs, advantages, advantages + values, masks
        return Rollout(*(column.reshape(length * slots.size, *column.shape[2:]) for column in columns))

    def update(self, rng: np.random.Generator, rollout: Rollout) -> dict[str, float]:
        # 3. Update: some epochs of minibatches on the clipped surrogate loss.
        minibatches = functools.partial(self.minibatches, rng, *rollout)
        losses = self._update.run(minibatches, rollout.values, rollout.returns, self.remaining)
        self.steps += len(rollout.actions)
        if self._past and self._past.is_due(1 - self.remaining):
            self._past.take(self.weights())
            self._weigh_pool()
            self.wants_checkpoint = True
        return losses

    def _forward(self, observations: Array, masks: Array) -> tuple[Array, Array]:
        """Return log-probabilities (N, A) and values (N,)."""
        with torch.inference_mode():
            outputs = self.network(torch.from_numpy(observations).to(self.device))
            log_probs, values = log_probs_and_values(outputs, torch.from_numpy(masks).to(self.device))
        return log_probs.cpu().numpy(), values.cpu().numpy()

    def _bootstrap_values(self, positions: Array) -> Array:
        """Return the value (N, players) of the seat to move. The network knows no other seat's, so they are NaN."""
        arrays, rows = self.game.arrays, np.arange(len(positions))
        values = np.full((len(positions), self.game.num_players), np.nan, np.float32)
        values[rows, positions["player"]] = self._forward(arrays.observe(positions), arrays.masks(positions))[1]
        return values + self._potential(positions) if self._potential else values

    def _weigh_pool(self) -> None:
        if self._past:
            shares = self._past.probabilities() * self.config.opponent.count(PAST)
            self.seating.weights[-len(shares) :] = shares

    def state(self) -> dict[str, Array]:
        return super().state() | (self._past.state() if self._past else {})

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        if self._past:
            self._past.restore(arrays)
            self._weigh_pool()
