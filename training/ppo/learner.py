"""PPO from all the learner's seats at once."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from agents.weights import Weights
from envs import Game, streams
from envs.kernels import Array
from envs.seating import Seating
from envs.slots import Ending
from training.ppo.config import PAST, SELF, PPOConfig
from training.ppo.past import PastSelves
from training.ppo.potential import Potential
from training.ppo.update import LOSSES, Update, log_odds_and_values
from training.returns import advantages
from training.runs.learner import Learner


class Rollout(NamedTuple):
    """T x N decisions, flattened."""

    observations: Array
    actions: Array
    values: Array
    log_odds: Array
    advantages: Array
    returns: Array
    masks: Array


class PPO(Learner):
    losses = tuple(LOSSES)
    skips_forced = True
    config: PPOConfig

    def __init__(self, config: PPOConfig, game: Game, start: Weights | None) -> None:
        super().__init__(config, game, start)
        self._potential = Potential(config.potential, game) if config.potential else None
        self._past = PastSelves(self.weights()) if PAST in config.opponent else None
        self._took_snapshot = False
        pool: list[Any] = [None if opponent == SELF else opponent for opponent in config.opponent if opponent != PAST]
        self.seating = Seating(self.slots, config.seed, pool=pool + (self._past.agents if self._past else []))
        self._weigh_pool()
        self._update = Update(config, game, self.network, self.optimizer, self.device)

    def _weigh_pool(self) -> None:
        if self._past:
            odds = self._past.odds() * self.config.opponent.count(PAST)
            self.seating.weights[-len(odds) :] = odds

    def _think(self, observations: Array, masks: Array) -> tuple[Array, Array]:
        """Return log-probabilities (N, A) and values (N,)."""
        with torch.inference_mode():
            outputs = self.network(torch.from_numpy(observations).to(self.device))
            log_odds, values = log_odds_and_values(outputs, torch.from_numpy(masks).to(self.device))
        return log_odds.cpu().numpy(), values.cpu().numpy()

    def _outlook(self, positions: Array) -> Array:
        """Return the value (N, players) of the seat to move. The network knows no other seat's, so they are NaN."""
        arrays, rows = self.game.arrays, np.arange(len(positions))
        outlook = np.full((len(positions), self.game.num_players), np.nan, np.float32)
        outlook[rows, positions["player"]] = self._think(arrays.observe(positions), arrays.masks(positions))[1]
        return outlook + self._potential(positions) if self._potential else outlook

    def collect(self, rng: np.random.Generator, length: int) -> Rollout:
        slots, game = self.slots, self.game
        shape, rows = (length, slots.size), np.arange(slots.size)
        observations = np.empty((*shape, *game.observation_shape), np.float32)
        masks = np.empty((*shape, game.num_actions), np.bool_)
        players, actions, endings = np.empty(shape, np.int64), np.empty(shape, np.int64), np.empty(shape, np.int8)
        values, log_odds, potentials = (np.zeros(shape, np.float32) for _ in range(3))
        rewards, finals = (np.zeros((*shape, game.num_players), np.float32) for _ in range(2))
        for t in range(length):
            slots.look(observations[t], masks[t], players[t])
            all_log_odds, values[t] = self._think(observations[t], masks[t])
            self.require_finite(all_log_odds)
            actions[t] = streams.choose(np.exp(all_log_odds) * masks[t], rng.random(slots.size))
            if not masks[t, rows, actions[t]].all():  # Every legal logit sank below the mask's.
                self.require_finite(np.array(np.nan))
            log_odds[t] = all_log_odds[rows, actions[t]]
            if self._potential:
                potentials[t] = self._potential(slots.positions)[rows, players[t]]
            endings[t], rewards[t] = self.seating.step(actions[t], slots.everywhere)
            if (cut := endings[t] == Ending.TRUNCATED.value).any():
                finals[t, cut] = self._outlook(slots.positions.compress(cut))
            self.restart(endings[t])

        # Paying a seat gamma * f(next) - f(now) for each of its transitions is the same as adding f to its values.
        gains = advantages(
            players,
            rewards,
            values + potentials,
            terminated=endings == Ending.TERMINATED.value,
            truncated=endings == Ending.TRUNCATED.value,
            last_values=self._outlook(slots.positions),
            final_values=finals,
            gamma=self.config.gamma,
            lam=cast(float, self.config.gae_lambda),
        )
        columns = observations, actions, values, log_odds, gains, gains + values, masks
        return Rollout(*(column.reshape(length * slots.size, *column.shape[2:]) for column in columns))

    def update(self, rng: np.random.Generator, rollout: Rollout) -> dict[str, float]:
        losses = self._update(lambda: self.minibatches(rng, *rollout), rollout.values, rollout.returns, self.remaining)
        self.steps += len(rollout.actions)
        self._took_snapshot = False
        if self._past and self._past.is_due(1 - self.remaining):
            self._past.take(self.weights())
            self._weigh_pool()
            self._took_snapshot = True
        return losses

    @property
    def wants_checkpoint(self) -> bool:
        return self._took_snapshot

    def state(self) -> dict[str, Array]:
        return super().state() | (self._past.state() if self._past else {})

    def restore(self, arrays: Mapping[str, Array]) -> None:
        super().restore(arrays)
        if self._past:
            self._past.restore(arrays)
            self._weigh_pool()
