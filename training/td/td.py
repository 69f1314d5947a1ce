"""TD(lambda) (Sutton, 1988) on afterstates, the positions that follow an action.

As in TD-Gammon (Tesauro, 1995), the learner plays the action whose afterstate its network values
most. The network has a softmax output for each seat. A run calls `collect` and then `update`:

1. `collect` plays a rollout, with a random action now and then.
2. `collect` then computes a lambda-return for each afterstate that was reached.
3. In `update`, the `Fitter` takes a gradient step on the `loss` of each minibatch of the rollout.

All of it is in tensors on the run's device. `expected.py` has another way to collect.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

import agents
from agents.networks.weights import VALUE, Weights
from envs import Game
from envs.batch.devices import HostWithTensors
from envs.batch.opponents import has_probabilities
from envs.batch.slots import Endings
from envs.support import UsageError
from training.runs.games import PAST, SELF, is_self_play
from training.runs.learner import add_games
from training.runs.network_learner import Fitter, Losses, NetworkLearner
from training.runs.network_settings import ADAM, MUON, NetworkSettings
from training.runs.run_settings import opponent_setting
from training.settings import field_rules, setting
from training.td.expected import ExpectedResponse, ExpectedSelfPlay
from training.td.lookahead import Choice, Lookahead, Rollout

SAMPLED = "sampled"
EXPECTED = "expected"


@dataclass(frozen=True, kw_only=True)
class TDSettings(NetworkSettings):
    """Train a value network by TD(lambda). Its agent plays the action with the best value."""

    optimizer: str = setting(
        None,
        "muon fits the hidden matrices, and Adam the rest (default: adam, but muon above 10M "
        "steps unless you give --minibatch or --learning-rate)",
        choices=(ADAM, MUON),
    )
    opponent: tuple[str, ...] = opponent_setting()
    td_lambda: float = setting(
        0.6,
        "lambda of the targets: 0 uses only the next value, and 1 only the game's result",
        low=0,
        high=1,
    )
    exploration: float = setting(
        0.03, "epsilon: the share of actions that are random", low=0, high=1
    )
    depth: int = setting(
        0, "1 searches the rest of the turn, in training and as the run's agent", low=0, high=1
    )
    backup: str = setting(
        SAMPLED,
        "learn from sampled lambda-returns, or from the expected value after each turn",
        choices=(SAMPLED, EXPECTED),
    )
    quantised: bool = setting(
        False, "choose actions by a quantised copy of the network, which is quicker than float32"
    )

    _example = "--players 3 --steps 1M --out runs/td"
    _kind = VALUE
    # The default (games, minibatch) at some numbers of steps. Other runs interpolate.
    _sizes: ClassVar = {10**7: (512, 1024), 10**8: (8192, 8192), 10**9: (32768, 16384)}
    _muon_rate = 0.006

    def __post_init__(self) -> None:
        # In the large batches of a long run, Muon ends about two percentage points stronger than
        # Adam. A minibatch or a rate that the user has chosen is taken to be for Adam.
        is_long = self.steps > min(self._sizes)
        is_tuned = self.minibatch is not None or self.learning_rate is not None
        self._fill(optimizer=MUON if is_long and not is_tuned else ADAM)
        super().__post_init__()

    def _check(self, game: Game) -> None:
        super()._check(game)
        if self.quantised and (self.network or self.backup == EXPECTED):
            raise UsageError("--quantised does not go with --network or --backup expected")
        if self.backup != EXPECTED or is_self_play(self.opponent):
            return
        if len(self.opponent) > 1 or self.opponent[0] in (SELF, PAST) or self.depth != 1:
            raise UsageError(
                "--backup expected needs self-play, or --depth 1 and one --opponent other than past"
            )
        if not has_probabilities(agents.make(self.opponent[0], game)):
            raise UsageError(
                "--backup expected needs an opponent that has probabilities and no memory"
            )

    def _unused(self) -> dict[str, str]:
        unused = super()._unused()
        if self.backup == EXPECTED:
            unused["td_lambda"] = "--backup expected"
        return unused

    def _search(self) -> dict[str, Any]:
        search = {"depth": self.depth} if self.depth else {}
        return search if is_self_play(self.opponent) else search | {"response": True}


class Minibatch(NamedTuple):
    """Some rows of a `Rollout`."""

    inputs: Tensor
    targets: Tensor


class TD(NetworkLearner):
    """Temporal-difference learning, TD(lambda), of each seat's expected score.

    Its network maps an observation and the game's features to a logit for each seat, counted from
    the mover. For another objective, subclass this class and override `loss`.

    Args:
        game: The game to learn.
        settings: An instance of `TD.Settings`.

    Attributes:
        games: The games in progress, in tensors.
        critics: With `--backup expected` against an opponent, the network and the optimiser that
            judge the positions after each other seat's turn.
    """

    Settings = TDSettings
    losses = ("value_loss", "value_error")

    def __init__(self, game: Game, settings: TDSettings) -> None:
        super().__init__(game, settings)
        searches_on_cpu = bool(settings.depth) or settings.quantised or settings.backup == EXPECTED
        # Forced actions are played too, since a search also asks about the positions after them.
        if searches_on_cpu:
            self.games = add_games(
                self, settings.opponent, skip_forced=False, device=HostWithTensors(self.device)
            )
        else:
            self.games = self.make_games(settings.opponent, skip_forced=False, tensors=True)
        self.__fitter = Fitter(self, Minibatch)
        self.__critics: list[TD] = []
        self.__backup: Actor | ExpectedSelfPlay | ExpectedResponse
        if settings.backup == SAMPLED:
            self.__backup = Actor(self, Lookahead(self, self.games))
        elif self.games.is_self_play:
            self.__backup = ExpectedSelfPlay(self, self.games)
        else:
            self.__critics = [
                TD(game, _critic_settings(settings)) for _ in range(game.num_players - 1)
            ]
            # This attribute lets the run save the critics, since it skips nested learners.
            self.critics = [(critic.network, critic.optimizer) for critic in self.__critics]
            self.__backup = ExpectedResponse(self, self.games, self.__critics)

    def collect(self, rng: np.random.Generator) -> Rollout:
        """Play `rollout_length` steps of every game, and return afterstates with their targets."""
        return self.__backup.collect(rng)

    def update(self, rng: np.random.Generator, rollout: Rollout) -> Losses:
        """Take a gradient step on the `loss` of each minibatch, and count the rollout's steps."""
        rows = len(rollout.inputs)
        if self.device.type == "cuda" and rows > self.settings.minibatch:
            rows -= rows % self.settings.minibatch  # A CUDA graph needs one fixed size.
        losses = self.__fitter.fit(rng, rollout.inputs[:rows], rollout.targets[:rows])
        self.steps += rollout.decisions
        return losses

    def loss(self, batch: Minibatch) -> tuple[Tensor, Losses]:
        """Return the cross-entropy between the target scores and the network's.

        Args:
            batch: One minibatch, with the rollout's `inputs` and `targets`.

        Returns:
            The loss to minimise, and figures by name, whose means go into progress.csv.
        """
        log_scores = self.forward(batch.inputs).log_softmax(dim=1)
        rows = max(len(batch.inputs), 1)  # If every game ends at once, a rollout is empty.
        loss = -(batch.targets * log_scores).sum() / rows
        errors = (log_scores.detach().exp() - batch.targets).abs()
        return loss, {"value_loss": loss, "value_error": errors.sum() / (rows * errors.shape[1])}

    def _flyflea_import(self, weights: Weights) -> None:
        super()._flyflea_import(weights)
        for critic in self.__critics:
            critic._flyflea_import(weights)


def _critic_settings(settings: TDSettings) -> TDSettings:
    """Return the settings of a plain TD that serves as a critic. Its rollouts vary in size."""
    values = {name: getattr(settings, name) for name in field_rules(TDSettings)}
    values |= {"backup": SAMPLED, "opponent": (SELF,), "cuda_graph": "off", "compile": False}
    return TDSettings(**values)


class Actor:
    """Plays a TD learner's games by its current network, and works out the targets."""

    def __init__(self, learner: TD, lookahead: Lookahead) -> None:
        self._learner = learner
        self._lookahead = lookahead

    @torch.no_grad()
    def collect(self, rng: np.random.Generator) -> Rollout:
        """Play a rollout, and return its afterstates with their lambda-returns."""
        learner = self._learner
        games = learner.games
        length = learner.rollout_length
        self._lookahead.refresh()
        decisions_before = games.steps
        draws = torch.rand(length + 1, games.size, device=learner.device)
        choices = []
        endings = []
        for t in range(length):
            choices.append(self._lookahead.choose(draws[t]))
            step = games.step(choices[t].action)
            endings.append(Endings(step.rewards, step.terminated, step.truncated))
        last_values = self._lookahead.choose(draws[length]).best_values

        played = Choice._make(map(torch.stack, zip(*choices, strict=True)))
        ended = Endings._make(map(torch.stack, zip(*endings, strict=True)))
        scores = self._lambda_returns(played, ended, last_values)
        # The network counts the seats from the player to move.
        players = scores.shape[2]
        seats = torch.arange(players, device=learner.device) + played.player[:, :, None]
        targets = scores.gather(2, seats % players)

        is_useful = ~played.is_over & ~ended.truncated
        if learner.settings.depth and not games.is_self_play:
            # The search evaluates only the ends of turns. Training on other positions would make
            # those values worse.
            is_useful &= played.ends_turn
        rows = is_useful.flatten().nonzero().squeeze(1)
        return Rollout(
            inputs=played.inputs.flatten(0, 1).index_select(0, rows),
            targets=targets.flatten(0, 1).index_select(0, rows),
            decisions=games.steps - decisions_before,
        )

    def _lambda_returns(self, played: Choice, ended: Endings, last_values: Tensor) -> Tensor:
        """Return each seat's target score (T, N, players) for the afterstate of each action.

        Args:
            played: The T choices, stacked.
            ended: The games that each of those has ended.
            last_values: (N, players), the value of the best afterstate after the last choice.
        """
        players = ended.rewards.shape[2]
        # Turn rewards into scores: 1 for a win, 0 for a loss, and 1/players for a draw.
        results = torch.where(ended.rewards == 0, 1 / players, (ended.rewards > 0).float())
        # A game that was cut off keeps the value that it had.
        endings = torch.where(ended.terminated[:, :, None], results, played.best_values)
        has_ended = ended.ended[:, :, None]
        # As in Watkins's Q(lambda), an action that was not the best cuts the trace.
        traces = self._learner.settings.td_lambda * played.is_greedy[:, :, None]
        targets = torch.empty_like(results)
        next_return = last_values
        for t in reversed(range(len(targets))):
            targets[t] = torch.where(has_ended[t], endings[t], next_return)
            next_return = played.best_values[t].lerp(targets[t], traces[t])
        return targets
