"""Repeat a training step on a GPU without Python overhead."""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

_WARM_UP_CALLS = 3  # in which PyTorch allocates the optimisers' state and selects its kernels


class GraphedFunction:
    """Runs `function` as one CUDA graph for as long as its arguments stay the same.

    The nets are so small that launching their kernels one by one takes longer than running them.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function, self._stream = function, torch.cuda.Stream()
        self._arguments: Hashable = None
        self._repeat_count = 0
        self._graph: Any = None
        self._result = torch.empty(0)

    def __call__(self, *arguments: Hashable) -> Tensor:
        self._repeat_count = self._repeat_count + 1 if arguments == self._arguments else 0
        self._arguments = arguments
        if self._repeat_count == _WARM_UP_CALLS:
            torch.cuda.synchronize()
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._function(*arguments)
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):  # a graph cannot be captured on the default stream
            if self._repeat_count < _WARM_UP_CALLS:
                self._result = self._function(*arguments)
            else:
                self._graph.replay()
        torch.cuda.current_stream().wait_stream(self._stream)
        return self._result
