"""Sets the global random generators and torch's threads for a while, and then puts them back."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators of Python, numpy and torch, on the CPU and on `device`."""
    accelerators = [device] if device and device.type != "cpu" else []
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    kind = accelerators[0].type if accelerators else "cuda"
    with torch.random.fork_rng(accelerators, device_type=kind):
        torch.default_generator.manual_seed(seed)
        for accelerator in accelerators:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))  # numpy takes a 64-bit seed only as two 32-bit words.
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Let torch use `count` threads within a `with` block."""
    before = torch.get_num_threads()
    if before == count:  # Setting the number would empty torch's caches.
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
