"""Makes the user's own network or learner again, from its code and a run's weights."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from agents.loading.program import Program
from agents.networks.weights import Forward, TrainedLearner, Weights, network_shape
from envs.support import UsageError, extras

if TYPE_CHECKING:
    import torch

_NEEDS_TORCH = "a run with its own network or learner"


@runtime_checkable
class LearnerClass(Protocol):
    """What this package needs of a subclass of `training.Learner`, which it does not import."""

    def _flyflea_for_play(
        self, weights: Weights, programs: Mapping[str, Program]
    ) -> TrainedLearner:
        """Return a new learner on the CPU, which plays by `weights`."""


def with_code(weights: Weights, programs: Mapping[str, Program]) -> Weights:
    """Attach the user's code to weights. The code runs when their `model` is first needed.

    Args:
        weights: A run's weights.
        programs: The user's code that the weights name, by role. The caller must have checked that
            it is trusted.
    """
    if weights.needs_learner:
        return replace(weights, build=functools.partial(_make_learner, programs))
    has_users_network = bool(weights.code)  # `code` describes the user's code, if there is any.
    if has_users_network:
        return replace(weights, build=functools.partial(_make_forward, programs["network"]))
    return weights


def make_network(program: Program, weights: Weights) -> "torch.nn.Module":
    """Return the user's network with `weights` in it, on the CPU and in eval mode."""
    extras.require("train", _NEEDS_TORCH, "torch")
    from agents.loading.own_networks import build_network, import_network
    from agents.torch_globals import seeded

    inputs, outputs = network_shape(weights.kind, weights.game)
    with seeded(weights.code["seed"]):
        network = build_network(program.load(), program.settings, weights.game, inputs, outputs)
    import_network(network, weights)
    return network


def _make_forward(program: Program, weights: Weights) -> Forward:
    network = make_network(program, weights)
    from agents.loading.own_networks import predict

    return functools.partial(predict, network)


def _make_learner(programs: Mapping[str, Program], weights: Weights) -> TrainedLearner:
    extras.require("train", _NEEDS_TORCH, "torch")
    learner_class = programs["trainer"].load()
    if not isinstance(learner_class, LearnerClass):
        raise UsageError(f"{programs['trainer'].label} is not a subclass of training.Learner")
    return learner_class._flyflea_for_play(weights, programs)
