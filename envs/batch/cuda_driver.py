"""Loads PTX into NVIDIA's driver, and launches it on torch's current stream."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from cuda.bindings import driver

from envs.engine.ptx_wrapper import BLOCK, ENTRY
from envs.support import UsageError

_LEAST_CAPABILITY = (7, 5)
_TOO_OLD = ("CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "CUDA_ERROR_JIT_COMPILER_NOT_FOUND")


def _call(function: Any, *arguments: Any) -> Any:
    """Call the driver, and return its result if it has one."""
    status, *results = function(*arguments)
    if status.name in _TOO_OLD:
        raise UsageError(f"the NVIDIA driver cannot compile the games ({status.name}): update it")
    if status.name == "CUDA_ERROR_OUT_OF_MEMORY":
        raise UsageError("the GPU has no memory left for the games' kernels")
    if status.name != "CUDA_SUCCESS":
        raise RuntimeError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None


class LoadedKernel:
    """A kernel on one GPU. A CUDA graph can capture its launches.

    Raises:
        UsageError: If the GPU or its driver is too old.
    """

    def __init__(self, ptx: str, device: torch.device) -> None:
        capability = torch.cuda.get_device_capability(device)
        if capability < _LEAST_CAPABILITY:
            raise UsageError(
                f"the games need a GPU of compute capability 7.5 or more, and "
                f"{torch.cuda.get_device_name(device)} has {capability[0]}.{capability[1]}"
            )
        self._device = device
        _call(driver.cuInit, 0)
        # torch works in each GPU's primary context too.
        gpu = _call(driver.cuDeviceGet, device.index)
        self._context = _call(driver.cuDevicePrimaryCtxRetain, gpu)
        with self._in_context():
            self._module = _call(driver.cuModuleLoadData, ptx.encode() + b"\0")
            self._function = _call(driver.cuModuleGetFunction, self._module, ENTRY.encode())

    @contextmanager
    def _in_context(self) -> Iterator[None]:
        """Make the kernel's GPU current, whichever one this thread has used last."""
        _call(driver.cuCtxPushCurrent, self._context)
        try:
            yield
        finally:
            _call(driver.cuCtxPopCurrent)

    def launch(self, games: int, parameters: Sequence[int | float]) -> None:
        """Start a thread for each of `games`. It returns before they have run."""
        num_blocks = (games + BLOCK - 1) // BLOCK
        grid = (num_blocks, 1, 1)
        block = (BLOCK, 1, 1)
        types = tuple(
            ctypes.c_double if isinstance(value, float) else ctypes.c_int64 for value in parameters
        )
        stream = torch.cuda.current_stream(self._device).cuda_stream
        packed = (tuple(parameters), types)
        with self._in_context():
            # The two zeros ask for no dynamic shared memory, and for no extra launch options.
            _call(driver.cuLaunchKernel, self._function, *grid, *block, 0, stream, packed, 0)
