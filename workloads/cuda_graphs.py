"""Recording work as CUDA graphs. This is all of a graphed step that cannot run on a CPU."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch

Outputs = TypeVar("Outputs")


class Recorder:
    """Its graphs share one pool of memory, so a graph's outputs last until any is replayed."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()

    def warm_up(self, work: Callable[[], object]) -> None:
        """Run the work on the recording stream, and raise if it waits for the device.

        A wait would also fail a recording, but less cleanly.
        """
        with _on_the_recording_stream(), warnings.catch_warnings(action="ignore"):
            torch.cuda.set_sync_debug_mode("error")  # which warns that it is a prototype
            try:
                work()
            finally:
                torch.cuda.set_sync_debug_mode("default")

    def record(self, work: Callable[[], Outputs]) -> tuple[Callable[[], None], Outputs]:
        """Return a function that replays the work, and the tensors that each replay fills."""
        graph = torch.cuda.CUDAGraph()
        try:
            with _on_the_recording_stream() as stream, torch.cuda.graph(graph, self._pool, stream):
                outputs = work()
        except RuntimeError:
            # A recording that was cut short leaves the generator unable to draw outside a graph.
            generator = torch.cuda.default_generators[torch.cuda.current_device()]
            generator.graphsafe_set_state(generator.clone_state())
            raise
        return graph.replay, outputs


@contextmanager
def _on_the_recording_stream() -> Iterator[torch.cuda.Stream]:
    stream, usual = _recording_stream(), torch.cuda.current_stream()
    stream.wait_stream(usual)
    try:
        with torch.cuda.stream(stream):
            yield stream
    finally:
        usual.wait_stream(stream)


@cache
def _recording_stream() -> torch.cuda.Stream:
    """One for all the trials of a worker, because cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream()
