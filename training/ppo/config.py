"""PPO's settings."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import agents
from agents.loading import specs
from agents.networks.weights import POLICY
from envs import Game
from envs.support import UsageError, checks
from training.ppo.potential import Potential
from training.runs.config import RunConfig
from training.settings import setting

SELF, PAST = "self", "past"


@dataclass(frozen=True, kw_only=True)
class PPOConfig(RunConfig):
    """Train a policy with masked PPO. By default one policy learns from all seats."""

    trainer = "ppo"
    kind = POLICY
    learner = "training.ppo.ppo:PPO"
    file_settings = ("init", "opponent", "potential")

    opponent: tuple[str, ...] = setting(
        (SELF,),
        "who holds the other seats, drawn for each seat and game; past is the run's own earlier checkpoints",
        shown="self|past|SPEC",
    )
    potential: str | None = setting(
        None, "shape training rewards by the change in f(positions) -> (N, players)", shown="FILE.py:F"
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
        if not self.opponent:
            raise UsageError("opponent must name at least one of self, past or a spec")
        for opponent in self.anchored().opponent:
            if opponent not in (SELF, PAST):
                agents.make(opponent, game)
        if self.potential:
            Potential(self.potential, game)(game.pack([game.start()] * 2))

    def code(self) -> dict[str, tuple[str, ...]]:
        risky = any(specs.parse(spec).runs_code for spec in self.opponent if spec not in (SELF, PAST))
        return ({"opponent": self.opponent} if risky else {}) | (
            {"potential": (self.potential,)} if self.potential else {}
        )

    def anchored(self) -> Self:
        def anchor(spec: str) -> str:
            return checks.fold(spec) if checks.fold(spec) in (SELF, PAST) else str(specs.parse(spec).anchored())

        return dataclasses.replace(
            super().anchored(),
            opponent=tuple(map(anchor, self.opponent)),
            potential=self.potential and str(Potential.parse(self.potential).anchored()),
        )
