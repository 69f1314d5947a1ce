"""TD(lambda) on afterstates, the positions that follow an action, with one softmax output for each seat."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from agents.networks.values import NetworkValues, value_inputs
from agents.networks.weights import Weights
from agents.scores import scores_of, turned
from agents.search.expectimax import Search
from envs import Game
from envs.batch.slots import Ending
from envs.engine import bytewise
from envs.support import Array
from training.runs.learner import Learner
from training.td.config import TDConfig


class Rollout(NamedTuple):
    inputs: Array
    targets: Array
    """Each seat's expected score, counted from the player to move."""
    decisions: int


class TD(Learner):
    losses = ("value_loss", "value_error")
    skips_forced = False  # A search also asks about the positions after forced actions.
    config: TDConfig

    def __init__(self, config: TDConfig, game: Game, start: Weights | None, pool: Sequence[Any] = (None,)) -> None:
        super().__init__(config, game, start, pool)
        self._search = Search(game, NetworkValues(game, self._predict), depth=0)

    def _predict(self, inputs: Array) -> Array:
        # torch plans a product anew for each shape that it has not seen lately, so rows come in round numbers.
        padded = np.pad(inputs, ((0, -len(inputs) % 128), (0, 0))) if len(inputs) % 128 else inputs
        self.require_finite(logits := self.network.predict(padded)[: len(inputs)])
        return logits

    def collect(self, rng: np.random.Generator, length: int) -> Rollout:
        slots, decisions = self.slots, 0
        shape = (length, slots.size)
        best, results = (np.zeros((length + 1, slots.size, self.game.num_players)) for _ in range(2))
        endings, explored = np.empty(shape, np.int8), np.zeros((length + 1, slots.size), np.bool_)
        afterstates = []
        for t in range(length + 1):
            choices = self._search.choices(slots.positions)
            greedy = choices.first_best()
            best[t] = choices.values[greedy]
            if t == length:
                break
            counts = np.diff(choices.first, append=len(choices.own))
            explores = rng.random(slots.size) < self.config.exploration
            played = np.where(explores, choices.first + rng.integers(counts), greedy)
            explored[t], decisions = played != greedy, decisions + int((counts > 1).sum())
            afterstates.append(choices.expansion.positions.take(played))
            endings[t], rewards = self.seating.step(choices.expansion.move[played], slots.everywhere)
            results[t] = scores_of(rewards)
            self.restart(endings[t])

        # Targets are lambda-returns. As in Watkins's Q(lambda), a random action cuts the trace.
        targets, lam = best.copy(), self.config.td_lambda
        for t in reversed(range(length)):
            onward = best[t + 1] + lam * ~explored[t + 1, :, None] * (targets[t + 1] - best[t + 1])
            targets[t] = np.where((endings[t] == Ending.NONE.value)[:, None], onward, best[t])
            np.copyto(targets[t], results[t], where=(endings[t] == Ending.TERMINATED.value)[:, None])
        after = bytewise.concatenate(afterstates)
        useful = ~self.game.arrays.status(after).is_terminal & (endings.ravel() != Ending.TRUNCATED.value)
        after, scores = after.compress(useful), targets[:length].reshape(-1, self.game.num_players)[useful]
        return Rollout(value_inputs(self.game, after), turned(scores, after["player"]).astype(np.float32), decisions)

    def update(self, rng: np.random.Generator, rollout: Rollout) -> dict[str, float]:
        self.optimizer.param_groups[0]["lr"] = self.config.learning_rate * self.remaining
        losses = []
        for _ in range(self.config.epochs):
            for inputs, targets in self.minibatches(rng, rollout.inputs, rollout.targets):
                log_probs, size = self.network(inputs).log_softmax(dim=1), max(len(inputs), 1)
                loss = -(targets * log_probs).sum() / size
                self.optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
                self.optimizer.step()
                error = (log_probs.detach().exp() - targets).abs().sum() / (size * self.game.num_players)
                losses.append((loss.item(), error.item()))
        self.steps += rollout.decisions
        return dict(zip(self.losses, np.mean(losses, axis=0).tolist(), strict=True))
