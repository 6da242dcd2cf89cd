"""Time an audit's faithfulness analysis against the same sums with Captum and transformers."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workloads.analyses.context import Context
from workloads.analyses.faithfulness import ERASER_PERCENTAGES, MASKED_PERCENTAGES, Faithfulness
from workloads.attributions.controls import Random
from workloads.benchmarks.baselines import pad, require_captum
from workloads.benchmarks.synthetic import BATCH_SIZE, SPECIAL_TOKENS, SST, made_up, save_tokenizer
from workloads.benchmarks.timing import OURS, Comparison, Contender, Say, compare
from workloads.hardware.devices import best_device
from workloads.models.transformer.finished import ClassifierSettings
from workloads.text.batching import Batch, Part
from workloads.text.examples import Dataset
from workloads.training.metrics import macro_f1

EXAMPLES = 64
METHODS = ("maw", "gi", "random")
MASK_ID = SPECIAL_TOKENS.index("[MASK]")


def audit(repeats: int | None, say: Say) -> list[Comparison]:
    require_captum("audit")
    audits = Audits({}, device := best_device())
    contenders: dict[str, Contender] = {
        OURS: audits.ours,
        f"Captum and transformers, in batches of {BATCH_SIZE} padded to the longest": audits.plain,
    }
    task = (
        f"The faithfulness of {', '.join(METHODS)} for DistilBERT, on {EXAMPLES} examples of "
        "SST's lengths"
    )
    return [compare(task, contenders, device, repeats, say)]


class Audits:
    """Computes the same metrics of one classifier with random weights, in two ways."""

    def __init__(self, sizes: dict[str, Any], device: torch.device, size: int = EXAMPLES) -> None:
        from transformers import AutoConfig, AutoModelForSequenceClassification

        torch.manual_seed(0)
        config = AutoConfig.for_model("distilbert", id2label={0: "a", 1: "b"}, **sizes)
        self._plain = AutoModelForSequenceClassification.from_config(config)
        dataset = Dataset.for_testing(("a", "b"), made_up(SST, size))
        with TemporaryDirectory() as folder:
            self._plain.save_pretrained(folder)
            save_tokenizer(Path(folder), SST.vocabulary)
            given = {"model.encoder": folder, "train.epochs": 0}
            model = ClassifierSettings.from_config("model", given).build(dataset)
        self.context = Context(model.placed_on(device, fast=False), dataset)
        self.rows = model.tokenise(dataset.test)
        self._plain.to(device).eval().requires_grad_(False)

    def ours(self) -> dict[str, float]:
        found = Faithfulness(methods=list(METHODS)).run(self.context)
        return {name: found.metrics[name] for name in found.headline}

    def plain(self) -> dict[str, float]:
        pieces = np.split(np.arange(len(self.rows)), range(BATCH_SIZE, len(self.rows), BATCH_SIZE))
        batches = (self.rows.batch(each, self.context.model.device) for each in pieces)
        by_method = zip(*map(self._probed, batches), strict=True)
        metrics = {}
        for method, parts in zip(METHODS, by_method, strict=True):
            classes, without, alone = (torch.cat(e, -1).cpu() for e in zip(*parts, strict=True))
            curve = [macro_f1(self.rows.labels, each.numpy()) for each in classes]
            metrics[f"auc_tp.{method}"] = float(np.trapezoid(curve, MASKED_PERCENTAGES)) / 100
            metrics[f"comprehensiveness.{method}"] = float(without.mean())
            metrics[f"sufficiency.{method}"] = float(alone.mean())
        return metrics

    def _probed(self, batch: Batch) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield each method's classes under masking, and its falls without and with the top."""
        ids, text = pad(batch, batch.token_ids), pad(batch, batch.parts == Part.TEXT)
        words = text.sum(1, keepdim=True)
        confidence, classes = self.logits(ids).softmax(1).max(1)
        all_masked = self.logits(ids.masked_fill(text, MASK_ID)).argmax(1)

        def fall(deleted: Tensor) -> Tensor:
            kept = ids.masked_fill(deleted, 0)
            kept = kept.gather(1, (kept == 0).int().argsort(dim=1, stable=True))  # close the gaps
            logits = self.logits(kept[:, : int((kept > 0).sum(1).max())])
            return confidence - logits.softmax(1).gather(1, classes[:, None])[:, 0]

        for scores in self._attributions(batch, ids):
            ranks = scores.where(text, -torch.inf).argsort(dim=1, descending=True).argsort(1)
            hidden = (ranks < words * share // 100 for share in MASKED_PERCENTAGES[1:-1])
            curve = [self.logits(ids.masked_fill(each, MASK_ID)).argmax(1) for each in hidden]
            tops = [ranks < (words * share + 99) // 100 for share in ERASER_PERCENTAGES]
            yield (
                torch.stack([classes, *curve, all_masked]),
                torch.stack([fall(top) for top in tops]).mean(0),
                torch.stack([fall(text & ~top) for top in tops]).mean(0),
            )

    def _attributions(self, batch: Batch, ids: Tensor) -> Iterator[Tensor]:
        import captum.attr

        real = ids > 0
        self._plain.set_attn_implementation("eager")
        maps = self._plain(ids, attention_mask=real, output_attentions=True).attentions
        self._plain.set_attn_implementation("sdpa")
        yield (torch.stack(maps).mean((0, 2)) * real[..., None]).sum(1)
        embeddings = self._plain.get_input_embeddings()(ids).requires_grad_()
        method = captum.attr.InputXGradient(partial(self.logits, ids))
        products = [method.attribute(embeddings, target=target) for target in (0, 1)]
        yield torch.cat(products, 2).detach().norm(dim=2)
        yield pad(batch, Random().scores(self.context.model, batch))

    def logits(self, ids: Tensor, embeddings: Tensor | None = None) -> Tensor:
        given = {"input_ids": ids} if embeddings is None else {"inputs_embeds": embeddings}
        return self._plain(**given, attention_mask=ids > 0).logits
