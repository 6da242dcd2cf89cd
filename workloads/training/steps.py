"""One optimiser step, either launched op by op or replayed from a CUDA graph."""

from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from workloads.hardware import cuda_graphs
from workloads.hardware.cuda_graphs import Graph, capturable
from workloads.hardware.devices import Staged, flushing_denormals, seed_generators
from workloads.models.fast_paths import Results, disagreement, failed
from workloads.text.examples import Indices
from workloads.training.objective import Inputs, Losses, Objective

_TOO_LARGE = "does not fit in the GPU's memory"


class Prepared(NamedTuple):
    """A step's inputs, built on the host."""

    indices: Indices
    pieces: list[Staged[Inputs]]
    budget: int  # the model's `tokens_at_once`, when the batch was split


class Stepper:
    """Launches each operation from Python. This is the plain path, and the only one on a CPU."""

    graphed = False  # whether any step has been replayed from a graph

    def __init__(
        self, objective: Objective, optimiser: torch.optim.Optimizer, clip_norm: float | None
    ) -> None:
        self.objective, self.model = objective, objective.model
        self.optimiser, self.clip_norm = optimiser, clip_norm

    def prepare(self, indices: Indices) -> Prepared:
        return Prepared(indices, self.objective.pieces(indices), self.model.tokens_at_once)

    @flushing_denormals()
    def step(self, prepared: Prepared, seed: int, rate: float) -> Losses:
        def backward() -> Losses:
            fits = prepared.budget == self.model.tokens_at_once
            pieces = prepared.pieces if fits else self._in_smaller_pieces(prepared.indices)
            seed_generators(seed, self.model.device)
            return self.objective.backward(pieces)

        losses = self.model.within_memory(backward)
        self.update(rate)
        return losses

    def update(self, rate: float | Tensor) -> None:
        if self.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip_norm)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()

    def _in_smaller_pieces(self, indices: Indices) -> list[Staged[Inputs]]:
        """Split the batch again after the device has run out of memory."""
        return self.objective.pieces(indices)


class GraphedStepper(Stepper):
    """Replays the forward pass, the backward pass and the update as one CUDA graph.

    A graph has fixed shapes, so batches are padded to a few token buckets, with a graph for each.
    The first batch of a shape takes the plain step, which compiles its kernels and creates the
    optimiser's state. The second is recorded.
    """

    def __init__(
        self, objective: Objective, optimiser: torch.optim.Optimizer, clip_norm: float | None
    ) -> None:
        super().__init__(objective, optimiser, clip_norm)
        self._disabled = False
        self._rate = torch.zeros((), device=self.model.device)
        self._recorder = cuda_graphs.Recorder()
        self._verified: set[int] = set()
        self._seen: set[Hashable] = set()
        self._graphs: dict[Hashable, Graph[Inputs, Losses]] = {}

    def prepare(self, indices: Indices) -> Prepared:
        budget = self.model.tokens_at_once
        if self._disabled or self.objective.rows.lengths[indices].sum() > budget:
            return super().prepare(indices)
        return Prepared(indices, [self.objective.prepare(indices, bucketed=True)], budget)

    def step(self, prepared: Prepared, seed: int, rate: float) -> Losses:
        """Take a step. The tensors that it returns are overwritten by the next one."""
        if not (graph := self._graph_for(prepared)):
            return super().step(prepared, seed, rate)
        self.graphed = True
        self._rate.fill_(rate)
        seed_generators(seed, self.model.device)  # a replay reads the generator's seed anew
        return graph.replay(prepared.pieces[0])

    def _graph_for(self, prepared: Prepared) -> Graph[Inputs, Losses] | None:
        inputs = prepared.pieces[0]
        if self._disabled or not inputs.tree.batch.fillers:
            return None
        # A penalty sends no tensors for a batch that it skips, so verify each number of tensors.
        if len(inputs.shapes) not in self._verified:
            self._verified.add(len(inputs.shapes))
            self._verify(prepared.indices)
        elif inputs.shapes in self._seen and inputs.shapes not in self._graphs:
            try:
                with capturable(self.optimiser):
                    self._graphs[inputs.shapes] = Graph(self._recorder, self._whole_step, inputs)
            except Exception as error:  # recording runs nothing, so the weights are unchanged
                self._disable_graphs(failed(error))
        self._seen.add(inputs.shapes)
        return self._graphs.get(inputs.shapes)

    def _in_smaller_pieces(self, indices: Indices) -> list[Staged[Inputs]]:
        if not self._disabled:
            self._disable_graphs(_TOO_LARGE)  # this frees the graphs' memory pool
        return super()._in_smaller_pieces(indices)

    def _whole_step(self, inputs: Inputs) -> Losses:
        losses = self.objective.compute(inputs)
        losses["loss"].backward()
        self.update(self._rate)
        return {name: loss.detach() for name, loss in losses.items()}

    def _verify(self, indices: Indices) -> None:
        """Disable graphs unless one agrees with the plain step, without dropout or an update.

        The graph is recorded on the batch in reverse order, so that it gives a wrong answer if it
        has baked in any value from the batch that it was recorded on.
        """
        objective = self.objective
        inputs = objective.prepare(indices, bucketed=True)
        reversed_inputs = objective.prepare(indices[::-1], bucketed=True)

        def one_pass(inputs: Inputs) -> Results:
            losses = objective.compute(inputs)
            losses["loss"].backward()
            gradients = [each.grad for each in self.model.parameters() if each.grad is not None]
            self.model.zero_grad()
            return {"losses": [loss.detach() for loss in losses.values()], "gradients": gradients}

        def replayed() -> Results:
            on_device = reversed_inputs.send()
            self._recorder.warm_up(lambda: one_pass(on_device))
            return Graph(self._recorder, one_pass, reversed_inputs).replay(inputs)

        with self.model.evaluating():
            try:
                # Only the losses come from the unpadded batch: other shapes round differently.
                unfilled = one_pass(objective.prepare(indices).send())["losses"]
                expected = {**one_pass(inputs.send()), "losses": unfilled}
            except torch.OutOfMemoryError:
                self._disable_graphs(_TOO_LARGE)
                return
            precision = self.model.path.precision
            if reason := disagreement(replayed, expected, precision, "the plain step"):
                self._disable_graphs(reason)

    def _disable_graphs(self, reason: str) -> None:
        self._disabled = True
        self._graphs, self._recorder = {}, cuda_graphs.Recorder()
        self.model.zero_grad()
        self.model.fallbacks.append(
            f"{self.model.settings.title} trains without CUDA graphs, because a graph {reason}."
        )


def stepper_for(
    objective: Objective, optimiser: torch.optim.Optimizer, clip_norm: float | None = None
) -> Stepper:
    return (GraphedStepper if objective.capturable else Stepper)(objective, optimiser, clip_norm)
