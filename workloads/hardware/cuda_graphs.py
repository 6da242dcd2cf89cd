"""Record work as CUDA graphs. Only `Recorder` needs a GPU."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch

from workloads.hardware.devices import Staged, Tree
from workloads.hardware.torch_private import default_cuda_generator

Outputs = TypeVar("Outputs")


class Recorder:
    """Records graphs that share one memory pool, so any replay may overwrite any outputs."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        # Keep all alive together: destroying one frees the cuBLAS workspace that the others use.
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def warm_up(self, work: Callable[[], object]) -> None:
        """Run the work once, and raise if it synchronises with the device.

        That would also make a recording fail, but a failed recording leaks its memory.
        """
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.set_sync_debug_mode("error")  # which warns that it is a prototype
            try:
                work()
            finally:
                torch.cuda.set_sync_debug_mode("default")

    def record(self, work: Callable[[], Outputs]) -> tuple[Callable[[], None], Outputs]:
        """Return a function that replays the work, and the tensors that each replay fills."""
        graph, usual = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph, self._pool):
                outputs = work()
        except RuntimeError:
            # A failed recording leaves its own stream current, and the generator unable to draw.
            torch.cuda.set_stream(usual)
            generator = default_cuda_generator()
            generator.graphsafe_set_state(generator.clone_state())
            raise
        self._graphs.append(graph)
        return graph.replay, outputs


class Graph(Generic[Tree, Outputs]):
    """A function recorded once, which can be replayed on any inputs of the same shapes."""

    def __init__(
        self, recorder: Recorder, function: Callable[[Tree], Outputs], like: Staged[Tree]
    ) -> None:
        self._buffer = like.buffer.to(like.device, copy=True)
        inputs = like.views_of(self._buffer)
        self._replay, self._outputs = recorder.record(lambda: function(inputs))

    def replay(self, inputs: Staged[Tree]) -> Outputs:
        self._buffer.copy_(inputs.buffer, non_blocking=True)
        self._replay()
        return self._outputs


@contextmanager
def capturable(optimiser: torch.optim.Optimizer) -> Iterator[None]:
    """Let fused Adam be recorded. The flag does not change what it computes."""
    for group in optimiser.param_groups:
        group["capturable"] = True
    try:
        yield
    finally:
        for group in optimiser.param_groups:
            group["capturable"] = False
