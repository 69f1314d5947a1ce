"""The networks that come with a game, in its part `weights`."""

import functools
from pathlib import Path
from typing import NamedTuple

from agents.networks.weights import Weights
from envs import Game
from envs.support import UsageError, checks

TRAINERS = {"ppo": "ppo", "value": "td", "alphazero": "alphazero", "expert": "td"}
"""The command that trains each shipped network."""


class NotShippedError(UsageError):
    """No shipped network fits the game."""


class _Shipped(NamedTuple):
    version: int
    weights: Weights


@functools.cache
def _load_all(folder: Path, name: str) -> list[_Shipped]:
    """Return every variant and version of the network `name` in a folder."""
    files = sorted(folder.glob(f"{name}-*-v*.safetensors"))
    if name == "expert":  # Its version 0 has the same network as version 0 of `value`.
        files += sorted(folder.glob("value-*-v0.safetensors"))
    return [_Shipped(int(file.stem.rpartition("-v")[2]), Weights.load(file)) for file in files]


def _extensions(game: Game) -> set[str]:
    """Return the options that are on in `game` and that go beyond the printed rules."""
    options = getattr(game.part("weights"), "EXTENSIONS", ())
    return {option for option in options if game.options[option]}


def _candidates(name: str, game: Game) -> list[_Shipped]:
    """Return the networks that could play `game`, from the nearest to the furthest."""
    if "weights" not in game.parts:
        return []
    folder = Path(game.part("weights").__file__ or "").parent
    wanted_extensions = _extensions(game)

    def could_play(shipped: _Shipped) -> bool:
        weights = shipped.weights
        return weights.can_transfer_to(game) and _extensions(weights.game) <= wanted_extensions

    def distance(shipped: _Shipped) -> tuple[int, int, int]:
        """Rank by differing options other than extensions, then by extensions, then by age."""
        extensions = _extensions(shipped.weights.game)
        changes = len(shipped.weights.changed_options(game)) - len(wanted_extensions - extensions)
        return changes, len(extensions), -shipped.version

    return sorted(filter(could_play, _load_all(folder, name)), key=distance)


def newest_version(name: str, game: Game) -> int:
    """Return the version of the nearest shipped network `name`, or 0 if there is none."""
    candidates = _candidates(name, game)
    return candidates[0].version if candidates else 0


def is_shipped(name: str, game: Game, transfer: bool = False) -> bool:
    """Tell whether a network `name` ships for `game`, or with `transfer` for other options."""
    candidates = _candidates(name, game)
    return bool(candidates) and (transfer or not candidates[0].weights.changed_options(game))


def shipped_weights(
    name: str, game: Game, version: int | None = None, transfer: bool = False
) -> Weights:
    """Return a shipped network.

    Args:
        name: One of `TRAINERS`.
        game: The game that it is to play.
        version: By default it is the newest.
        transfer: Whether the network for the nearest options will do. It must still be for the
            same number of players.

    Raises:
        NotShippedError: If none fits.
    """
    candidates = _candidates(name, game)
    if candidates and version is not None:
        checks.whole_number(version, "version", 0, max(shipped.version for shipped in candidates))
        candidates = [shipped for shipped in candidates if shipped.version == version]
    problem = (
        f"no shipped {name} network fits this game and its options. "
        f"Train one with training.{TRAINERS[name]}"
    )
    if not candidates:
        raise NotShippedError(f"{problem}.")
    nearest = candidates[0].weights
    if not checks.boolean(transfer, "transfer") and nearest.changed_options(game):
        raise NotShippedError(
            f"{problem}, or add the setting transfer=true to use the nearest shipped one."
        )
    nearest.require_fit(game, transfer)
    return nearest
