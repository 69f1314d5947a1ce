"""Muon (Jordan et al., 2024): momentum, made nearly orthogonal, as the step for a hidden layer's matrix.

torch has it from 2.9 on, but only in bfloat16, which is far slower than float32 where it is not native.
"""

from collections.abc import Iterable

import torch

_MOMENTUM = 0.9
_ITERATIONS, _COEFFICIENTS = 5, (3.4445, -4.775, 2.0315)
_ADAM_SIZE = 0.2  # The root mean square of a typical step of Adam's, so that both can take the same learning rate.


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Bring all singular values near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x, (a, b, c) = matrix / (matrix.norm() + 1e-7), _COEFFICIENTS
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[torch.Tensor], learning_rate: float, bfloat16: bool) -> None:
        super().__init__([{"params": list(matrices)}], {"lr": learning_rate})
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for matrix in (each for each in group["params"] if each.grad is not None):
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            nesterov = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            size = group["lr"] * _ADAM_SIZE * max(matrix.shape) ** 0.5
            matrix.sub_(orthogonalised(nesterov.to(self._dtype)), alpha=size)
