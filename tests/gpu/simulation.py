"""A GPU on the CPU.

It runs the kernels' own wrappers, with a Python thread for each thread of a block.
"""

import ctypes
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np
import torch

from envs.batch.cuda import Cuda, Records
from envs.engine import ptx
from envs.engine.ptx_wrapper import BLOCK, ENTRY

_here = threading.local()
_barrier = threading.Barrier(BLOCK, timeout=60)
_CALLBACKS = {
    "read.ptx.sreg.tid.x": ctypes.CFUNCTYPE(ctypes.c_int32)(lambda: _here.thread),
    "read.ptx.sreg.ctaid.x": ctypes.CFUNCTYPE(ctypes.c_int32)(lambda: _here.block),
    "barrier0": ctypes.CFUNCTYPE(ctypes.c_int32)(_barrier.wait),
}
for _name, _callback in _CALLBACKS.items():
    llvm.add_symbol(f"simulated.{_name}", ctypes.cast(_callback, ctypes.c_void_p).value)


@functools.cache
def _threads():
    return ThreadPoolExecutor(BLOCK)


class _SimulatedKernel:
    def __init__(self, text):
        text = text.replace("llvm.nvvm.", "simulated.").replace("ptx_kernel ", "")
        machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
        self._engine.finalize_object()

    def launch(self, games, parameters):
        types = [
            ctypes.c_double if type(value) is float else ctypes.c_int64 for value in parameters
        ]
        entry = ctypes.CFUNCTYPE(None, *types)(self._engine.get_function_address(ENTRY))

        def run_thread(block, thread):
            _here.block = block
            _here.thread = thread
            entry(*parameters)

        # A GPU runs its blocks in any order, so this one runs them backwards.
        for block in reversed(range(-(-games // BLOCK))):
            list(_threads().map(run_thread, [block] * BLOCK, range(BLOCK)))


class SimulatedCuda(Cuda):
    """Its tensors are on the CPU. While `capturing` is true, it behaves as inside a CUDA graph."""

    capturing = False

    def is_capturing(self):
        return self.capturing

    def _load(self, kernel, game, layouts):
        modules = () if game is None else tuple(map(game.part, kernel.parts))
        return _SimulatedKernel(ptx.kernel_ir(kernel, modules, layouts))


class IdleCuda(SimulatedCuda):
    """It runs no kernel, so its tensors need no memory. It refuses what a capture would refuse."""

    def _load(self, kernel, game, layouts):
        return None

    def _launch(self, *arguments):
        pass

    def empty(self, shape, dtype):
        array = super().empty(shape, dtype)
        return array if isinstance(array, Records) else array.zero_()

    def from_host(self, array):
        assert not self.capturing, "a copy from the host cannot be captured"
        return super().from_host(array)

    def to_host(self, array):
        assert not self.capturing, "a copy to the host cannot be captured"
        if isinstance(array, Records):
            return np.zeros(len(array), array.dtype)
        return torch.zeros_like(array, device="cpu").numpy()

    def put(self, records, where, values):
        assert not self.capturing, "indexing by a mask cannot be captured"

    def take_fault(self):
        assert not self.capturing, "waiting cannot be captured"
