"""PPO's settings."""

from dataclasses import dataclass
from typing import Any

from agents.networks.weights import POLICY
from envs import Game
from training.ppo.potential import Potential
from training.runs.network_config import OpponentConfig
from training.settings import setting


@dataclass(frozen=True, kw_only=True)
class PPOConfig(OpponentConfig):
    """Train a policy with masked PPO. By default one policy learns from all seats."""

    kind = POLICY
    learner = "training.ppo.ppo:PPO"
    trainer: Any = "ppo"

    potential: str | None = setting(
        None, "shape training rewards by the change in f(positions) -> (N, players)", shown="FILE.py:F", spec=True
    )
    gamma: float = setting(1.0, "the discount from one of a seat's decisions to its next", low=0, high=1)
    gae_lambda: float | None = setting(
        None,
        "GAE's lambda: 0 trusts the value estimates, 1 only the results (default: 0.5 for two players, else 0.6)",
        low=0,
        high=1,
    )
    entropy: float | None = setting(
        None, "the weight of the entropy bonus (default: 0.02 for two players, else 0.03)", low=0, high=100
    )
    value_weight: float = setting(0.5, "the weight of the value loss", low=0, high=100)
    clip: float = setting(0.2, "how far one update may move an action's probability ratio", low=0, high=100)
    max_grad_norm: float = setting(0.5, "gradients are scaled down to this length", low=0, high=1e9)

    def __post_init__(self) -> None:
        super().__post_init__()
        # With the two-player values, a four-player run converges early to weak play.
        defaults = (0.5, 0.02) if self.make_game().num_players == 2 else (0.6, 0.03)
        for name, default in zip(("gae_lambda", "entropy"), defaults, strict=True):
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)

    def check(self, game: Game) -> None:
        if self.potential:
            Potential(self.potential, game)(game.pack([game.start()] * 2))
        super().check(game)
