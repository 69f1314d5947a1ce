"""A stock `MaskablePPO` of sb3-contrib as a trainer, through its public interface alone.

Stable-Baselines3 learns for one seat, so the others are held by opponents, by default the run's own
earlier networks. Each update is one call of `learn`, which plays a rollout and trains on it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.linalg
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from agents.networks.weights import POLICY, TANH, Weights
from agents.saving.modules import to_numpy
from envs import Game
from envs.support import UsageError
from training.runs.games import PAST, SELF
from training.runs.learner import Learner
from training.runs.run_settings import MAX_GAMES, RunSettings, opponent_setting
from training.sb3.vec_env import OneSeatVecEnv
from training.settings import setting

_MAX_ROLLOUT = 2**22
_LOGGED = {
    "policy_loss": "train/policy_gradient_loss",
    "value_loss": "train/value_loss",
    "entropy_loss": "train/entropy_loss",
    "approx_kl": "train/approx_kl",
    "clip_fraction": "train/clip_fraction",
}


@dataclass(frozen=True, kw_only=True)
class SB3Settings(RunSettings):
    """Train a policy with sb3-contrib's stock MaskablePPO, by default against its past."""

    _example = "--opponent heuristic --steps 500k --out runs/sb3"

    steps: int = 2_000_000
    games: int = setting(256, "games that are played at once: n_envs", high=MAX_GAMES)

    opponent: tuple[str, ...] = opponent_setting(PAST)
    widths: tuple[int, ...] = setting(
        (64, 64),
        "the hidden layers of the policy and of the value: net_arch",
        high=4096,
        shown="N,N",
    )
    rollout: int = setting(32, "steps of each game between updates: n_steps", high=2**16)
    minibatch: int = setting(512, "decisions in a gradient step: batch_size", low=2, high=2**20)
    epochs: int = setting(4, "passes over each rollout: n_epochs", high=100)
    learning_rate: float = setting(0.001, "Adam's, which stays the same", low=0, high=1e30)
    gamma: float = setting(0.99, "the discount from one decision to the next", low=0, high=1)
    gae_lambda: float = setting(0.95, "GAE's lambda", low=0, high=1)
    entropy: float = setting(0.01, "the weight of the entropy bonus: ent_coef", low=0, high=100)
    value_weight: float = setting(0.5, "the weight of the value loss: vf_coef", low=0, high=100)
    clip: float = setting(0.2, "the limit on a probability ratio: clip_range", low=0, high=100)
    max_grad_norm: float = setting(0.5, "gradients are scaled down to this length", low=0, high=1e9)

    _kind = POLICY

    def __post_init__(self) -> None:
        if SELF in self.opponent:
            raise UsageError("sb3 learns for one seat, so its --opponent cannot be self: give past")
        if self.network:
            raise UsageError("sb3 has its own MlpPolicy, so it takes no --network")
        if not 1 <= len(self.widths) <= 8:
            raise UsageError(f"--widths must list 1 to 8 layers, not {len(self.widths)}")
        rows = self.games * self.rollout
        if not 2 <= rows <= _MAX_ROLLOUT:
            raise UsageError(f"--games times --rollout must be 2 to {_MAX_ROLLOUT:,}, not {rows:,}")


class SB3(Learner):
    """Holds the model. A run saves its policy and that policy's optimiser."""

    Settings = SB3Settings
    saved_for_play = ("policy",)
    losses = tuple(_LOGGED)
    past_settings: ClassVar[Mapping[str, Any]] = {"sample": True}

    def __init__(self, game: Game, settings: SB3Settings) -> None:
        super().__init__(game, settings)
        self.games = self.make_games(settings.opponent)
        self.model = MaskablePPO(
            "MlpPolicy",
            OneSeatVecEnv(self.games),
            learning_rate=settings.learning_rate,
            n_steps=settings.rollout,
            batch_size=settings.minibatch,
            n_epochs=settings.epochs,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip,
            ent_coef=settings.entropy,
            vf_coef=settings.value_weight,
            max_grad_norm=settings.max_grad_norm,
            policy_kwargs={"net_arch": list(settings.widths)},
            device=self.device,
        )
        self.model.set_logger(Logger(folder=None, output_formats=[]))
        self.policy = self.model.policy
        self.optimizer = self.policy.optimizer

    def collect(self, rng: np.random.Generator) -> None:
        """Do nothing, since `learn` both plays and trains."""

    def update(self, rng: np.random.Generator, rollout: None) -> dict[str, float]:
        """Let the model play one rollout and train on it."""
        # `learn` always finishes a rollout, so one timestep gives exactly one. It never logs.
        self.model.learn(total_timesteps=1, reset_num_timesteps=False, log_interval=10**18)
        self.steps = self.games.steps
        return {name: self.model.logger.name_to_value[key] for name, key in _LOGGED.items()}

    def _layers(self) -> list[tuple[Any, Any]]:
        """Return each linear layer of the policy's network, with its twin in the value's."""
        extractor: Any = self.policy.mlp_extractor
        # Linear layers alternate with activations, so take every second module.
        hidden = zip(extractor.policy_net[::2], extractor.value_net[::2], strict=True)
        return [*hidden, (self.policy.action_net, self.policy.value_net)]

    def _flyflea_export(self) -> Weights:
        """Lay the two networks side by side in one perceptron, which plays without torch."""
        tensors = {}
        for depth, pair in enumerate(self._layers()):
            matrices = [to_numpy(layer.weight) for layer in pair]
            joined = scipy.linalg.block_diag(*matrices) if depth else np.concatenate(matrices)
            tensors[f"layers.{depth}.weight"] = joined
            tensors[f"layers.{depth}.bias"] = np.concatenate([to_numpy(x.bias) for x in pair])
        return Weights(POLICY, self.game, tensors, activation=TANH)

    @torch.no_grad()
    def _flyflea_import(self, weights: Weights) -> None:
        if weights.activation != TANH or weights.widths != self._flyflea_export().widths:
            raise UsageError("sb3 can start only from a run of sb3 with the same --widths")
        for (policy, value), (matrix, bias) in zip(self._layers(), weights.layers(), strict=True):
            rows = policy.out_features
            policy.weight.copy_(torch.tensor(matrix[:rows, : policy.in_features]))
            value.weight.copy_(torch.tensor(matrix[rows:, -value.in_features :]))
            policy.bias.copy_(torch.tensor(bias[:rows]))
            value.bias.copy_(torch.tensor(bias[rows:]))
