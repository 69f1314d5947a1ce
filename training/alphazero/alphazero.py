"""AlphaZero (Silver et al., 2018), with chance and with a value for each seat.

A run calls `collect` and then `update`, over and over:

1. `collect` plays a rollout, with a search at every decision. The network guides that search, which
   is in `agents/search/tree.py` and runs on the CPU. By default it is Gumbel search.
2. `collect` then computes lambda-returns from the values that the searches found.
3. In `update`, the policy learns what the searches chose, and the values learn those returns.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from agents.networks.learned import alphazero_search
from agents.networks.values import NetworkEvaluator, value_inputs
from agents.networks.weights import POLICY_VALUE
from agents.scores import scores_of, turned
from agents.search.tree import METHODS, require_memory
from envs import Game, Step
from envs.batch.devices import ArrayOrTensor
from envs.engine import bytewise
from envs.support import Array
from training.runs.network_learner import Fitter, Losses, NetworkLearner
from training.runs.network_settings import MUON, NetworkSettings
from training.settings import setting

_ILLEGAL_LOGIT = -1e9  # With minus infinity, the loss of a chance position would be NaN.


@dataclass(frozen=True, kw_only=True)
class AlphaZeroSettings(NetworkSettings):
    """Train a policy and values by self-play with tree search. Its agent plays by that search."""

    steps: int = 4_000_000
    eval_games: int = 200
    final_games: int = 4000
    rollout: int = 16
    optimizer: str = MUON

    simulations: int = setting(8, "the search's simulations for each decision", high=10**6)
    method: str = setting("gumbel", "the method of the tree search", choices=METHODS)
    td_lambda: float = setting(
        None,
        "lambda of the value targets: 0 uses only the next search's value, and 1 only the game's "
        "result (default: 0.7 for two players, else 0.88)",
        low=0,
        high=1,
    )
    policy_weight: float = setting(
        0.1, "the weight of the policy's loss; that of the values is 1", low=0, high=100
    )

    _example = "--simulations 16 --steps 1M --out runs/alphazero"
    _kind = POLICY_VALUE
    # The default (games, minibatch) at some numbers of steps. Other runs interpolate.
    _sizes: ClassVar = {4 * 10**6: (1024, 1024), 4 * 10**7: (4096, 4096)}
    _muon_rate = 0.008

    def __post_init__(self) -> None:
        super().__post_init__()
        # Games with more players are longer, so their results must be carried further back.
        self._fill(td_lambda=0.7 if self.make_game().num_players == 2 else 0.88)

    def _check(self, game: Game) -> None:
        super()._check(game)
        require_memory(game, self.games, self.simulations)

    def _search(self) -> dict[str, Any]:
        return {"simulations": self.simulations, "method": self.method}


class Rollout(NamedTuple):
    """M positions to learn from: decisions, and the chance positions that their actions led to.

    A rollout holds numpy arrays, and a minibatch of it holds tensors.

    Attributes:
        inputs: (M, inputs), the network's inputs.
        masks: (M, A), the legal actions.
        policies: (M, A), the search's policy. It is all zero at chance.
        scores: (M, players), each seat's expected score, counted from the player to move.
    """

    inputs: ArrayOrTensor
    masks: ArrayOrTensor
    policies: ArrayOrTensor
    scores: ArrayOrTensor


class _Move(NamedTuple):
    """One step of N games: where they stood, what the searches found, and what came of it.

    Attributes:
        roots: (N,) packed, the positions that were searched.
        actions: (N,), what was played.
        policies: (N, A), the searches' improved policies.
        root_values: (N, players), each seat's expected score at the root.
        action_values: (N, players), each seat's expected score after the action that was played.
        step: The result of the action: the rewards, and which games have ended.
    """

    roots: Array
    actions: Array
    policies: Array
    root_values: Array
    action_values: Array
    step: Step


class AlphaZero(NetworkLearner):
    """AlphaZero (Silver et al., 2018), by default with Gumbel search (Danihelka et al., 2022).

    Its network maps an observation and the game's features to a logit for each action, and then to
    a logit for each seat, counted from the player to move. For another objective, subclass this
    class and override `loss`.

    Args:
        game: The game to learn.
        settings: An instance of `AlphaZero.Settings`.

    Attributes:
        games: The games in progress, in numpy.
    """

    Settings = AlphaZeroSettings
    losses = ("policy_loss", "value_loss", "value_error")

    def __init__(self, game: Game, settings: AlphaZeroSettings) -> None:
        super().__init__(game, settings)
        # Forced actions are played too, since the search asks about the positions after them.
        self.games = self.make_games(skip_forced=False)
        # The double underscores keep these from clashing with a subclass's attributes.
        self.__actor = Actor(self)
        self.__fitter = Fitter(self, Rollout)

    def collect(self, rng: np.random.Generator) -> Rollout:
        """Play `rollout_length` steps of every game, and return positions with their targets."""
        return self.__actor.collect(rng)

    def update(self, rng: np.random.Generator, rollout: Rollout) -> Losses:
        """Take a gradient step on the `loss` of each minibatch, and count the rollout's steps."""
        losses = self.__fitter.fit(rng, *rollout)
        has_choice = rollout.masks.sum(axis=1) > 1
        self.steps += int(has_choice.sum())
        return losses

    def loss(self, batch: Rollout) -> tuple[Tensor, Losses]:
        """Return the cross-entropy of the values, plus `policy_weight` times that of the policy.

        Args:
            batch: One minibatch, with the rollout's four fields.

        Returns:
            The loss to minimise, and figures by name, whose means go into progress.csv.
        """
        heads = [self.game.num_actions, self.game.num_players]
        action_logits, seat_logits = self.forward(batch.inputs).split(heads, dim=1)
        legal_logits = action_logits.where(batch.masks, _ILLEGAL_LOGIT)
        policy_loss = cross_entropy(legal_logits, batch.policies)
        value_loss = cross_entropy(seat_logits, batch.scores)
        with torch.no_grad():
            error = (seat_logits.softmax(dim=1) - batch.scores).abs().mean()
        loss = self.settings.policy_weight * policy_loss + value_loss
        return loss, {"policy_loss": policy_loss, "value_loss": value_loss, "value_error": error}


class Actor:
    """Plays an AlphaZero learner's games by searches over its current network."""

    def __init__(self, learner: AlphaZero) -> None:
        self._learner = learner
        self._game = learner.game
        self._evaluator = NetworkEvaluator(learner.game, lambda inputs: learner.predict(inputs))
        settings = learner.settings
        self._search = alphazero_search(learner.game, settings.simulations, settings.method)

    def collect(self, rng: np.random.Generator) -> Rollout:
        """Play a rollout, and return its positions with their targets."""
        moves = [self._move(rng) for _ in range(self._learner.rollout_length)]
        scores_before, scores_after = self._lambda_returns(moves)

        # The search asks the network about positions that await chance, so it learns those too.
        arrays = self._game.arrays
        decisions = bytewise.concatenate([move.roots for move in moves])
        actions = np.concatenate([move.actions for move in moves])
        children = arrays.children(decisions, actions)
        is_chance = arrays.status(children).is_chance
        positions = bytewise.concatenate([decisions, children.compress(is_chance)])
        scores = np.concatenate([scores_before, scores_after[is_chance]])
        policies = np.zeros((len(positions), self._game.num_actions), np.float32)
        policies[: len(decisions)] = np.concatenate([move.policies for move in moves])
        return Rollout(
            inputs=value_inputs(self._game, positions),
            masks=arrays.masks(positions),
            policies=policies,
            scores=turned(scores, positions["player"]).astype(np.float32),
        )

    def _evaluate(self, positions: Array) -> tuple[Array, Array]:
        """Return the network's logits (N, A) and each seat's expected score (N, players)."""
        # torch plans a matrix product anew for each shape, so every batch is padded to one size.
        padded = positions.take(np.arange(self._learner.games.size), mode="wrap")
        logits, values = self._evaluator(padded)
        return logits[: len(positions)], values[: len(positions)]

    def _move(self, rng: np.random.Generator) -> _Move:
        """Search in every game, with noise at the root, and play what was found."""
        roots = self._learner.games.positions
        seed = int(rng.integers(2**63))
        found, action_values = self._search.run(roots, self._evaluate, noise=True, seed=seed)
        step = self._learner.games.step(found.action)
        return _Move(roots, found.action, found.policy, found.values, action_values, step)

    def _lambda_returns(self, moves: list[_Move]) -> tuple[Array, Array]:
        """Return each seat's target (T * N, players) before each action, and after it.

        The target before an action is the search's root value, plus lambda times the difference
        between the return after the action and the search's value for that action. An exploratory
        action therefore does not lower the target merely by being worse than the best one.
        """
        before = []
        after = []
        _, returns = self._evaluate(self._learner.games.positions)
        for move in reversed(moves):
            step = move.step
            outcome = np.where(step.terminated[:, None], scores_of(step.rewards), returns)
            # A game that was cut off has no result, so the search's own value stands in for it.
            outcome = np.where(step.truncated[:, None], move.action_values, outcome)
            surprise = outcome - move.action_values
            returns = move.root_values + self._learner.settings.td_lambda * surprise
            before.append(returns)
            after.append(outcome)
        return np.concatenate(before[::-1]), np.concatenate(after[::-1])
