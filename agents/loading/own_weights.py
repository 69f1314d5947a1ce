"""Builds the model of weights that need the user's code: an own network, an own learner, or both."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agents.networks.weights import OWN, Weights, network_shape
from envs.support import extras


def _model(programs: Mapping[str, Any], weights: Weights) -> Any:
    extras.require("train", "a run with its own network or learner", "torch")
    from agents.loading import own_networks

    if weights.kind == OWN:
        return programs["trainer"].load().from_weights(weights, programs)
    program, shape = programs["network"], network_shape(weights.kind, weights.game)
    with own_networks.seeded(weights.code["seed"]):
        network = own_networks.build_network(program.load(), program.settings, weights.game, *shape)
    own_networks.load_tensors(network, weights.tensors)
    return functools.partial(own_networks.predict, network)


def with_code(weights: Weights, programs: Mapping[str, Any]) -> Weights:
    """Return weights that can play. `programs` has the user's code by role."""
    return replace(weights, build=functools.partial(_model, programs))
