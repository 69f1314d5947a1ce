"""TD's settings."""

from dataclasses import dataclass
from typing import Any

from agents.networks.weights import VALUE
from training.runs.network_config import NetworkConfig
from training.settings import setting


@dataclass(frozen=True, kw_only=True)
class TDConfig(NetworkConfig):
    """Train a value network by TD(lambda) self-play. Its agent plays the action after which its value is highest."""

    kind = VALUE
    learner = "training.td.td:TD"
    trainer: Any = "td"

    td_lambda: float = setting(0.6, "0 trusts the next value, 1 only the result", low=0, high=1)
    exploration: float = setting(0.03, "epsilon: the share of actions that are random", low=0, high=1)
