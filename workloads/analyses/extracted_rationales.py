"""Train a generator to extract the few tokens that let the classifier keep its answer.

These rationales come from a model, and are unrelated to the human rationales in the data.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from workloads.analyses import figures
from workloads.analyses.base import ExampleAnalysis, Measured
from workloads.analyses.context import Context
from workloads.analyses.measures import Measure
from workloads.attributions.attention import MeanAttention
from workloads.attributions.controls import Random
from workloads.hardware.devices import seed_generators
from workloads.models.base import Classifier
from workloads.models.lstm.encoder import LstmEncoder
from workloads.registry import Better, MetricKind
from workloads.text.batching import Batch, Part, Rows, similar_length_batches
from workloads.text.examples import Dataset

_BATCH_SIZE = 32
_LEARNING_RATE = 5e-3
_DRAWS = 2  # masks for each example in training; each is the other's baseline
_WARM_UP = 0.6  # the share of the epochs whose loss is lenient; on data with topics, all are
_CONFIDENT_LOGIT = 1.0  # a lenient loss penalises the logits above this
_CONFIDENCE_WEIGHT = 0.1


class Generator(nn.Module):
    """A BiLSTM over the classifier's own embeddings. It sees the topic, and masks the passage."""

    def __init__(self, inputs: int, units: int, scale: float) -> None:
        super().__init__()
        self.scale = scale  # models' embeddings differ in size a hundredfold
        self.topic = nn.Linear(inputs, inputs, bias=False)
        self.match = nn.Parameter(torch.randn(inputs))  # added to a word that the topic has too
        self.lstm = LstmEncoder(inputs, 2 * units, bidirectional=True, orthogonal=False)
        self.keep = nn.Linear(2 * units, 1)

    def forward(self, batch: Batch, embeddings: Tensor) -> Tensor:
        """Return each token's logit for being kept, [T]."""
        inputs = embeddings / self.scale
        topics = self.topic(batch.mean_by_example(inputs, batch.parts == Part.TOPIC))
        words = batch.token_ids * len(batch) + batch.owners  # the same only within one example
        matches = torch.isin(words, words[batch.parts == Part.TOPIC]).unsqueeze(1) * self.match
        inputs = inputs + matches + topics.index_select(0, batch.owners)
        states = self.lstm(inputs, batch.lengths).states
        return self.keep(states).squeeze(1)


class ExtractedRationales(ExampleAnalysis):
    """Does attention fall on the few words that suffice for the prediction?

    A generator learns which tokens of a text to keep, and the others are masked. These rationales
    are a model's, and not people's. From one seeded draw for each test example, the metrics are the
    share of tokens kept, the share of the whole text's attention that lies on them, and the
    accuracy from them alone.

    Read the share of attention beside the length. If masking costs a model more than `sparsity`
    rewards, every token is kept, and with it all the attention. If a model hardly needs the text,
    none is. Change `sparsity` in either case.

    The generator is a BiLSTM over the classifier's embeddings. It sees the topic and which words
    occur there too, and masks it only if rationales cover it. It is trained by REINFORCE against
    the frozen classifier, with the reward `sparsity` × the share dropped − cross-entropy. For the
    first 60% of the epochs, and throughout on data with topics, the cross-entropy is capped at that
    of a guess and logits above 1 are penalised. Without that, it keeps every word of bAbI.
    """

    name = "extracted-rationales"
    metrics: ClassVar = {
        "extracted_rationales.length": MetricKind("Rationale length", Better.LOWER),
        "extracted_rationales.attention": MetricKind("Rationale attention", Better.HIGHER),
        "extracted_rationales.accuracy": MetricKind("Rationale accuracy", Better.HIGHER),
    }

    units: int = Field(64, gt=0, le=4096)
    """The generator's width in each direction."""
    epochs: int = Field(5, gt=0, le=1000)
    """The number of epochs for which the generator is trained."""
    sparsity: float = Field(0.2, ge=0)
    """The reward for dropping every token."""
    training_examples: PositiveInt = 20_000
    """The most examples that the generator is trained on."""

    def passes_per_example(self) -> int:
        return 1 + MeanAttention().passes

    def passes(self, dataset: Dataset) -> int:
        training = min(len(dataset.train), self.training_examples) * self.epochs * (1 + _DRAWS)
        return training + super().passes(dataset)

    def measure(self, context: Context, rows: Rows) -> Measured:
        kept, predicted = self._extract(context, self._train(context), rows)
        attention = rows.of_passages(context.attributions(MeanAttention(), rows))
        masks = rows.of_passages(kept)
        lengths = [mask.mean() if len(mask) else np.nan for mask in masks]
        attended = [
            a @ m / a.sum() if a.any() else np.nan for a, m in zip(attention, masks, strict=True)
        ]
        values = {"length": lengths, "attention": attended, "accuracy": predicted == rows.labels}
        measures = [
            Measure(f"extracted_rationales.{name}", None, np.array(each, np.float64))
            for name, each in values.items()
        ]

        captions = ("tokens kept", "attention on them", "accuracy from them")
        shown = [replace(m, method=name) for m, name in zip(measures, captions, strict=True)]
        title = f"Extracted rationales, mean ± SE of {len(rows):,} test examples"
        tokens = [context.model.spell(ids.tolist()) for ids in rows.of_passages(rows.tokens.ids)]
        table = {"id": rows.examples.table["id"], "tokens": tokens, "kept": masks}
        return Measured(
            measures,
            measures,
            {"extracted_rationales": figures.bars(title, {"Share": shown})},
            {"extracted_rationales": pa.table(table)},
        )

    def _train(self, context: Context) -> Generator:
        model = context.model
        rows = model.tokenise(context.dataset.train.sample(self.training_examples, self.seed))
        seed_generators(self.seed, model.device)
        typical = model.embed(rows.batch(np.arange(len(rows))[:_BATCH_SIZE], model.device))
        scale = typical.square().mean().sqrt().item() or 1.0
        generator = Generator(typical.size(1), self.units, scale).to(model.device)
        optimiser = torch.optim.Adam(generator.parameters(), _LEARNING_RATE, fused=True)
        rng = np.random.default_rng(self.seed)
        for epoch in range(self.epochs):
            lenient = context.dataset.paired or epoch + 1 <= _WARM_UP * self.epochs
            for indices in similar_length_batches(rows.lengths, _BATCH_SIZE, rng):
                # Drawn for the whole batch, so that how it is cut into pieces plays no part.
                draws = torch.from_numpy(rng.random((_DRAWS, rows.lengths[indices].sum())))
                for piece in model.batches(rows, indices):
                    own, draws = draws.tensor_split([len(piece.owners)], dim=1)
                    loss = self.loss(model, generator, piece, own.to(model.device), lenient)
                    (loss / len(indices)).backward()
                optimiser.step()
                optimiser.zero_grad()
                context.progress(len(indices) * (1 + _DRAWS))
        return generator.eval()

    def loss(
        self, model: Classifier, generator: Generator, batch: Batch, draws: Tensor, lenient: bool
    ) -> Tensor:
        """Return a loss whose expected gradient is that of Σ cross-entropy + sparsity · kept.

        `kept` is the share of tokens kept, whose gradient is exact. The cross-entropy's is
        estimated by REINFORCE, with masks sampled from the uniform `draws`.

        A text that is masked at random can mislead the classifier more than an empty one, which
        drives a new generator to keep everything or nothing. So a lenient loss caps the
        cross-entropy at that of a guess, and penalises confident logits.
        """
        text = batch.in_passage
        logits = generator(batch, model.embed(batch))  # [T]
        costs, log_likelihoods = [], []
        for draw in draws:
            kept = draw < logits.sigmoid()
            outputs = _classify(model, batch, kept)
            costs.append(F.cross_entropy(outputs, batch.labels, reduction="none"))
            by_token = F.logsigmoid(logits.where(kept, -logits))
            log_likelihoods.append(batch.sum_by_example(by_token * text))

        ceiling = np.log(len(model.labels)) if lenient else np.inf
        capped = torch.stack(costs).clamp(max=ceiling)  # [draws, B]
        advantages = capped - capped.mean(0)
        reinforce = (advantages * torch.stack(log_likelihoods)).sum() / (_DRAWS - 1)
        shares = batch.mean_by_example(logits.sigmoid().unsqueeze(1), text)
        excess = (logits - _CONFIDENT_LOGIT).relu().square()
        confidence = batch.mean_by_example(excess.unsqueeze(1), text)
        confidence_weight = _CONFIDENCE_WEIGHT if lenient else 0.0
        return reinforce + self.sparsity * shares.sum() + confidence_weight * confidence.sum()

    @torch.no_grad()
    def _extract(
        self, context: Context, generator: Generator, rows: Rows
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw one seeded mask for each example. Return the masks and the predicted classes."""
        draws = context.attributions(Random(seed=self.seed), rows)
        kept, predicted = np.empty(len(draws), np.bool_), np.empty(len(rows), np.int64)
        for batch in context.batches(rows, passes=1):
            places = rows.places(batch.indices)
            chances = generator(batch, context.model.embed(batch)).sigmoid()
            drawn = torch.from_numpy(draws[places]).to(batch.device) < chances
            kept[places] = drawn.cpu()
            predicted[batch.indices] = _classify(context.model, batch, drawn).argmax(1).cpu()
        return kept, predicted


@torch.no_grad()
def _classify(model: Classifier, batch: Batch, kept: Tensor) -> Tensor:
    hidden = batch.in_passage & ~kept
    return model(model.masked(batch, hidden)).logits
