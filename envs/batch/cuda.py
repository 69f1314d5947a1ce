"""Games on an NVIDIA GPU: their arrays as torch tensors, and their kernels as PTX."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numba
import numpy as np
import torch
from numpy.lib.recfunctions import repack_fields
from numpy.typing import DTypeLike

from envs.batch.devices import HOST, Device, DeviceArray, Fault, Loop, require_on
from envs.engine import bits, ptx, ptx_wrapper
from envs.engine.per_game import GameKernel, Use
from envs.engine.ptx_wrapper import Argument
from envs.game import Game
from envs.support import Array, UsageError


@dataclass(frozen=True)
class Records:
    """A structured array (N,) on a GPU.

    Attributes:
        data: (N, bytes) uint8. A GPU faults on a misaligned field, so these are `aligned` records.
        dtype: The type of the records on the host, which may be packed.
    """

    data: torch.Tensor
    dtype: np.dtype[Any]

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, rows: slice) -> "Records":
        return Records(self.data[rows], self.dtype)


@functools.cache
def aligned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return a record type with the same fields, each at a multiple of its own size."""
    return repack_fields(dtype, align=True, recurse=True)


@functools.cache
def _torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.zeros(0, dtype)).dtype


@functools.cache
def _numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return np.dtype(str(dtype).removeprefix("torch."))


class Launcher(Protocol):
    """A kernel that is ready to run."""

    def launch(self, games: int, parameters: Sequence[int | float]) -> None: ...


_kernel_ids = itertools.count(1)
_loaded: dict[tuple[Any, ...], tuple[Launcher, int]] = {}
"""Each loaded kernel, with the number that identifies it in a fault."""


class Cuda(Device):
    """One GPU. Each batch has its own instance, so that its faults stop only its own games."""

    is_host = False

    def __init__(self, torch_device: torch.device) -> None:
        self.torch_device = torch_device
        self._no_fault = self.from_host(np.array(ptx_wrapper.NO_FAULT))
        self._fault = self._no_fault.clone()
        self._options: dict[Game, Records] = {}
        self._last_runs: dict[int, tuple[GameKernel, Game | None, tuple[Any, ...]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last_runs": {}}

    # Arrays

    @contextmanager
    def _allocating(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError as error:
            cause = str(error).partition(" Of the allocated")[0]
            raise UsageError(f"the games do not fit on the GPU: use fewer. {cause}") from None

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        if isinstance(dtype, np.dtype) and dtype.names:
            return Records(self.empty((*shape, aligned(dtype).itemsize), np.uint8), dtype)
        with self._allocating():
            return torch.empty(shape, dtype=_torch_dtype(np.dtype(dtype)), device=self.torch_device)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> torch.Tensor:
        return self.empty(shape, dtype).zero_()

    def from_host(self, array: Array) -> DeviceArray:
        if array.dtype.names:
            rows = array.astype(aligned(array.dtype), copy=False)[:, None].view(np.uint8)
            return Records(self.from_host(rows), array.dtype)
        with self._allocating():
            return torch.tensor(array, device=self.torch_device)

    def to_host(self, array: DeviceArray) -> Array:
        if isinstance(array, Records):
            records = self.to_host(array.data).view(aligned(array.dtype))[:, 0]
            return records.astype(array.dtype, copy=False).view(array.dtype)
        return array.to("cpu", copy=True).numpy()

    def put(self, records: Records, where: Array, values: Array) -> None:
        records.data[self.from_host(where)] = self.from_host(values).data

    def as_rows(self, masks: torch.Tensor) -> Records:
        return Records(masks.view(torch.uint8), bits.row_dtype(masks.shape[1]))

    def hand_out(self, array: torch.Tensor) -> torch.Tensor:
        return array

    def from_tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach().contiguous()

    def take_in(self, values: Any, what: str, size: int, dtype: DTypeLike) -> torch.Tensor:
        require_on(self.torch_device, values, what)
        is_bool = values.dtype == torch.bool
        if values.is_floating_point() or is_bool != (dtype is np.bool_):
            wanted = "bools" if dtype is np.bool_ else "integers"
            raise UsageError(f"{what} must be {wanted}, not {values.dtype}")
        if values.shape != (size,):
            raise UsageError(f"{what} must have shape ({size},), not {tuple(values.shape)}")
        return values.to(_torch_dtype(np.dtype(dtype))).contiguous()

    # Kernels

    def is_capturing(self) -> bool:
        return torch.cuda.is_current_stream_capturing()

    def bind(self, kernel: GameKernel, game: Game | None) -> Loop:
        return functools.partial(self._run, kernel, game)

    def _run(
        self, kernel: GameKernel, game: Game | None, first: int, end: int, *arguments: Any
    ) -> int:
        """Launch a kernel for the games before `end`. If `end` is 0, only load the kernel."""
        assert first == 0
        passed = arguments
        if game is not None:
            if game not in self._options:
                self._options[game] = self.from_host(game.rule_options)
            passed = (self._options[game], *arguments)
        layouts = tuple(map(_layout, passed, kernel.uses))
        # Games that are equal may still have other rules, after a notebook has redefined them.
        rules = None if game is None else game.bind(kernel.loop, *kernel.parts).func
        key = (type(self), self.torch_device, kernel, rules, layouts)
        if key not in _loaded:
            _loaded[key] = (self._load(kernel, game, layouts), next(_kernel_ids))
        launcher, kernel_id = _loaded[key]
        if end:
            self._last_runs[kernel_id] = (kernel, game, arguments)
            self._launch(launcher, end, kernel_id, passed, layouts)
        return end

    def _load(self, kernel: GameKernel, game: Game | None, layouts: Sequence[Argument]) -> Launcher:
        from envs.batch.cuda_driver import LoadedKernel

        return LoadedKernel(ptx_of(kernel, game, layouts), self.torch_device)

    def _launch(
        self,
        launcher: Launcher,
        games: int,
        kernel_id: int,
        arguments: Sequence[Any],
        layouts: Sequence[Argument],
    ) -> None:
        parameters: list[int | float] = [games, self._fault.data_ptr(), kernel_id]
        for argument, layout in zip(arguments, layouts, strict=True):
            if layout.use is None:
                parameters.append(argument if isinstance(argument, float) else int(argument))
                continue
            tensor = argument.data if isinstance(argument, Records) else argument
            assert tensor.is_contiguous()
            parameters += [tensor.data_ptr(), *tensor.shape[: layout.free_axes]]
        launcher.launch(games, parameters)

    def take_fault(self) -> Fault | None:
        """Wait for the GPU, and return and clear the fault of a kernel, if there is one.

        The CPU repeats the kernel for the game that failed, so that a rule's own error is raised.
        """
        fault = self._fault.tolist()
        if not fault[ptx_wrapper.ALLOWED_KERNEL]:
            return None
        self._fault.copy_(self._no_fault)
        index = fault[ptx_wrapper.FAILED_GAME]
        kernel, game, arguments = self._last_runs[fault[ptx_wrapper.FAILED_KERNEL]]
        # The kernel's last parameters are those that the caller has passed.
        copies = [
            argument if use is None else self.to_host(argument)
            for argument, use in zip(arguments, kernel.uses[-len(arguments) :], strict=True)
        ]
        if HOST.bind(kernel, game)(index, index + 1, *copies) != index:
            raise UsageError(f"slot {index}: a rule raised an error on the GPU")
        return Fault(kernel, index)


def _layout(argument: Any, use: Use | None) -> Argument:
    """Describe an argument's type and shape, as the compiler needs them."""
    if use is None:
        return Argument(np.dtype(type(argument)), None)
    if isinstance(argument, Records):
        return Argument(aligned(argument.dtype), use)
    # The sizes of the first axes are passed at each launch, and the others are compiled in.
    free_axes = 2 if use is Use.COLUMN else 1
    return Argument(_numpy_dtype(argument.dtype), use, tuple(argument.shape[free_axes:]))


def ptx_of(kernel: GameKernel, game: Game | None, layouts: Sequence[Argument]) -> str:
    """Return a kernel's PTX for a game.

    Raises:
        UsageError: If one of the game's rules cannot run on a GPU. The message names it.
    """
    modules = () if game is None else tuple(map(game.part, kernel.parts))
    try:
        return ptx.to_ptx(kernel, modules, layouts)
    except ptx.NotOnGpuError:
        if game is not None:
            _refuse_rules(game)
        raise


def _refuse_rules(game: Game) -> None:
    """Compile each rule alone, to find the one that cannot run on a GPU."""
    s = numba.from_dtype(aligned(game.dtype))
    options = numba.from_dtype(aligned(game.rule_options.dtype))
    signatures = {
        ("rules", "is_chance"): (s,),
        ("rules", "is_over"): (s,),
        ("rules", "legal_actions"): (s, options, numba.int64[::1]),
        ("rules", "act"): (s, options, numba.int64),
        ("rules", "count_tickets"): (s, options),
        ("rules", "ticket_outcome"): (s, options, numba.int64),
        ("rules", "resolve"): (s, options, numba.int64),
        ("observation", "observe"): (s, options, numba.int64, numba.float32[::1]),
        ("features", "features"): (s, options, numba.float32[::1]),
    }
    for (part, name), signature in signatures.items():
        if part not in game.parts:
            continue
        try:
            ptx.compile_for_gpu(getattr(game.part(part), name), signature, is_checked=True)
        except ptx.NotOnGpuError as error:
            raise UsageError(
                f"the rule {name} of {game.name} cannot run on a GPU: it, or a helper that it "
                f"calls, {error}. Change that, or use the device cpu."
            ) from None
