"""The stance model in two forms: xstance's, and the baseline that plain transformers gives."""

import copy
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from tokenizers.models import WordPiece
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from workloads.benchmarks.synthetic import STANCES, stance_rows
from workloads.errors import InputError
from workloads.hardware.devices import Precision, best_precision, mixed_precision
from workloads.models.fast_paths import choose_path
from workloads.models.transformer.model import Assets
from workloads.models.transformer.tuned import TransformerSettings
from workloads.text.batching import Batch, Part
from workloads.text.rationales import Targets

BERT_BASE = {"model_type": "bert"}
MINILM_L6 = BERT_BASE | {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
LAMBDA = 16384


def require_captum(benchmark: str) -> None:
    if not find_spec("captum"):
        raise InputError(
            f"the benchmark '{benchmark}' has Captum as a baseline: pip install captum"
        )


class Baselines:
    """Holds xstance's model with random weights and a batch of VAST's lengths."""

    def __init__(self, config: dict[str, Any], device: torch.device) -> None:
        from transformers import AutoConfig, AutoModel

        torch.manual_seed(0)
        self._original = AutoModel.from_config(AutoConfig.for_model(**config))
        self.model = TransformerSettings().assemble(
            copy.deepcopy(self._original), Tokenizer(WordPiece()), STANCES, Assets(mask_id=0)
        )
        self.model.to(device).train()
        self.rows = stance_rows(vocabulary=self._original.config.vocab_size)
        self.batch = self.rows.batch(np.arange(len(self.rows)), device)
        choose_path(self.model, self.rows, self.batch.indices)

    def plain(self, attention: str) -> "PlainClassifier":
        """Copy the model into a baseline that uses one of transformers' attention functions."""
        encoder = copy.deepcopy(self._original)
        encoder.set_attn_implementation(attention)
        baseline = PlainClassifier(encoder, copy.deepcopy(self.model.head))
        return baseline.to(self.model.device).train(self.model.training)


class Padded(NamedTuple):
    """A padded batch. Each tensor is [B, length]."""

    ids: Tensor
    segments: Tensor
    real: Tensor
    text: Tensor
    topic: Tensor

    @classmethod
    def of(cls, batch: Batch, length: int | None = None) -> Self:
        masks = torch.ones_like(batch.parts), batch.parts == Part.TEXT, batch.parts == Part.TOPIC
        columns = batch.token_ids, batch.segments, *masks
        return cls(*(pad(batch, column, length) for column in columns))


def pad(batch: Batch, values: Tensor, length: int | None = None) -> Tensor:
    """Pad [T] to [B, length]. By default the length is that of the batch's longest example."""
    rows = pad_sequence(list(values.split(batch.lengths)), batch_first=True)
    return F.pad(rows, (0, length - rows.size(1))) if length else rows


class PlainClassifier(nn.Module):
    def __init__(self, encoder: Any, head: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def embed(self, ids: Tensor) -> Tensor:
        return self.encoder.get_input_embeddings()(ids)

    def forward(
        self,
        embeddings: Tensor,
        inputs: Padded,
        *,
        with_attention: bool = False,
        precision: Precision | None = None,
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Return the logits and, if asked, each layer's attention, [B, heads, queries, keys]."""
        with mixed_precision(embeddings.device, precision or best_precision(embeddings.device)):
            output = self.encoder(
                inputs_embeds=embeddings,
                attention_mask=inputs.real,
                token_type_ids=inputs.segments,
                output_attentions=with_attention,
            )
        states, parts = output.last_hidden_state.float(), (inputs.text, inputs.topic)
        means = [(states * part[..., None]).sum(1) / part.sum(1, keepdim=True) for part in parts]
        return self.head(torch.cat(means, dim=1)), output.attentions


def padded_step(
    baselines: Baselines, model: PlainClassifier, length: int | None = None, *, prior: bool = True
) -> Callable[[], Tensor]:
    """Return the baseline's training step, without the update. It returns the loss."""
    batch = baselines.batch
    inputs = Padded.of(batch, length)
    targets = Targets.of(baselines.rows).along(batch).to(batch.device).float()
    oracle, gamma = (pad(batch, each, length) for each in targets)

    def step() -> Tensor:
        logits, layers = model(model.embed(inputs.ids), inputs, with_attention=prior)
        loss = F.cross_entropy(logits, batch.labels)
        if prior:
            attention = sum(layer.float().mean(1) for layer in layers)  # [B, queries, keys]
            maw = (attention * inputs.real[..., None]).sum(1) * inputs.text
            errors = gamma * (maw / maw.sum(1, keepdim=True) - oracle).square()
            loss = loss + LAMBDA * (errors.sum(1) / gamma.sum(1).clamp(min=1)).mean()
        loss.backward()
        model.zero_grad()
        return loss.detach()

    return step
