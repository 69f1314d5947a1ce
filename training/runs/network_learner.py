"""What PPO, TD and AlphaZero share: one network, fitted on minibatches of each rollout."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np
import torch

from agents.loading.own_networks import export_network
from agents.networks.learned import agent_of
from agents.networks.weights import Weights, network_shape
from envs import Game
from envs.batch.opponents import Agent
from envs.support import Array, UsageError
from training.runs.graphs import Graphed
from training.runs.learner import Learner, first_seed, is_built_in, overrides
from training.runs.muon import Muon, hidden_matrices
from training.runs.network_settings import AUTO, BFLOAT16, MUON
from training.runs.perceptron import Perceptron

Losses = dict[str, torch.Tensor]
_Rows = TypeVar("_Rows", Array, torch.Tensor)


class DivergedError(UsageError):
    """The weights or their outputs are no longer finite."""


class NetworkLearner(Learner):
    """A learner with one network and a `loss`.

    Args:
        game: The game to learn.
        settings: An instance of `Settings`.
        perceptron: Makes the network from its sizes and a seed, unless the settings name another.

    Attributes:
        network: The network. A subclass that replaces it must replace `optimizer` too.
        optimizer: Fits the network. Its learning rate falls linearly to 0 over the run.
    """

    def __init__(
        self, game: Game, settings: Any, perceptron: Callable[..., Perceptron] = Perceptron
    ) -> None:
        super().__init__(game, settings)

        def built_in_network(game: Game, inputs: int, outputs: int) -> Perceptron:
            return perceptron((inputs, *settings.widths, outputs), first_seed(settings))

        inputs, outputs = network_shape(settings._kind, game)
        self.network = self.make_network(inputs, outputs, built_in_network)
        if overrides(self, "make_optimizer"):
            self.optimizer = self.make_optimizer(self.network, settings.learning_rate)
        else:
            self.optimizer = _optimizer_for(self, outputs)

    @property
    def rollout_length(self) -> int:
        """The steps of each game in the next rollout. The run's last one is shorter."""
        steps_left = self.settings.steps - self.steps
        return min(self.settings.rollout, math.ceil(steps_left / self.settings.games))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the network's float32 outputs (N, outputs), whatever `dtype` its products use."""
        if self.settings.dtype != BFLOAT16:
            return self.network(inputs)
        with torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False):
            return self.network(inputs).float()

    def predict(self, inputs: _Rows) -> _Rows:
        """Return `forward(inputs)` without gradients: a tensor for a tensor, else a numpy array.

        Raises:
            UsageError: If an array of outputs is not finite. A tensor is not checked, since that
                would wait for a GPU.
        """
        with torch.no_grad():
            if isinstance(inputs, torch.Tensor):
                return self.forward(inputs)
            outputs = self.forward(torch.from_numpy(inputs).to(self.device)).cpu().numpy()
        if not np.isfinite(outputs).all():
            raise DivergedError(f"the network turned NaN at about step {self.steps:,}")
        return outputs

    def minibatches(
        self, rng: np.random.Generator, *columns: Array | torch.Tensor
    ) -> Iterator[list[torch.Tensor]]:
        """Yield one shuffled pass over equally long arrays or tensors, as tensors on `device`.

        Rows that are left over are spread among the minibatches, so that none is tiny.
        """
        tensors = [torch.as_tensor(column, device=self.device) for column in columns]
        size = len(tensors[0])
        if size < 2:  # Batch norm cannot train on a single row.
            self.network.eval()
        if self.device.type == "cpu":
            order = torch.from_numpy(rng.permutation(size))
        else:
            order = torch.randperm(size, device=self.device)
        for rows in order.tensor_split(max(1, size // self.settings.minibatch)):
            yield [tensor.index_select(0, rows) for tensor in tensors]

    def loss(self, batch: Any) -> tuple[torch.Tensor, Losses]:
        """Return the loss of one minibatch, and the figures to report in progress.csv."""
        raise NotImplementedError

    def agent(self, seed: int, **settings: Any) -> Agent:
        """Return the agent that plays by `predict`. `settings` are those of a run's spec."""
        weights = Weights(
            self.settings._kind,
            self.game,
            tensors={},
            code={"network": type(self).__name__},
            build=lambda weights: self.predict,
            search=self.settings._search(),
        )
        return agent_of(weights, self.game, seed, settings)

    def _flyflea_export(self) -> Weights | None:
        """Return weights that play without this learner, or None if a subclass changes the play."""
        changes_play = any(overrides(self, name) for name in ("agent", "forward", "predict"))
        is_replaced = self.network is not self._flyflea_networks[0]
        if changes_play or is_replaced or overrides(self, "make_network"):
            return None
        if tuple(self.saved_for_play) != ("network",):
            return None
        return network_weights(self)


def network_weights(learner: NetworkLearner) -> Weights:
    """Return a copy of a learner's network, without the learner."""
    settings = learner.settings
    if settings.network:
        tensors, code = export_network(learner.network)
        code |= {"network": settings.network.stored, "seed": first_seed(settings)}
    else:
        assert isinstance(learner.network, Perceptron)
        tensors = learner.network.export()
        code = {}
    return Weights(settings._kind, learner.game, tensors, code=code, search=settings._search())


def _optimizer_for(learner: NetworkLearner, outputs: int) -> Muon:
    settings = learner.settings
    parameters: list[torch.Tensor] = list(learner.network.parameters())
    if settings.optimizer != MUON:
        hidden = []
    elif settings.muon_by_shape:
        hidden = [weight for weight in parameters if weight.ndim == 2 and len(weight) != outputs]
    else:
        hidden = hidden_matrices(learner.network)
    rate = settings.learning_rate
    if learner.device.type == "cuda":
        rate = torch.tensor(rate, device=learner.device)
    optimizer = Muon(parameters, hidden, rate, settings.muon_decay, settings.dtype == BFLOAT16)
    optimizer.param_groups[0]["initial_lr"] = settings.learning_rate
    return optimizer


# Making it quick


def graphed(learner: NetworkLearner, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function` as a CUDA graph if the settings ask for one, and otherwise unchanged."""
    mode = learner.settings.cuda_graph
    if mode == AUTO:  # A graph freezes Python values, which the user's code may change.
        is_wanted = is_built_in(type(learner)) and not learner.settings.network
    else:
        is_wanted = mode == "on"
    if is_wanted and learner.device.type == "cuda":
        return Graphed(function, learner.device)
    return function


def compiled(learner: NetworkLearner, function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `function` through torch.compile if the learner's settings want that."""
    return torch.compile(function, dynamic=False) if learner.settings.compile else function


# Learning


class Fitter:
    """Takes a learner's gradient steps, by whatever `loss` and `optimizer` it has at the time.

    Args:
        learner: The learner.
        batch_type: The named tuple that its `loss` takes.
        max_grad_norm: Returns the length that gradients are scaled down to.
    """

    def __init__(
        self,
        learner: NetworkLearner,
        batch_type: Callable[..., Any],
        max_grad_norm: Callable[[], float] = lambda: 1.0,
    ) -> None:
        self._learner = learner
        self._batch_type = batch_type
        self._max_grad_norm = max_grad_norm
        self._loss = compiled(learner, _loss_of)
        self._step = graphed(learner, self.gradient_step)

    def fit(self, rng: np.random.Generator, *columns: Array | torch.Tensor) -> Losses:
        """Pass `epochs` times over the columns of a rollout. Return the mean of each figure."""
        learner = self._learner
        self._require_optimizer_fits_network()
        self._lower_learning_rate()
        history: dict[str, list[torch.Tensor]] = {}
        for _ in range(learner.settings.epochs):
            for batch in learner.minibatches(rng, *columns):
                for name, figure in self._step(*batch).items():
                    # A graph writes its figures again in the next step.
                    history.setdefault(name, []).append(figure.clone())
        return {name: torch.stack(figures).float().mean() for name, figures in history.items()}

    def gradient_step(self, *columns: torch.Tensor) -> Losses:
        """Learn from one minibatch, and return its figures."""
        optimizer = self._learner.optimizer
        answer = self._loss(self._learner, self._batch_type(*columns))
        if not isinstance(answer, tuple) or len(answer) != 2 or not isinstance(answer[1], Mapping):
            raise UsageError("loss() must return the loss and a dict of figures, as in (loss, {})")
        loss, figures = answer
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters(), self._max_grad_norm())
        optimizer.step()
        return {name: torch.as_tensor(figure).detach() for name, figure in figures.items()}

    def _parameters(self) -> list[torch.Tensor]:
        groups = self._learner.optimizer.param_groups
        return [parameter for group in groups for parameter in group["params"]]

    def _require_optimizer_fits_network(self) -> None:
        if set(self._parameters()).isdisjoint(self._learner.network.parameters()):
            raise UsageError(
                f"{type(self._learner).__name__} has replaced self.network, but self.optimizer "
                "still fits the old one. Replace that too, as by self.make_optimizer."
            )

    def _lower_learning_rate(self) -> None:
        for group in self._learner.optimizer.param_groups:
            if "initial_lr" not in group:
                group["initial_lr"] = float(group["lr"])
            rate = group["initial_lr"] * self._learner.remaining
            if torch.is_tensor(group["lr"]):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate


def _loss_of(learner: NetworkLearner, batch: Any) -> Any:
    return learner.loss(batch)
