"""Replaying a training step as a CUDA graph, which launches its small kernels at once."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor


class CudaGraphStep:
    """Runs a step eagerly at the first batch of each size, and replays a graph of it afterwards.

    The step must not read device values on the host, and must keep its state in tensors that it
    updates in place.
    """

    def __init__(self) -> None:
        self._stream = _get_capture_stream()
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def run_step(self, step: Callable[[Tensor], None], index: Tensor) -> None:
        """Run `step` on the samples at `index`."""
        if index.shape in self._graphs:
            graph, static_index = self._graphs[index.shape]
            static_index.copy_(index)
            graph.replay()
            return
        graph, static_index = torch.cuda.CUDAGraph(), index.clone()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            step(static_index)
        # Capturing records the kernels without running them.
        with torch.cuda.graph(
            graph, self._memory_pool, self._stream, capture_error_mode="thread_local"
        ):
            step(static_index)
        self._graphs[index.shape] = graph, static_index


@functools.cache
def _get_capture_stream() -> torch.cuda.Stream:
    """Return one stream for the process, as cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream()
