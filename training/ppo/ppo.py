"""Masked PPO (Schulman et al., 2017), from all the learner's seats at once.

`Training.iterate`, in runs/training.py, calls `collect` and then `update`, over and over:

1. In `collect`, the `Actor` plays a rollout by the network's policy, in many games at once.
2. It works out each decision's advantage, by GAE for each seat.
3. In `update`, the `Fitter` of runs/network_learner.py takes a gradient step on the `loss` of each
   minibatch of the rollout.

All of it is in tensors on the run's device.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.networks.weights import POLICY
from envs import Game, Step
from envs.batch.devices import HostWithTensors
from training import returns
from training.ppo.potential import Potential, require_function_text
from training.runs.learner import MUON_DECAY, add_games, overrides
from training.runs.network_learner import Fitter, Losses, NetworkLearner, compiled, graphed
from training.runs.network_settings import MUON, NetworkSettings
from training.runs.perceptron import Perceptron, standardising_perceptron
from training.runs.run_settings import opponent_setting
from training.sampling import masked_log_softmax, sample_actions
from training.settings import setting

STANDARDISED = "standardised"
RAW = "raw"


@dataclass(frozen=True, kw_only=True)
class PPOSettings(NetworkSettings):
    """Train a policy with masked PPO. By default one policy learns from all seats."""

    rollout: int = 32
    optimizer: str = MUON
    muon_decay: float = MUON_DECAY

    opponent: tuple[str, ...] = opponent_setting()
    observations: str = setting(
        STANDARDISED, "how the built-in network takes them", choices=(STANDARDISED, RAW)
    )
    potential: str | None = setting(
        None,
        "shape training rewards by the change in f(positions) -> (N, players)",
        shown="FILE.py:F",
        spec=True,
    )
    gamma: float = setting(
        1.0, "the discount from one of a seat's decisions to its next", low=0, high=1
    )
    gae_lambda: float = setting(
        None,
        "GAE's lambda: 0 trusts the values, 1 the results (default: 0.2 for two players, else 0.4)",
        low=0,
        high=1,
    )
    entropy: float = setting(0.07, "the weight of the entropy bonus", low=0, high=100)
    value_weight: float = setting(3.0, "the weight of the value loss", low=0, high=100)
    clip: float = setting(
        0.2, "how far one update may move an action's probability ratio", low=0, high=100
    )
    max_grad_norm: float = setting(0.5, "gradients are scaled down to this length", low=0, high=1e9)

    _example = "--opponent past --entropy 0.03 --steps 1M --out runs/first"
    _kind = POLICY
    # The default --games and --minibatch, by the run's --steps.
    _sizes: ClassVar = {10**7: (2048, 4096), 10**8: (8192, 16384), 10**9: (32768, 65536)}
    _muon_rate = 0.016

    def __post_init__(self) -> None:
        super().__post_init__()
        require_function_text(self.potential)
        # Games with more players are longer, so their results must be carried further back.
        self._fill(gae_lambda=0.2 if self.make_game().num_players == 2 else 0.4)

    def _check(self, game: Game) -> None:
        super()._check(game)
        if self.potential:
            # A trial call on a small batch refuses a wrong function before the run starts.
            potential = Potential(self.potential, game)
            potential(game.pack([game.start()] * 2))

    def _unused(self) -> dict[str, str]:
        return super()._unused() | ({"observations": "--network"} if self.network else {})


class Rollout(NamedTuple):
    """N decisions, as tensors.

    Attributes:
        observations: (N, D), what the player saw.
        actions: (N,), what it played.
        values: (N,), the reward that the network expected for it.
        log_probs: (N,), the log-probability with which it played that action.
        advantages: (N,), how much better than expected the action turned out.
        returns: (N,), the targets for the values.
        masks: (N, A), the actions that were legal.
    """

    observations: Tensor
    actions: Tensor
    values: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    masks: Tensor


class Minibatch(NamedTuple):
    """Some rows of a `Rollout`, with one more field.

    Attributes:
        log_policy: (N, A), the log-probabilities of all actions under the policy that played the
            rollout. Those of illegal actions are -60 or less, and finite. It is computed only for
            a subclass that overrides `loss`.
    """

    observations: Tensor
    actions: Tensor
    values: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    masks: Tensor
    log_policy: Tensor


def policy_and_values(outputs: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Split the network's outputs (N, A + 1) into log-probabilities (N, A) and values (N,)."""
    logits, values = outputs.split([masks.shape[1], 1], dim=1)
    return masked_log_softmax(logits, masks), values.squeeze(1)


class PPO(NetworkLearner):
    """Proximal policy optimisation (Schulman et al., 2017), with illegal actions masked out.

    Its network maps an observation to a logit for each action, and then to the mover's expected
    reward. For another objective, subclass it and write `loss`.

    Args:
        game: The game to learn.
        settings: An instance of `PPO.Settings`.

    Attributes:
        games: The games in progress, in tensors.
    """

    Settings = PPOSettings
    losses = ("policy_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")
    past_settings: ClassVar[Mapping[str, Any]] = {"sample": True}

    def __init__(self, game: Game, settings: PPOSettings) -> None:
        standardising = functools.partial(standardising_perceptron, game=game)
        super().__init__(
            game, settings, Perceptron if settings.observations == RAW else standardising
        )
        if settings.potential:  # It takes positions in numpy, so the games stay on the CPU.
            self.games = add_games(
                self, settings.opponent, skip_forced=True, device=HostWithTensors(self.device)
            )
        else:
            self.games = self.make_games(settings.opponent, tensors=True)
        # The double underscores keep these from clashing with a subclass's attributes.
        self.__actor = Actor(self)
        self.__fitter = Fitter(self, Minibatch, lambda: self.settings.max_grad_norm)

    def collect(self, rng: np.random.Generator) -> Rollout:
        """Play `rollout_length` steps of every game, and return the learner's decisions.

        The actions are drawn from torch's global generator, which the run seeds.
        """
        return self.__actor.collect(self.rollout_length)

    def update(self, rng: np.random.Generator, rollout: Rollout) -> Losses:
        """Take a gradient step on the `loss` of each minibatch, and count the rollout's steps."""
        if overrides(self, "loss"):
            log_policy = self.__actor.log_policy_in(rollout)
        else:  # PPO's own loss does not read it, and it costs a pass over the rollout.
            log_policy = rollout.values.new_empty(len(rollout.values), 0)
        losses = self.__fitter.fit(rng, *rollout, log_policy)
        self.steps += len(rollout.actions)
        return losses

    def loss(self, batch: Minibatch) -> tuple[Tensor, Losses]:
        """Return the clipped surrogate loss, plus the values' squared error, minus the entropy.

        Args:
            batch: One minibatch, with the rollout's seven fields and `log_policy`.

        Returns:
            The loss to minimise, and figures by name, whose means go into progress.csv.
        """
        settings = self.settings
        log_policy, values = policy_and_values(self.forward(batch.observations), batch.masks)
        log_probs = log_policy.gather(1, batch.actions[:, None]).squeeze(1)
        log_ratios = log_probs - batch.log_probs
        ratios = log_ratios.exp()

        advantages = batch.advantages
        if len(advantages) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        clipped_ratios = ratios.clamp(1 - settings.clip, 1 + settings.clip)
        policy_loss = -torch.minimum(ratios * advantages, clipped_ratios * advantages).mean()
        value_loss = torch.nn.functional.mse_loss(values, batch.returns)
        entropy_loss = (log_policy.exp() * log_policy).sum() / len(log_policy)  # Minus entropy.
        loss = policy_loss + settings.value_weight * value_loss + settings.entropy * entropy_loss

        with torch.no_grad():
            approx_kl = (ratios - 1 - log_ratios).mean()
            clip_fraction = (ratios != clipped_ratios).float().mean()
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy_loss": entropy_loss,
            "approx_kl": approx_kl,
            "clip_fraction": clip_fraction,
        }


class Actor:
    """Plays a PPO learner's games by its current policy.

    Attributes:
        collect: The method `play`, wrapped in a CUDA graph if the games are on a GPU.
    """

    def __init__(self, learner: PPO) -> None:
        self._learner = learner
        source = learner.settings.potential
        self._potential = Potential(source, learner.game) if source else None
        self._predict = compiled(learner, lambda inputs: learner.predict(inputs))
        self.collect = self.play if learner.games.device.is_host else graphed(learner, self.play)

    @torch.no_grad()
    def play(self, length: int) -> Rollout:
        """Play `length` steps of every game. In self-play, this never waits for a GPU."""
        games = self._learner.games
        device = self._learner.device
        draws = torch.rand(length, games.size, device=device)
        steps = [games.look()]
        actions = []
        probabilities = []
        values = []
        potentials = []

        # Opponents move inside `games.step`, so every position here is the learner's to play.
        for t in range(length + 1):
            step = steps[t]
            outputs = self._predict(step.observation)
            # The last output is the value. Copying it lets the other outputs be freed.
            values.append(outputs[:, -1].clone())
            if self._potential:
                potentials.append(self._potential.of_movers(games.positions))
            if t < length:  # The last position is evaluated only to bootstrap from its value.
                action, probability = sample_actions(outputs, step.action_mask, draws[t])
                actions.append(action)
                probabilities.append(probability)
                steps.append(games.step(action))

        # Each field of the history has the shape (length + 1, games, ...).
        history = Step(*map(torch.stack, zip(*steps, strict=True)))
        estimates = torch.stack(values)
        if self._potential:
            # Shaping a seat's rewards by a potential equals adding the potential to its values.
            estimates = estimates + torch.stack(potentials).to(device)
        advantages = self._advantages(history, estimates).flatten()
        played_values = torch.cat(values[:-1])
        return Rollout(
            observations=history.observation[:-1].flatten(0, 1),
            actions=torch.cat(actions),
            values=played_values,
            log_probs=torch.cat(probabilities).log(),
            advantages=advantages,
            returns=advantages + played_values,
            masks=history.action_mask[:-1].flatten(0, 1),
        )

    def _advantages(self, history: Step, values: Tensor) -> Tensor:
        """Return the advantages (T, games) from T + 1 stacked steps and their movers' values.

        Step t + 1 holds the outcome of action t. The network gives only the mover's value, so only
        the seat that moves in the last step can bootstrap. The last decisions of the other seats
        get an advantage of 0, as do those of all seats in a game that was cut off.
        """
        last_values = torch.full_like(history.rewards[-1], torch.nan)
        last_values.scatter_(1, history.player[-1, :, None], values[-1, :, None])
        return returns.advantages(
            players=history.player[:-1],
            rewards=history.rewards[1:],
            values=values[:-1],
            terminated=history.terminated[1:],
            truncated=history.truncated[1:],
            last_values=last_values,
            gamma=self._learner.settings.gamma,
            lam=self._learner.settings.gae_lambda,
        )

    @torch.no_grad()
    def log_policy_in(self, rollout: Rollout) -> Tensor:
        """Return the log-probabilities (N, A) with which the current policy plays a rollout."""
        network = self._learner.network
        size = self._learner.games.size
        was_training = network.training
        network.eval()
        pieces = []
        for observations, masks in zip(
            rollout.observations.split(size), rollout.masks.split(size), strict=True
        ):
            log_policy, _ = policy_and_values(self._predict(observations), masks)
            pieces.append(log_policy)
        network.train(was_training)
        return torch.cat(pieces)
