"""One training step with the prior: packed, beside transformers' eager model padded to 263."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from tokenizers.models import WordPiece
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from workloads.batching import Batch, Part, Rows, Tokens, token_table
from workloads.benchmarks.timing import OURS, Comparison, Say, compare
from workloads.devices import best_device, mixed_precision, precision
from workloads.examples import Example, Span, Split
from workloads.models.cpu_kernels import use_cpu_kernels
from workloads.models.transformer import TransformerClassifier, TransformerSettings
from workloads.objective import Objective
from workloads.penalties.prior import PriorSettings
from workloads.rationales import Targets

BATCH_SIZE = 32
PADDED_LENGTH = 263  # 250 of text, 10 of topic and 3 special tokens
ANNOTATED = 9  # of 32, as in VAST reduced to 10%: the most that any data setting has
LAMBDA = 16384

# The length in BERT's tokens of VAST's training inputs, at every fifth percentile.
_LENGTH_QUANTILES = [7, 59, 67, 73, 79, 85, 92, 98, 106, 113, 121, 128, 137, 146, 156, 168, 178, 191, 209, 228, 263]  # fmt: skip # noqa: E501
_LABELS = ("con", "pro", "neutral")


def encoder_step(repeats: int | None, say: Say) -> Comparison:
    steps = Steps({"model_type": "bert"}, best_device())  # the default configuration is BERT-base
    task = (
        f"BERT-base with the prior, forward and backward: {BATCH_SIZE} examples of "
        f"{np.mean(steps.batch.lengths):.0f} tokens on average, {ANNOTATED} annotated, "
        f"in {precision(steps.model.device)}"
    )
    baseline = f"transformers, eager, padded to {PADDED_LENGTH}"
    contenders: dict[str, Callable[[], object]] = {
        OURS: steps.packed,
        baseline: partial(steps.padded, steps.eager),
    }
    if steps.model.device.type == "cpu":  # this one shows what packing alone is worth
        use_cpu_kernels(tuned := copy.deepcopy(steps.eager))
        contenders["the same, with xstance's CPU layers"] = partial(steps.padded, tuned)
    return compare(task, contenders, steps.model.device, repeats, say)


class Steps:
    """The same step, on the same weights and batch, done both ways. Each returns its loss."""

    def __init__(self, config: dict[str, Any], device: torch.device) -> None:
        from transformers import AutoConfig, AutoModel

        from workloads.models.transformer.encoder import PackedEncoder

        torch.manual_seed(0)
        self.eager = AutoModel.from_config(
            AutoConfig.for_model(**config), attn_implementation="eager"
        )
        self.eager.to(device).train()
        encoder, no_tokenizer = PackedEncoder(copy.deepcopy(self.eager)), Tokenizer(WordPiece())
        self.model = TransformerClassifier(TransformerSettings(), _LABELS, encoder, no_tokenizer, 0)
        self.model.to(device).train()
        rows = _rows(vocabulary=self.eager.config.vocab_size)
        prior = PriorSettings.model_validate({"lambda": LAMBDA})
        self.objective = Objective(self.model, rows, {"prior": prior})
        self.batch = rows.batch(np.arange(len(rows)), device)
        self.grid = _padded(self.batch, Targets.of(rows))

    def packed(self) -> Tensor:
        """What a trial does."""
        loss = self.objective.backward(self.batch.indices)["loss"]
        self.model.zero_grad()
        return loss

    def padded(self, encoder: nn.Module) -> Tensor:
        """What a user of transformers would write."""
        ids, segments, real, text, topic, oracle, gamma = self.grid
        with mixed_precision(ids.device):
            output = encoder(ids, real, segments, output_attentions=True)
        states = output.last_hidden_state.float()
        means = [(states * m[..., None]).sum(1) / m.sum(1, keepdim=True) for m in (text, topic)]
        logits = self.model.head(torch.cat(means, dim=1))

        attention = sum(layer.float().mean(1) for layer in output.attentions)  # [B, queries, keys]
        maw = (attention * real[..., None]).sum(1) * text
        errors = gamma * (maw / maw.sum(1, keepdim=True) - oracle).square()
        prior = (errors.sum(1) / gamma.sum(1).clamp(min=1)).mean()
        loss = F.cross_entropy(logits, self.batch.labels) + LAMBDA * prior
        loss.backward()
        encoder.zero_grad()
        self.model.zero_grad()
        return loss.detach()


def _rows(vocabulary: int) -> Rows:
    """Random tokens, each one letter wide, at evenly spaced quantiles of VAST's lengths."""
    rng = np.random.default_rng(0)
    levels = (np.arange(BATCH_SIZE) + 0.5) / BATCH_SIZE
    lengths = np.interp(levels, np.linspace(0, 1, len(_LENGTH_QUANTILES)), _LENGTH_QUANTILES)
    lengths = lengths.round().astype(int)
    annotated = np.linspace(0, BATCH_SIZE - 1, ANNOTATED).round()
    examples, tokenised = [], []
    for number, length in enumerate(lengths):
        rationale = (Span(1, length // 4),) if number in annotated else None
        examples.append(Example(str(number), "x" * length, _LABELS[number % 3], None, rationale))
        layout = [Part.SPECIAL, Part.TEXT, Part.SPECIAL, Part.TOPIC, Part.SPECIAL]
        parts = np.repeat(layout, [1, length - 6, 1, 3, 1]).astype(np.int8)
        places = np.arange(length, dtype=np.int32)
        ids = rng.integers(1, vocabulary, length, dtype=np.int32)
        segments = (places >= length - 4).astype(np.int8)
        tokenised.append(Tokens(ids, segments, parts, parts != Part.SPECIAL, places, places + 1))
    return Rows.of(Split.of(examples), _LABELS, token_table(tokenised))


def _padded(batch: Batch, targets: Targets) -> list[Tensor]:
    def pad(values: Tensor) -> Tensor:
        rows = pad_sequence(list(values.split(batch.lengths)), batch_first=True)
        return F.pad(rows, (0, PADDED_LENGTH - rows.size(1)))

    masks = [torch.ones_like(batch.parts), batch.parts == Part.TEXT, batch.parts == Part.TOPIC]
    return [
        pad(each)
        for each in (batch.token_ids, batch.segments, *masks, *targets.along(batch).float())
    ]
