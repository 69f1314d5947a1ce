"""CUDA graphs, which replay all of a function's work on the GPU with one call from Python."""

from collections.abc import Callable
from typing import Any

import torch

from envs.support import users_code


class Graphed:
    """A function of tensors and numbers that runs as a CUDA graph from its second call on.

    The function must not wait for the GPU, and whatever it reads from Python is frozen. Each replay
    returns the same tensors, which it has written again. The graph is for the shapes and numbers of
    the first call, so a call with others simply runs the function.
    """

    def __init__(self, function: Callable[..., Any], device: torch.device) -> None:
        self._function = function
        self._device = device
        self._input_shapes: list[Any] | None = None  # A number stands for itself in this list.
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Any] = []
        self._outputs: Any = None

    def __call__(self, *inputs: Any) -> Any:
        input_shapes = [value.shape if torch.is_tensor(value) else value for value in inputs]
        if self._input_shapes is None:
            self._input_shapes = input_shapes
            return self._warm_up(inputs)
        if input_shapes != self._input_shapes:
            return self._function(*inputs)
        if self._graph is None:
            self._graph = self._capture(inputs)
        for kept, value in zip(self._inputs, inputs, strict=True):
            if torch.is_tensor(kept):
                kept.copy_(value)
        self._graph.replay()
        return self._outputs

    def _warm_up(self, inputs: tuple[Any, ...]) -> Any:
        """Run the function on a stream of its own, as torch asks before a capture."""
        main = torch.cuda.current_stream(self._device)
        side = torch.cuda.Stream(self._device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            outputs = self._function(*inputs)
        # The outputs belong to the side stream, which is not used again, so nothing reuses them.
        main.wait_stream(side)
        return outputs

    def _capture(self, inputs: tuple[Any, ...]) -> torch.cuda.CUDAGraph:
        """Record the function's work. None of it is done until the graph is replayed."""
        self._inputs = [value.clone() if torch.is_tensor(value) else value for value in inputs]
        graph = torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream(self._device)
        failure = "this cannot be captured in a CUDA graph, so give --cuda-graph off. It raised"
        with users_code(failure), torch.cuda.graph(graph, stream=stream):
            self._outputs = self._function(*self._inputs)
        return graph
