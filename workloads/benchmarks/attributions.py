"""Time integrated gradients against Captum's, and AUC-TP's masking against transformers'."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from workloads.analyses.faithfulness import MASKED_PERCENTAGES, Perturbed
from workloads.attributions.paths import IntegratedGradients
from workloads.benchmarks.baselines import (
    BERT_BASE,
    MINILM_L6,
    Baselines,
    Padded,
    pad,
    require_captum,
)
from workloads.benchmarks.synthetic import BATCH_SIZE
from workloads.benchmarks.timing import OURS, Comparison, Contender, Say, compare
from workloads.hardware.devices import Precision, best_device

STEPS = 10  # an analysis takes 50, but each step costs the same


def attributions(repeats: int | None, say: Say) -> list[Comparison]:
    require_captum("attributions")
    device = best_device()
    name, config = ("BERT-base", BERT_BASE) if device.type == "cuda" else ("MiniLM-L6", MINILM_L6)
    ways = Attributing(Baselines(config, device))
    of = f"{name}, on {BATCH_SIZE} examples of VAST's lengths"
    shapes: dict[str, dict[str, Contender]] = {
        f"Integrated gradients in {STEPS} steps: {of}": {
            OURS: ways.integrated,
            "Captum, with fused attention, padded to the longest": ways.integrated_by_captum,
        },
        f"The classes at AUC-TP's {len(MASKED_PERCENTAGES)} levels of masking: {of}": {
            OURS: ways.masked,
            "transformers, with fused attention, padded to the longest": ways.masked_plainly,
        },
    }
    return [compare(task, each, device, repeats, say) for task, each in shapes.items()]


class Attributing:
    """Computes the same results from the same weights, with xstance and with the baselines."""

    def __init__(self, baselines: Baselines) -> None:
        self.model, self.rows = baselines.model.eval().requires_grad_(False), baselines.rows
        self.plain = baselines.plain("sdpa").requires_grad_(False)
        self.inputs = Padded.of(baselines.batch)
        self.scores = torch.rand(len(baselines.batch.owners), device=self.model.device)
        self.padded_scores = pad(baselines.batch, self.scores)

    def integrated(self) -> Tensor:
        """Return each token's integrated gradient, [T]."""
        scores = partial(IntegratedGradients(steps=STEPS).scores, self.model)
        return torch.cat([scores(batch) for batch in self.model.batches(self.rows)])

    def integrated_by_captum(self) -> Tensor:
        import captum.attr

        embeddings = self.plain.embed(self.inputs.ids)
        classes = self._logits(embeddings).argmax(1)
        in_float32 = partial(self._logits, precision="float32")  # as xstance does for gradients
        signed = captum.attr.IntegratedGradients(in_float32).attribute(
            embeddings, target=classes, n_steps=STEPS, internal_batch_size=len(classes)
        )
        return signed.sum(2).abs()[self.inputs.real > 0]

    def masked(self) -> Tensor:
        """Return the predicted class at each level of masking, [percentages, B]."""
        classes = []
        for batch in self.model.batches(self.rows):
            scores = self.scores[torch.from_numpy(self.rows.places(batch.indices))]
            classes.append(Perturbed(self.model, batch).classes_along_the_curve(scores).T)
        return torch.cat(classes, dim=1)

    def masked_plainly(self) -> Tensor:
        ordinary = self.inputs.text | self.inputs.topic
        ranks = self.padded_scores.where(ordinary, -np.inf).argsort(1, descending=True).argsort(1)
        classes = []
        for percentage in MASKED_PERCENTAGES:
            hidden = ranks < ordinary.sum(1, keepdim=True) * percentage // 100
            ids = self.inputs.ids.masked_fill(hidden, self.model.mask_id or 0)
            classes.append(self._logits(self.plain.embed(ids)).argmax(1))
        return torch.stack(classes)

    def _logits(self, embeddings: Tensor, precision: Precision | None = None) -> Tensor:
        return self.plain(embeddings, self.inputs, precision=precision)[0]
