"""Networks on disk and in numpy. Loading one runs no code and needs no torch."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from envs import Game
from envs.registry import restore_game
from envs.support import Array, UsageError, checks, formats, parsing, prefixed

WEIGHTS_FILE = "policy.safetensors"
POLICY, VALUE = "policy", "value"
MAX_FILE_BYTES = 2**30
_METADATA_KEY = "flyflea"  # One key, because safetensors writes several in no fixed order.
_ROWS = 1024  # Activations of this many rows stay in the processor's cache.


def save_arrays(path: Path, arrays: dict[str, Array], metadata: dict[str, Any]) -> None:
    """Write arrays and JSON metadata, with the format version, atomically."""
    header = {_METADATA_KEY: json.dumps({"format": formats.FORMAT} | metadata)}
    contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
    formats.write_whole(path, safetensors.numpy.save(contiguous, header))


def load_arrays(path: Path, limit: int = MAX_FILE_BYTES) -> tuple[dict[str, Array], dict[str, Any]]:
    """Read what `save_arrays` wrote. Any fault of the file is a UsageError."""
    if not path.is_file():
        raise UsageError("there is no such file")
    if path.stat().st_size > limit:
        raise UsageError(f"it is larger than the limit of {limit // 2**20:,} MB")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header, arrays = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, TypeError, AttributeError) as error:  # The last two: an odd dtype.
        raise UsageError(f"it is empty, cut off, damaged or no safetensors file ({error})") from None
    if _METADATA_KEY not in header:
        raise UsageError("flyflea did not write it")
    with prefixed("its metadata is damaged: "):
        metadata = formats.json_object(header[_METADATA_KEY])
    formats.check_format(metadata.get("format"))
    return arrays, metadata


def network_shape(kind: str, game: Game) -> tuple[int, int]:
    """Return the number of inputs and outputs of a network for `game`.

    A policy network maps an observation to a logit for each action, then the mover's expected reward. A value
    network maps an observation and the game's features to a logit for each seat, counted from the player to move.
    """
    if kind == POLICY:
        return game.observation_shape[0], game.num_actions + 1
    features = game.part("features").size(game) if "features" in game.parts else 0
    return game.observation_shape[0] + features, game.num_players


@dataclass(frozen=True, eq=False)
class Weights:
    """A perceptron with ReLU between its layers, and the game that it was trained for."""

    kind: str
    game: Game
    layers: list[tuple[Array, Array]]
    """Each layer's weight (outputs, inputs) and bias (outputs,), as float32."""
    origin: dict[str, Any] = field(default_factory=dict)
    """The command, seed and steps that made it."""

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(len(bias) for _, bias in self.layers[:-1])

    def forward(self, inputs: Array) -> Array:
        outputs = np.empty((len(inputs), len(self.layers[-1][1])), np.float32)
        for first in range(0, len(inputs), _ROWS):
            x = inputs[first : first + _ROWS]
            for depth, (weight, bias) in enumerate(self.layers):
                x = (np.maximum(x, 0, out=x) if depth else x) @ weight.T
                x += bias
            outputs[first : first + _ROWS] = x
        if not np.isfinite(outputs).all():
            raise UsageError("the network's outputs are not finite: its weights are too large")
        return outputs

    def arrays(self) -> dict[str, Array]:
        return {
            f"layers.{depth}.{name}": array
            for depth, layer in enumerate(self.layers)
            for name, array in zip(("weight", "bias"), layer, strict=True)
        }

    def save(self, path: Path) -> None:
        save_arrays(path, self.arrays(), {"kind": self.kind, "game": self.game.describe(), "origin": self.origin})

    @classmethod
    def load(cls, path: Path) -> "Weights":
        """Read a weights file, or the one in a run folder."""
        if path.is_dir():
            path = path / WEIGHTS_FILE
        with prefixed(f"cannot load weights from {path}: "):
            arrays, metadata = load_arrays(path)
            if "kind" not in metadata:
                raise UsageError(f"it holds no network. A run's weights are in its {WEIGHTS_FILE}")
            kind = checks.pick(metadata.get("kind"), (POLICY, VALUE), "kind of network")
            game = restore_game(metadata.get("game"))
            return cls(kind, game, read_layers(arrays, *network_shape(kind, game)), metadata.get("origin", {}))

    def require_fit(self, game: Game, transfer: bool) -> None:
        """Refuse a game other than the one trained for. With `transfer`, only the options may differ."""
        if not self.can_transfer_to(game):
            raise UsageError(
                f"this network was trained for {self.game.name} with {self.game.num_players} players, "
                f"not for {game.name} with {game.num_players}. Commands choose that game by "
                f"--game {self.game.name} --players {self.game.num_players}."
            )
        if (changed := self.changed_options(game)) and not checks.boolean(transfer, "transfer"):
            raise UsageError(
                f"this network was trained with other options ({'; '.join(changed)}). "
                "To use it anyway, add the setting transfer=true."
            )

    def can_transfer_to(self, game: Game) -> bool:
        own = self.game
        return (own.name, own.version, own.num_players) == (game.name, game.version, game.num_players)

    def changed_options(self, game: Game) -> list[str]:
        """Describe each option that bears on play and differs in `game`."""
        own, other = parsing.flatten(self.game.options), parsing.flatten(game.options)
        return [
            f"{key} was {json.dumps(own[key])}, not {json.dumps(other.get(key))}"
            for key in own
            if own[key] != other.get(key) and key not in game.neutral_options
        ]


def read_layers(arrays: dict[str, Array], inputs: int, outputs: int) -> list[tuple[Array, Array]]:
    """Return the layers in `arrays`, if they lead from `inputs` to `outputs` and are finite."""
    layers, width = [], inputs
    for depth in range(max(1, (len(arrays) + 1) // 2)):
        weight, bias = arrays.get(f"layers.{depth}.weight"), arrays.get(f"layers.{depth}.bias")
        if weight is None or bias is None:
            raise UsageError(f"the weight or bias of layer {depth} is missing")
        if bias.ndim != 1 or weight.shape != (len(bias), width):
            raise UsageError(f"layer {depth} has shapes {weight.shape} and {bias.shape}, but takes {width} inputs")
        if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in (weight, bias)):
            raise UsageError(f"layer {depth} holds NaN, infinity or something other than float32")
        layers.append((weight, bias))
        width = len(bias)
    if width != outputs:
        raise UsageError(f"the last layer has the wrong shape: {width} outputs, not {outputs}")
    return layers
