"""Recording work as CUDA graphs. This is all of a graphed step that cannot run on a CPU."""

import warnings
from collections.abc import Callable
from typing import TypeVar

import torch

Outputs = TypeVar("Outputs")


class Recorder:
    """Its graphs share one pool of memory, so a graph's outputs last until any is replayed."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        # They go together: destroying one frees the cuBLAS workspace that the others use.
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def warm_up(self, work: Callable[[], object]) -> None:
        """Run the work, and raise if it waits for the device.

        A wait would also fail a recording, but that leaves the recording's memory taken.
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
            # A recording that is cut short stays on its stream, and its generator cannot draw.
            torch.cuda.set_stream(usual)
            generator = torch.cuda.default_generators[torch.cuda.current_device()]
            generator.graphsafe_set_state(generator.clone_state())
            raise
        self._graphs.append(graph)
        return graph.replay, outputs
