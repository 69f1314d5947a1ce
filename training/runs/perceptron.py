"""The built-in trainers' network, in torch. `agents.networks.weights` runs the same one in numpy."""

import itertools
import math
from collections.abc import Mapping, Sequence

import torch
from torch import nn

from agents.loading.own_networks import load_tensors, to_numpy
from envs.support import Array


def stored_name(parameter: str) -> str:
    """Return what a weights file calls one of a perceptron's parameters."""
    kind, _, depth = parameter.partition(".")
    return f"layers.{depth}.{'weight' if kind == 'weights' else 'bias'}"


def parameter_names(layers: int) -> list[str]:
    return [f"{kind}.{depth}" for kind in ("weights", "biases") for depth in range(layers)]


def parameters_in(tensors: Mapping[str, Array]) -> dict[str, Array]:
    """Return a weights file's tensors under the names of a perceptron's parameters."""
    return {name: tensors[stored_name(name)] for name in parameter_names(len(tensors) // 2)}


class Perceptron(nn.Module):
    """Linear layers with ReLU between them, and orthogonal first weights."""

    def __init__(self, sizes: Sequence[int], seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.weights = nn.ParameterList(torch.empty(n, m) for m, n in itertools.pairwise(sizes))
        self.biases = nn.ParameterList(torch.zeros(n) for n in sizes[1:])
        for depth, weight in enumerate(self.weights, start=2):
            nn.init.orthogonal_(weight, 0.01 if depth == len(sizes) else math.sqrt(2), generator)
        self._layers = list(zip(self.weights, self.biases, strict=True))  # Indexing a ParameterList is slow.

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for depth, (weight, bias) in enumerate(self._layers):
            x = nn.functional.linear(x.relu_() if depth else x, weight, bias)
        return x

    def export(self) -> dict[str, Array]:
        """Return a copy of the parameters, as a weights file holds them."""
        return {stored_name(name): to_numpy(parameter) for name, parameter in self.named_parameters()}

    def load(self, tensors: Mapping[str, Array]) -> None:
        load_tensors(self, dict(self.named_buffers()) | parameters_in(tensors))
