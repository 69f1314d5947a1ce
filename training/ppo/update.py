"""sb3-contrib's `MaskablePPO.train()`, given our network and our rollouts.

Its `learn()` is not used: it shuffles with numpy's global generator and loops over the games in Python.
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.buffers import MaskableRolloutBufferSamples
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.logger import Logger

from envs import Game
from envs.adapters.common import observation_box
from envs.kernels import Array
from training.ppo.config import PPOConfig

_MASKED = -60.0  # As good as -1e8 for the probabilities, and exp() of it is 14 times faster.
LOSSES = {
    "policy_loss": "policy_gradient_loss",
    "value_loss": "value_loss",
    "entropy_loss": "entropy_loss",
    "approx_kl": "approx_kl",
    "clip_fraction": "clip_fraction",
}


def log_odds_and_values(outputs: torch.Tensor, masks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Split a policy network's outputs into log-probabilities (N, A) and values (N,)."""
    logits, values = outputs.split([masks.shape[1], 1], dim=1)
    return torch.where(masks, logits, _MASKED).log_softmax(dim=1), values.flatten()


class _Policy(MaskableActorCriticPolicy):
    """One trunk for policy and value, and one log_softmax in place of torch's `Categorical`."""

    def __init__(self, *arguments: Any, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        super().__init__(*arguments)
        self.network, self.optimizer = network, optimizer

    def _build(self, lr_schedule: Any) -> None:
        """Build nothing: the learner owns the network."""

    def evaluate_actions(self, obs: Any, actions: torch.Tensor, action_masks: Any = None) -> Any:
        log_odds, values = log_odds_and_values(self.network(obs), action_masks)
        return values, log_odds.gather(1, actions[:, None]).flatten(), -(log_odds.exp() * log_odds).sum(dim=1)


class _Rollouts:
    """What `train()` needs of a rollout buffer. Returns were worked out seat by seat before they get here."""

    values: Array
    returns: Array
    minibatches: Callable[[], Iterator[list[torch.Tensor]]]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def get(self, batch_size: int) -> Iterator[MaskableRolloutBufferSamples]:
        return (MaskableRolloutBufferSamples(*tensors) for tensors in self.minibatches())


class Update:
    def __init__(
        self, config: PPOConfig, game: Game, network: torch.nn.Module, optimizer: Any, device: torch.device
    ) -> None:
        self._model = model = MaskablePPO(
            _Policy,
            env=None,  # type: ignore[arg-type]
            learning_rate=lambda remaining: config.learning_rate * remaining,
            batch_size=config.minibatch,
            n_epochs=config.epochs,
            clip_range=config.clip,
            ent_coef=cast(float, config.entropy),
            vf_coef=config.value_weight,
            max_grad_norm=config.max_grad_norm,
            rollout_buffer_class=_Rollouts,  # type: ignore[arg-type]
            policy_kwargs={"network": network, "optimizer": optimizer},
            device=device,
            _init_setup_model=False,
        )
        model.observation_space, model.action_space = observation_box(game), spaces.Discrete(game.num_actions)
        model.n_envs = config.games
        model._setup_model()
        model.set_logger(Logger(None, []))

    def __call__(
        self, minibatches: Callable[[], Iterator[list[torch.Tensor]]], values: Array, returns: Array, remaining: float
    ) -> dict[str, float]:
        """Learn from minibatches of (observations, actions, values, log-odds, advantages, returns, masks)."""
        model = self._model
        vars(model.rollout_buffer).update(minibatches=minibatches, values=values, returns=returns)
        model._current_progress_remaining = remaining
        model.normalize_advantage = len(values) > 1
        model.train()
        return {ours: float(model.logger.name_to_value[f"train/{theirs}"]) for ours, theirs in LOSSES.items()}
