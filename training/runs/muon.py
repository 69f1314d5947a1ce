"""Muon (Jordan et al., 2024): momentum, made nearly orthogonal, as the step for a hidden matrix.

`torch.optim.Muon` works only in bfloat16, which is far slower than float32 where it is not native.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn
from torch.optim.adam import adam

from training.runs.perceptron import Perceptron

_MOMENTUM = 0.9
_ITERATIONS = 5
_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_ADAM_SIZE = 0.2
"""The root mean square of a typical step of Adam's. Muon's steps are scaled to that size, so
that one learning rate suits both."""
_INPUTS = "_flyflea_inputs"


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Return the matrix with all its singular values near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _COEFFICIENTS
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.addmm(x, polynomial, x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Muon for some matrices and Adam for all other parameters, at one learning rate.

    Args:
        parameters: All parameters to fit.
        hidden: The matrices that Muon fits. They come last in the group, whose key `hidden`
            counts them. With none, this is Adam.
        lr: The learning rate. A CUDA graph needs it as a tensor.
        muon_decay: The weight decay of the hidden matrices.
        bfloat16: Whether to make the steps orthogonal in bfloat16.
    """

    def __init__(
        self,
        parameters: Iterable[torch.Tensor],
        hidden: Sequence[torch.Tensor],
        lr: float | torch.Tensor,
        muon_decay: float,
        bfloat16: bool = False,
    ) -> None:
        is_hidden = set(hidden)
        others = [parameter for parameter in parameters if parameter not in is_hidden]
        adam_defaults = {"betas": (0.9, 0.999), "eps": 1e-5, "weight_decay": 0, "fused": True}
        muon_defaults = {"hidden": 0, "muon_decay": muon_decay, "bfloat16": bfloat16}
        group = {"params": [*others, *hidden], "hidden": len(hidden)}
        super().__init__([group], {"lr": lr} | adam_defaults | muon_defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step. `closure` works out the gradients anew, and its loss is returned."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        for group in self.param_groups:
            first_hidden = len(group["params"]) - group["hidden"]
            self._adam_step(group["params"][:first_hidden], group)
            for matrix in group["params"][first_hidden:]:
                if matrix.grad is not None:
                    self._muon_step(matrix, matrix.grad, group)
        return loss

    def _muon_step(self, matrix: torch.Tensor, grad: torch.Tensor, group: dict[str, Any]) -> None:
        state = self.state[matrix]
        if not state:
            state["momentum"] = torch.zeros_like(matrix)
        momentum = state["momentum"].lerp_(grad, 1 - _MOMENTUM)
        nesterov = grad.lerp(momentum, _MOMENTUM).flatten(1)  # A convolution's filters are rows.
        direction = orthogonalised(nesterov.bfloat16() if group["bfloat16"] else nesterov)
        size = _ADAM_SIZE * max(direction.shape) ** 0.5
        change = matrix.mul(group["muon_decay"]).add_(direction.reshape(matrix.shape), alpha=size)
        matrix.sub_(change.mul_(group["lr"]))

    def _adam_step(self, parameters: Sequence[torch.Tensor], group: dict[str, Any]) -> None:
        learning = []
        grads = []
        for parameter in parameters:
            if parameter.grad is not None:
                learning.append(parameter)
                grads.append(parameter.grad)
        states = [self.state[parameter] for parameter in learning]
        for parameter, state in zip(learning, states, strict=True):
            if not state:
                state["step"] = torch.zeros((), device=parameter.device)
                state["exp_avg"] = torch.zeros_like(parameter)
                state["exp_avg_sq"] = torch.zeros_like(parameter)
        adam(
            learning,
            grads,
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            maximize=False,
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load a state from any device. Keep this device's `bfloat16` and type of `lr`."""
        groups = []
        for live, saved in zip(self.param_groups, state_dict["param_groups"], strict=True):
            rate: Any = float(saved["lr"])
            if torch.is_tensor(live["lr"]):
                rate = torch.full_like(live["lr"], rate)
            groups.append(live | saved | {"lr": rate, "bfloat16": live["bfloat16"]})
        super().load_state_dict(state_dict | {"param_groups": groups})


# Which matrices are hidden


def note_inputs(network: nn.Module, inputs: int) -> None:
    """Note a network's number of inputs, so that `hidden_matrices` can run it or its copy."""
    vars(network)[_INPUTS] = inputs


def hidden_matrices(module: nn.Module) -> list[torch.Tensor]:
    """Return the weights of linear layers and convolutions, but not those of the outputs."""
    networks = [part for part in module.modules() if _INPUTS in vars(part)] or [module]
    hidden = []
    for network in networks:
        matrices = [p for p in network.parameters() if p.ndim > 1 and p.requires_grad]
        left_to_adam = _output_layers(network, matrices) | _embeddings(network)
        hidden += [matrix for matrix in matrices if matrix not in left_to_adam]
    return list(dict.fromkeys(hidden))


def _embeddings(network: nn.Module) -> set[torch.Tensor]:
    names = (nn.Embedding.__name__, nn.EmbeddingBag.__name__)
    return {
        weight
        for layer in network.modules()
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag)
        or getattr(layer, "original_name", None) in names  # A scripted layer has only the name.
        for weight in layer.parameters(recurse=False)
    }


def _output_layers(network: nn.Module, matrices: Sequence[torch.Tensor]) -> set[torch.Tensor]:
    """Return those of a network's matrices that give its outputs.

    With the inputs of every layer detached, the gradient of the outputs reaches only the last
    layers. A scripted layer takes no hook, so there any matrix counts that has few enough rows. A
    network that cannot be run is taken to end in its last matrix.
    """
    if not matrices or _INPUTS not in vars(network) or isinstance(network, Perceptron):
        return set(matrices[-1:])
    with ExitStack() as hooks, torch.compiler.set_stance("force_eager"), torch.enable_grad():
        for layer in network.modules():
            has_matrix = any(p.ndim > 1 for p in layer.parameters(recurse=False))
            if has_matrix and not isinstance(layer, torch.jit.ScriptModule):
                hooks.enter_context(layer.register_forward_pre_hook(_detach_inputs))
        outputs = network(matrices[0].new_zeros(2, vars(network)[_INPUTS], dtype=torch.float32))
        if not outputs.requires_grad:  # The last layers are frozen.
            return set()
        grads = torch.autograd.grad(outputs.sum(), matrices, allow_unused=True)
    reached = [matrix for matrix, grad in zip(matrices, grads, strict=True) if grad is not None]
    return {matrix for matrix in reached if len(matrix) <= outputs.shape[1]}


def _detach_inputs(layer: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(value.detach() if torch.is_tensor(value) else value for value in inputs)
