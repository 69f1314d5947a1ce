"""The perceptron that trainers fit, in torch. `agents.weights` runs the same one in numpy."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import nn

from envs.support import Array, UsageError, checks


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name.strip().lower())
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError):
        accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        present = f"cpu or {accelerator.type}" if accelerator else "cpu"
        raise UsageError(f"there is no device {checks.show(name)} on this machine. Use --device {present}.") from None
    return device


def uses_bfloat16(dtype: str, device: torch.device) -> bool:
    """Resolve --dtype. Where bfloat16 is only emulated it is far slower than float32."""
    if dtype != "auto":
        return dtype == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return device.type == "cpu" and bool(native())


class Perceptron(nn.Module):
    """Linear layers with ReLU between them. The weights stay float32 whatever the products use."""

    def __init__(self, sizes: Sequence[int], seed: int, bfloat16: bool) -> None:
        super().__init__()
        self._bfloat16 = bfloat16
        generator = torch.Generator().manual_seed(seed)
        self.weights = nn.ParameterList(torch.empty(n, m) for m, n in itertools.pairwise(sizes))
        self.biases = nn.ParameterList(torch.zeros(n) for n in sizes[1:])
        for depth, weight in enumerate(self.weights, start=2):
            nn.init.orthogonal_(weight, 0.01 if depth == len(sizes) else math.sqrt(2), generator)
        self._layers = list(zip(self.weights, self.biases, strict=True))  # Indexing a ParameterList is slow.

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self._bfloat16):
            for depth, (weight, bias) in enumerate(self._layers):
                x = nn.functional.linear(x.relu_() if depth else x, weight, bias)
        return x.float()

    def predict(self, inputs: Array) -> Array:
        with torch.inference_mode():
            return self(torch.from_numpy(inputs).to(self._layers[0][0].device)).cpu().numpy()

    def layers(self) -> list[tuple[Array, Array]]:
        """Return a copy of each layer's weight and bias."""
        return [(w.detach().cpu().numpy().copy(), b.detach().cpu().numpy().copy()) for w, b in self._layers]

    def load(self, layers: Sequence[tuple[Array, Array]]) -> None:
        with torch.no_grad():
            for (weight, bias), (new_weight, new_bias) in zip(self._layers, layers, strict=True):
                weight.copy_(torch.tensor(new_weight))
                bias.copy_(torch.tensor(new_bias))
