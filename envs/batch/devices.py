"""Where the arrays of games in progress lie, and what runs their kernels."""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from envs.engine import bits, bytewise
from envs.engine.kernels import bind
from envs.engine.per_game import GameKernel
from envs.game import Game
from envs.support import Array, UsageError, checks, extras

if TYPE_CHECKING:
    import torch

DeviceArray: TypeAlias = Any
"""An array as a device holds it: in numpy on the host, and in a tensor on a GPU."""
ArrayOrTensor: TypeAlias = Any
"""An array as the user gets it: in numpy, or as a torch tensor if the user has named a device."""
Loop: TypeAlias = Callable[..., int]
"""A kernel on a device. It takes the first game, the end of the range of games, and what the kernel
takes after the game's index. It returns the first game that could not be played, or else the end.
On a GPU the call returns before the kernel runs, so the result is always the end of the range, and
`Device.take_fault` reports any failure later."""


class Fault(NamedTuple):
    """A kernel could not play the game in this slot."""

    kernel: GameKernel
    slot: int


class Device(ABC):
    """Holds arrays with a row for each game, and runs kernels of one game over them."""

    is_host = True
    """Whether its arrays are numpy's, and a `Loop` returns only when the work is done."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Return a new array, which a kernel is to fill."""

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Return a new array of zeros."""

    @abstractmethod
    def from_host(self, array: Array) -> DeviceArray:
        """Return a contiguous numpy array as this device holds it. The two may share memory."""

    @abstractmethod
    def to_host(self, array: DeviceArray) -> Array:
        """Return a copy in numpy."""

    @abstractmethod
    def put(self, records: DeviceArray, where: Array, values: Array) -> None:
        """Do `records[where] = values`, with `where` and `values` in numpy."""

    @abstractmethod
    def as_rows(self, masks: DeviceArray) -> DeviceArray:
        """Return a view of masks (N, A) as `bits.spread` takes them."""

    @abstractmethod
    def bind(self, kernel: GameKernel, game: Game | None) -> Loop:
        """Return a `Loop` that runs a kernel on this device.

        Args:
            kernel: A function of one game.
            game: Supplies the kernel's parts and options. Pass None if the kernel takes neither.
        """

    def run(self, kernel: GameKernel, game: Game | None, games: int, *arguments: Any) -> None:
        """Run a kernel for the first `games` games. The kernel must be one that cannot fail."""
        self.bind(kernel, game)(0, games, *arguments)

    def take_fault(self) -> Fault | None:
        """Wait for all kernels, and return and clear any fault that no `Loop` has reported."""
        return None

    def is_capturing(self) -> bool:
        """Tell whether a CUDA graph is being captured, in which nothing may wait for the device."""
        return False

    # What passes between the device and the user

    @abstractmethod
    def hand_out(self, array: DeviceArray) -> ArrayOrTensor:
        """Return an array of numbers as the user gets it."""

    @abstractmethod
    def from_tensor(self, tensor: "torch.Tensor") -> DeviceArray:
        """Convert a tensor that flyflea itself has made for a kernel, without checking it."""

    @abstractmethod
    def take_in(self, values: object, what: str, size: int, dtype: DTypeLike) -> DeviceArray:
        """Return the user's `values` as an array (size,) of int64 or of bool, or refuse them."""


class Host(Device):
    """The CPU, which hands out numpy arrays."""

    empty = staticmethod(np.empty)  # type: ignore[assignment]
    zeros = staticmethod(np.zeros)  # type: ignore[assignment]
    as_rows = staticmethod(bits.as_rows)

    def from_host(self, array: Array) -> Array:
        return array

    def to_host(self, array: Array) -> Array:
        return bytewise.copy(array) if array.dtype.names else array.copy()

    def put(self, records: Array, where: Array, values: Array) -> None:
        bytewise.put(records, where, values)

    def bind(self, kernel: GameKernel, game: Game | None) -> Loop:
        return bind(kernel.loop) if game is None else game.bind(kernel.loop, *kernel.parts)

    def hand_out(self, array: Array) -> ArrayOrTensor:
        return array

    def from_tensor(self, tensor: "torch.Tensor") -> Array:
        return tensor.contiguous().numpy(force=True)

    def take_in(self, values: object, what: str, size: int, dtype: DTypeLike) -> Array:
        if dtype is np.bool_:
            return checks.flags(values, what, size)
        return checks.integers(values, what, size)


HOST = Host()


class HostWithTensors(Host):
    """The CPU, which hands out tensors on one of torch's devices."""

    def __init__(self, torch_device: "torch.device") -> None:
        self.torch_device = torch_device
        self._is_cpu = torch_device.type == "cpu"

    def hand_out(self, array: Array) -> "torch.Tensor":
        tensor = sys.modules["torch"].from_numpy(array)
        return tensor if self._is_cpu else tensor.to(self.torch_device)

    def take_in(self, values: object, what: str, size: int, dtype: DTypeLike) -> Array:
        if checks.is_tensor(values):
            require_on(self.torch_device, values, what)
        return super().take_in(values, what, size, dtype)


def require_on(device: "torch.device", values: Any, what: str) -> None:
    """Refuse `values` unless they are a tensor on `device`."""
    if not checks.is_tensor(values):
        advice = f'Convert them with torch.as_tensor({what}, device="{device}").'
        raise UsageError(
            f"{what} must be a tensor on {device}, not a {type(values).__name__}. {advice}"
        )
    if values.device != device:
        advice = f'Move them with {what}.to("{device}").'
        raise UsageError(f"{what} must be on {device}, but are on {values.device}. {advice}")


def find_torch_device(name: "str | torch.device") -> "torch.device":
    """Return the torch device of this name, with its index.

    Raises:
        UsageError: If the machine has no such device. The message says what torch found wrong.
    """
    extras.require("train", f"the device {name}", "torch")
    import torch

    try:
        return torch.zeros(1, device=str(name).strip().lower()).add(1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise UsageError(
            f"the device {checks.show(str(name))} cannot be used on this machine ({cause}). "
            "To stay on the processor, give the device cpu."
        ) from None


def for_tensors(torch_device: "torch.device") -> Device:
    """Return the `Device` for tensors on `torch_device`. Kernels run on CUDA or else on the CPU."""
    if torch_device.type != "cuda":
        return HostWithTensors(torch_device)
    extras.require("cuda", "stepping games on a GPU")
    from envs.batch.cuda import Cuda

    return Cuda(torch_device)


@functools.cache
def shared_device(torch_device: "torch.device") -> Device:
    """Return one cached result of `for_tensors`. Use it only for kernels that never fail."""
    return for_tensors(torch_device)
