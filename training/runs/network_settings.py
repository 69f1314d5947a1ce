"""The settings that PPO, TD and AlphaZero share, and how their defaults follow the budget."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from agents.networks.weights import network_shape
from envs import Game
from envs.support import UsageError
from training.runs.learner import WIDTHS
from training.runs.run_settings import MAX_GAMES, RunSettings
from training.settings import setting

ADAM = "adam"
MUON = "muon"
AUTO = "auto"
FLOAT32 = "float32"
BFLOAT16 = "bfloat16"

_MAX_LAYERS = 8
_MAX_ROLLOUT = 2**24
_MAX_ACTIVATIONS = 2**30
_ADAM_RATE = 0.003


def _interpolate_size(steps: int, budgets: Sequence[int], sizes: Sequence[int]) -> int:
    """Interpolate `sizes` at `steps` on a log-log scale, and round to a power of two."""
    exponent = np.interp(math.log2(steps), np.log2(budgets), np.log2(sizes))
    return 2 ** round(float(exponent))


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(RunSettings):
    """The settings of a trainer that fits one network on minibatches of each rollout."""

    games: int = setting(
        None, "games that are played at once (default: depends on --steps)", high=MAX_GAMES
    )
    dtype: str = setting(
        AUTO,
        "auto is bfloat16 if the device supports it and there is no --network",
        choices=(AUTO, FLOAT32, BFLOAT16),
    )
    widths: tuple[int, ...] = setting(
        WIDTHS, "the built-in network's hidden layers", high=4096, shown="N,N"
    )
    rollout: int = setting(64, "steps of each game between updates", high=2**16)
    minibatch: int = setting(
        None, "decisions in a gradient step (default: depends on --steps)", low=2, high=2**20
    )
    epochs: int = setting(
        None, "passes over each rollout (default: 1, or more in a short run)", high=100
    )
    optimizer: str = setting(
        ADAM, "muon fits the hidden matrices, and Adam the rest", choices=(ADAM, MUON)
    )
    muon_decay: float = setting(
        0.0, "the weight decay of the matrices that Muon fits", low=0, high=100
    )
    learning_rate: float = setting(
        None,
        "the initial rate, which falls to 0 (default: depends on --optimizer and --init)",
        low=0,
        high=1e30,
    )
    cuda_graph: str = setting(
        AUTO,
        "use CUDA graphs; auto is on unless you bring your own learner or network",
        choices=(AUTO, "on", "off"),
    )
    compile: bool = setting(False, "run the policy and the loss through torch.compile")
    muon_by_shape: bool = dataclasses.field(default=False, metadata={"stored_only": True})
    """Whether Muon picks its matrices by shape, as older runs did. Only a migration sets this.

    Muon then fits every matrix whose number of rows differs from the network's number of outputs.
    """

    _sizes: ClassVar[Mapping[int, tuple[int, int]]]
    """The default `(games, minibatch)` by number of steps. The smallest key is the default run."""
    _muon_rate: ClassVar[float]

    def __post_init__(self) -> None:
        self._fill_sizes()
        rate = self._muon_rate if self.optimizer == MUON else _ADAM_RATE
        if self.init:
            rate /= 20  # The full rate would spoil weights that are already trained.
        self._fill(learning_rate=rate)
        if self.muon_by_shape and not self._muon_by_shape_matters():
            object.__setattr__(self, "muon_by_shape", False)

        if not 1 <= len(self.widths) <= _MAX_LAYERS:
            raise UsageError(
                f"--widths must list 1 to {_MAX_LAYERS} layers, not {len(self.widths)}"
            )
        rows = self.games * self.rollout
        if rows > _MAX_ROLLOUT:
            raise UsageError(f"--games times --rollout is {rows:,}; the limit is {_MAX_ROLLOUT:,}")
        activations = max(self.games, self.minibatch) * sum(self.widths)
        if activations > _MAX_ACTIVATIONS:
            raise UsageError(
                "the larger of --games and --minibatch, times the sum of --widths, is "
                f"{activations:,}; the limit is {_MAX_ACTIVATIONS:,}"
            )

    def _fill(self, **defaults: float | str) -> None:
        """Set each named setting to its given default, if the setting is still None."""
        for name, value in defaults.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)

    def _fill_sizes(self) -> None:
        """Choose the defaults of `games`, `minibatch` and `epochs` from the number of steps.

        Large batches are quicker, but would leave a short run too few updates.
        """
        default_steps = min(self._sizes)
        if self.steps > default_steps:
            budgets = list(self._sizes)
            games_by_budget, minibatch_by_budget = zip(*self._sizes.values(), strict=True)
            self._fill(
                games=_interpolate_size(self.steps, budgets, games_by_budget),
                minibatch=_interpolate_size(self.steps, budgets, minibatch_by_budget),
                epochs=1,
            )
            return
        # A run that is ten times shorter gets a fifth of the games, a third of the minibatch and
        # one more epoch. A run that starts from trained weights keeps the default sizes.
        decades = 0 if self.init else min(math.log10(default_steps / self.steps), 3)
        games, minibatch = self._sizes[default_steps]
        self._fill(
            games=round(games / 5**decades),
            minibatch=round(minibatch / 3**decades),
            epochs=round(1 + decades),
        )

    def _muon_by_shape_matters(self) -> bool:
        """Tell whether `muon_by_shape` could choose other matrices than the hidden ones."""
        _, outputs = network_shape(self._kind, self.make_game())
        return self.optimizer == MUON and (bool(self.network) or outputs in self.widths)

    def _is_on_gpu(self) -> bool:
        return self.device.strip().lower().startswith("cuda")

    def _check(self, game: Game) -> None:
        if self.cuda_graph == "on" and not self._is_on_gpu():
            raise UsageError(f"--cuda-graph on has no effect with --device {self.device}")

    def _unused(self) -> dict[str, str]:
        unused = super()._unused()
        if self.network:
            unused["widths"] = "--network"
        if self.optimizer == ADAM:
            unused["muon_decay"] = "--optimizer adam"
        return unused

    def _auto_dtype(self, device: torch.device) -> str | None:
        """Return the dtype that `--dtype auto` picks on a device, or None if `--dtype` is not auto.

        It picks bfloat16 only where that is native, since emulating it is far slower than float32.
        """
        if self.dtype != AUTO:
            return None
        if self.network:
            return FLOAT32
        if device.type == "cuda":
            is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
            is_native = device.type == "cpu" and has_instructions()
        return BFLOAT16 if is_native else FLOAT32
