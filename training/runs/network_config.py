"""The settings of a `NetworkLearner`. They are apart from it so that they are checked before torch loads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from envs.support import UsageError
from training.runs.config import RunConfig
from training.runs.games import SELF
from training.settings import setting

MAX_LAYERS, MAX_WIDTH, MAX_ROLLOUT, MAX_ACTIVATIONS = 8, 4096, 2**22, 2**28
ADAM, MUON, HIDDEN, BY_SHAPE = "adam", "muon", "hidden", "by_shape"
WIDTHS, MUON_DECAY = (128, 128), 0.05


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(RunConfig):
    added_later: ClassVar[Mapping[str, Any]] = {"optimizer": ADAM, "muon_decay": 0.0, "muon_layers": BY_SHAPE}

    dtype: str = setting(
        "auto",
        "of the matrix products; auto is bfloat16 where it is native, but float32 with --network",
        choices=("auto", "float32", "bfloat16"),
    )
    widths: tuple[int, ...] = setting(WIDTHS, "the hidden layers, without --network", high=MAX_WIDTH, shown="N,N")
    rollout: int = setting(64, "steps of each game between updates", high=2**16)
    minibatch: int = setting(1024, "decisions in each gradient step", low=2, high=2**18)
    epochs: int = setting(1, "passes over each rollout", high=100)
    optimizer: str = setting(
        ADAM, "muon fits the hidden matrices, and Adam the rest; adam suits --learning-rate 0.003", choices=(ADAM, MUON)
    )
    muon_decay: float = setting(0.0, "the weight decay of the matrices that Muon fits", low=0, high=100)
    muon_layers: str | None = setting(
        None,
        "of --network, Muon fits the hidden layers (default), or each 2-D weight that lacks a row for each output",
        choices=(HIDDEN, BY_SHAPE),
    )
    learning_rate: float = setting(3e-3, "the rate at the start; it falls linearly to 0", low=0, high=1e30)

    def unused(self) -> dict[str, str]:
        own = dict.fromkeys(("widths", "observations"), "--network") if self.network else {}
        return super().unused() | own | ({"muon_decay": "--optimizer adam"} if self.optimizer == ADAM else {})

    def __post_init__(self) -> None:
        object.__setattr__(self, "muon_layers", (self.muon_layers or HIDDEN) if self.network else None)
        if not 1 <= len(self.widths) <= MAX_LAYERS:
            raise UsageError(f"--widths must list 1 to {MAX_LAYERS} layers, not {len(self.widths)}")
        if self.games * self.rollout > MAX_ROLLOUT:
            raise UsageError(f"--games times --rollout is {self.games * self.rollout:,}; the limit is {MAX_ROLLOUT:,}")
        if (activations := max(self.games, self.minibatch) * sum(self.widths)) > MAX_ACTIVATIONS:
            raise UsageError(
                f"--games or --minibatch times the sum of --widths is {activations:,}; the limit is {MAX_ACTIVATIONS:,}"
            )


@dataclass(frozen=True, kw_only=True)
class OpponentConfig(NetworkConfig):
    """For a trainer that can learn against others than itself."""

    opponent: tuple[str, ...] = setting(
        (SELF,),
        "who holds the other seats, drawn for each seat and game; past is the run's own earlier checkpoints",
        shown="self|past|SPEC",
        spec=True,
    )
