"""Networks on disk and in numpy. Loading one runs no code and needs no torch."""

import functools
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np

from agents.networks.array_files import load_arrays, pack_arrays, require_checksum
from agents.networks.blas import one_blas_thread
from agents.networks.signatures import Signature, describe_change, read_signature
from agents.search.tree import METHODS
from envs import Game, migrations
from envs.batch.opponents import Agent
from envs.game_code import code_of
from envs.registry import restore_game
from envs.support import Array, UsageError, checks, formats, parsing, prefixed

WEIGHTS_FILE = "policy.safetensors"
POLICY = "policy"
VALUE = "value"
POLICY_VALUE = "policy_value"
OWN = "own"
KINDS = {
    POLICY: "a policy network",
    VALUE: "a value network",
    POLICY_VALUE: "a policy and value network",
    OWN: "the weights of your own learner",
}
RELU = "relu"
TANH = "tanh"

# The keys that `Weights.code` must have, with their types.
_CODE_OF_NETWORK = {"network": str, "seed": int}
_CODE_OF_LEARNER = {"trainer": str, "settings": dict, "layout": list}
_ROWS = 1024  # The activations of this many rows stay in the processor's cache.

Layers = list[tuple[Array, Array]]
"""A perceptron's weight (outputs, inputs) and bias (outputs,) for each layer."""
Forward = Callable[[Array], Array]
"""A network, as a function from float32 inputs (N, inputs) to outputs (N, outputs)."""


class TrainedLearner(Protocol):
    """A user's learner into which a run's weights have been loaded."""

    saved_for_play: ClassVar[tuple[str, ...]]

    def agent(self, seed: int) -> Agent:
        """Return the agent that plays by the loaded weights. It may take further keywords."""


def is_run_folder(path: Path) -> bool:
    """Tell whether `path` is a folder with a run's weights."""
    return os.path.isfile(path / WEIGHTS_FILE)


def weights_file(path: Path) -> Path:
    """Return `path`, or the weights in it if it is a run folder."""
    return path / WEIGHTS_FILE if path.is_dir() else path


def checkpoints_in(folder: Path) -> list[Path]:
    """Return the files in a run's folder of checkpoints, sorted by steps. Other paths give []."""
    if not os.path.isdir(folder) or (folder / WEIGHTS_FILE).exists():
        return []
    files = [file for file in folder.glob("*.safetensors") if file.stem.isdecimal()]
    return sorted(files, key=lambda file: int(file.stem))


def takes_features(kind: str, game: Game) -> bool:
    """Tell whether weights of some kind may depend on the features that `game` has or lacks."""
    if kind == OWN:
        return "features" in game.parts
    return kind != POLICY


def network_shape(kind: str, game: Game) -> tuple[int, int]:
    """Return the number of inputs and outputs of a network for `game`.

    A policy network maps an observation to a logit for each action, and then to the mover's
    expected reward. A value network maps an observation and the game's features to a logit for each
    seat, counted from the player to move. A policy and value network maps those inputs to a logit
    for each action, and then to one for each seat.
    """
    (entries,) = game.observation_shape
    if kind == POLICY:
        return entries, game.num_actions + 1
    if "features" in game.parts:
        entries += game.part("features").size(game)
    if kind == POLICY_VALUE:
        return entries, game.num_actions + game.num_players
    return entries, game.num_players


@dataclass(frozen=True, eq=False)
class Weights:
    """What a trainer has learned, and the game that it was trained for.

    Attributes:
        kind: One of KINDS.
        game: The game.
        tensors: Without `code`, a perceptron's `layers.K.weight` and `layers.K.bias`.
        origin: The command, seed and steps that made it.
        code: Names the user's `network` or `trainer`, with the data that is needed to build it
            again.
        build: Makes `model` from that code. It is set once the code may be run.
        search: The search that it was trained with, and plays by. That is a `depth`, or
            `simulations` and `method`. `response` is true for a value network that was trained
            against others than itself.
        activation: What a perceptron has between its layers.
        signature: The signature of the inputs that it was trained on. Older files have none.
    """

    kind: str
    game: Game
    tensors: dict[str, Array]
    origin: dict[str, Any] = field(default_factory=dict)
    code: dict[str, Any] = field(default_factory=dict)
    build: Callable[["Weights"], Any] | None = None
    search: dict[str, Any] = field(default_factory=dict)
    activation: str = RELU
    signature: Signature = field(default_factory=dict)

    @property
    def needs_learner(self) -> bool:
        """Whether it plays through the user's learner, and not as a bare network."""
        return "trainer" in self.code

    @functools.cached_property
    def model(self) -> Any:
        """The learner, if it `needs_learner`. Otherwise a function from inputs to outputs."""
        if self.build is not None:
            return self.build(self)
        assert not self.code
        return functools.partial(_perceptron, self.layers(), self.activation)

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of units in each of a perceptron's hidden layers."""
        return tuple(len(bias) for _, bias in self.layers()[:-1])

    def layers(self) -> Layers:
        """Return a perceptron's layers.

        Raises:
            UsageError: Unless they lead from the game's inputs to its outputs and are finite.
        """
        layers = []
        width, outputs = network_shape(self.kind, self.game)
        num_layers = max(1, (len(self.tensors) + 1) // 2)  # Each has a weight and a bias.
        for depth in range(num_layers):
            weight = self.tensors.get(f"layers.{depth}.weight")
            bias = self.tensors.get(f"layers.{depth}.bias")
            if weight is None or bias is None:
                raise UsageError(f"the weight or bias of layer {depth} is missing")
            if bias.ndim != 1 or weight.shape != (len(bias), width):
                shapes = f"{weight.shape} and {bias.shape}"
                raise UsageError(f"layer {depth} has shapes {shapes}, but takes {width} inputs")
            for array in (weight, bias):
                if array.dtype != np.float32 or not np.isfinite(array).all():
                    raise UsageError(
                        f"layer {depth} holds NaN, infinity or something other than float32"
                    )
            layers.append((weight, bias))
            width = len(bias)
        if width != outputs:
            raise UsageError(f"the last layer has the wrong shape: {width} outputs, not {outputs}")
        return layers

    def forward(self, inputs: Array) -> Array:
        """Return the network's outputs (N, outputs) for float32 `inputs` (N, inputs)."""
        network = self.model.predict if self.needs_learner else self.model
        return require_finite(network(inputs))

    # The file

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "model"}

    def __bytes__(self) -> bytes:
        metadata: dict[str, Any] = {"kind": self.kind, "game": self.game.describe()}
        metadata["origin"] = self.origin
        if self.signature:
            metadata["signature"] = self.signature
        game_code = code_of(type(self.game))
        if game_code and game_code.files:
            metadata["game_file"] = game_code.in_run
        # A file has the lowest format that holds it, so that earlier releases read what they can.
        if self.code:
            metadata |= {"format": 2, "code": self.code}
        if self.search:
            metadata |= {"format": 2, "search": self.search}
        if self.activation != RELU:
            metadata |= {"format": 4, "activation": self.activation}
        if "layout" in self.code:
            metadata["format"] = 4
        return pack_arrays(self.tensors, metadata)

    def save(self, path: Path) -> None:
        """Write the file, whole or not at all."""
        formats.write_whole(path, bytes(self))

    @classmethod
    def load(cls, path: Path) -> "Weights":
        """Read a weights file, or the one in a run folder.

        Raises:
            UsageError: If it is missing or damaged, or is for a game that is not known.
        """
        file = weights_file(path)
        with prefixed(f"cannot load weights from {file}: "):
            arrays, metadata = load_arrays(file)
            if "kind" not in metadata:
                raise UsageError(f"it holds no network. A run's weights are in its {WEIGHTS_FILE}")
            kind = checks.pick(metadata["kind"], KINDS, "kind of network")
            folders = file.absolute().parents[:2]  # A checkpoint lies one folder further down.
            game = restore_game(metadata.get("game"), metadata.get("game_file"), folders)
            metadata = migrations.upgrade_weights(metadata)
            with prefixed("its metadata is damaged: "):
                weights = cls(
                    kind,
                    game,
                    arrays,
                    origin=metadata.get("origin", {}),
                    code=_read_code(metadata.get("code", {}), kind),
                    search=_read_search(metadata.get("search", {}), kind),
                    activation=checks.pick(
                        metadata.get("activation", RELU), (RELU, TANH), "activation"
                    ),
                    signature=read_signature(metadata.get("signature", {})),
                )
            if not weights.code:
                weights._require_layers()
            if "checksum" in metadata:
                require_checksum(arrays, metadata)
            return weights

    def _require_layers(self) -> None:
        """Refuse layers that do not fit the game. If the game's code was edited, say so."""
        try:
            self.layers()
        except UsageError as error:
            change = self.change_in(self.game)
            if change is None:
                raise
            raise UsageError(f"{change} since this network was trained, and now {error}") from None

    # The games that it can play

    def require_fit(self, game: Game, transfer: bool) -> None:
        """Refuse a game other than the one that it was trained for.

        Args:
            game: The game to play.
            transfer: Whether the options, the observation and the features may differ.
        """
        if not self.can_transfer_to(game):
            raise UsageError(
                f"this network was trained for {self.game.name} with {self.game.num_players} "
                f"players, not for {game.name} with {game.num_players}. See --game and --players."
            )
        then = network_shape(self.kind, self.game)
        now = network_shape(self.kind, game)
        if then != now and self.kind != OWN:
            raise UsageError(
                f"this network has {then[0]} inputs and {then[1]} outputs, but {game!r} needs "
                f"{now[0]} and {now[1]}"
            )
        if checks.boolean(transfer, "transfer"):
            return
        advice = "To use it anyway, add the setting transfer=true, as in PATH:transfer=true."
        options = self.changed_options(game)
        if options:
            raise UsageError(
                f"this network was trained with other options ({'; '.join(options)}). {advice}"
            )
        change = self.change_in(game)
        if change:
            raise UsageError(f"{change} since this network was trained. {advice}")

    def change_in(self, game: Game) -> str | None:
        """Say how the code of `game` gives other inputs than in training, or return None."""
        if not self.signature:
            return None
        if game != self.game:
            # Any option can change the random games behind a signature, so use those of training.
            game = type(game)(**self.game.options)
        return describe_change(self.signature, game)

    def can_transfer_to(self, game: Game) -> bool:
        """Tell whether `game` differs at most in options other than the number of players."""
        trained = self.game
        is_same_game = trained.name == game.name and trained.version == game.version
        return is_same_game and trained.num_players == game.num_players

    def changed_options(self, game: Game) -> list[str]:
        """Describe each option that affects play and differs in `game`."""
        then = parsing.flatten(self.game.options)
        now = parsing.flatten(game.options)
        return [
            f"{key} was {json.dumps(then[key])}, not {json.dumps(now.get(key))}"
            for key in then
            if then[key] != now.get(key) and key not in game.neutral_options
        ]


def require_finite(outputs: Array) -> Array:
    """Return a network's outputs, or refuse them if they hold NaN or infinity."""
    if not np.isfinite(outputs).all():
        raise UsageError("the network's outputs are not finite: its weights may be too large")
    return outputs


def _read_code(stored: Any, kind: str) -> dict[str, Any]:
    if not stored and kind != OWN:
        return {}
    if isinstance(stored, dict):
        needed = _CODE_OF_LEARNER if kind == OWN or "trainer" in stored else _CODE_OF_NETWORK
        if all(isinstance(stored.get(key), cls) for key, cls in needed.items()):
            return stored
    raise UsageError("it does not say which code it needs")


def _read_search(stored: object, kind: str) -> dict[str, Any]:
    if not isinstance(stored, dict):
        raise UsageError("it does not say which search it plays by")
    if kind != POLICY_VALUE:
        return stored
    return {
        "simulations": checks.whole_number(stored.get("simulations"), "simulations", 1),
        "method": checks.pick(stored.get("method"), METHODS, "method"),
    }


def _perceptron(layers: Layers, activation: str, inputs: Array) -> Array:
    _, last_bias = layers[-1]
    outputs = np.empty((len(inputs), len(last_bias)), np.float32)
    with one_blas_thread():
        for first in range(0, len(inputs), _ROWS):
            x = inputs[first : first + _ROWS]
            for depth, (weight, bias) in enumerate(layers):
                if depth and activation == TANH:
                    np.tanh(x, out=x)
                elif depth:
                    x.clip(0, np.inf, out=x)  # np.maximum(x, 0) is five times slower.
                x = x @ weight.T
                x += bias
            outputs[first : first + _ROWS] = x
    return outputs
