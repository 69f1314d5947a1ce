"""`agents.load_network`: a trained network as a torch module, for use outside flyflea."""

import os
from typing import TYPE_CHECKING

from agents.loading.own_models import make_network
from agents.loading.resolving import SpecLike, resolve
from agents.loading.stored import Stored
from agents.networks.weights import TANH, TrainedLearner, Weights
from envs.game import Game, require_game
from envs.support import UsageError, checks, extras

if TYPE_CHECKING:
    import torch


def load_network(spec: SpecLike, game: Game) -> "torch.nn.Module":
    """Return a trained network as a torch module, on the CPU and in eval mode.

    The module is new, so you may fine-tune or export it. It maps float32 (N, inputs) to
    (N, outputs), and masks no actions. Seats are counted from the player to move.

    - A policy takes `game.observe(positions)`. It returns a logit for each action, and then the
      mover's expected reward.
    - A value network takes that observation followed by `game.features(positions)`. It returns a
      logit for each seat, and their softmax is the expected scores.
    - An AlphaZero network takes the same inputs as a value network. It returns a logit for each
      action, and then one for each seat.

    Args:
        spec: "ppo", "value", "alphazero" or "expert" for a shipped network, or a run folder, or a
            weights file. It may have the settings `version`, `transfer` and `code`.
        game: The game that the network is for.

    Returns:
        A `torch.nn.Sequential` of linear layers and activations, unless the run has code of yours.
        Then it is your own network, or the one that your learner lists in `saved_for_play`.

    Raises:
        UsageError: If the spec has no network, or one that does not fit `game`.
    """
    if not isinstance(spec, str | os.PathLike):
        raise UsageError(f"load_network takes a name or a path, not {checks.show(spec)}")
    resolved = resolve(spec, require_game(game), weights=True)
    extras.require("train", "load_network", "torch")
    if isinstance(resolved, Stored) and resolved.file.code and not resolved.file.needs_learner:
        resolved.require_fit(game)
        return make_network(resolved.programs["network"], resolved.file)
    weights = resolved.weights(game)
    if weights.needs_learner:
        return _network_of(weights.model)
    return _perceptron(weights)


def _perceptron(weights: Weights) -> "torch.nn.Module":
    from torch import nn, tensor

    activation = nn.Tanh if weights.activation == TANH else nn.ReLU
    layers: list[nn.Module] = []
    for weight, bias in weights.layers():
        if layers:
            layers.append(activation())
        # On the meta device, no initial weights are drawn from the user's random generator.
        linear = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        linear.weight = nn.Parameter(tensor(weight))
        linear.bias = nn.Parameter(tensor(bias))
        layers.append(linear)
    return nn.Sequential(*layers).eval()


def _network_of(learner: TrainedLearner) -> "torch.nn.Module":
    """Return the module that a learner plays by, or a `ModuleDict` by name if it has several."""
    from torch import nn

    attributes = {name: getattr(learner, name) for name in learner.saved_for_play}
    modules = {name: value for name, value in attributes.items() if isinstance(value, nn.Module)}
    if not modules:
        raise UsageError(
            f"{type(learner).__name__} has no torch module in its saved_for_play, so its run has "
            "no network to load"
        )
    if len(modules) > 1:
        return nn.ModuleDict(modules).eval()
    (network,) = modules.values()
    return network
