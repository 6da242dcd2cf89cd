"""BERT-joint (Allaway and McKeown 2020): the stance model, frozen and without stopwords."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import torch

from workloads.datasets import LIKE_VAST
from workloads.models.base import Output, mask_logits
from workloads.models.transformer.model import TransformerClassifier
from workloads.models.transformer.templates import ContentTemplate, PairTemplate
from workloads.models.transformer.tuned import StanceSettings
from workloads.text.batching import Batch, Rows
from workloads.text.examples import Dataset
from workloads.text.words import NEGATIONS


class FrozenClassifier(TransformerClassifier):
    tokenizer: PairTemplate

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.encoder.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.eval()
        return self

    def with_features(self, rows: Rows) -> Rows:
        @torch.no_grad()
        def encode() -> pa.Table:
            pieces = [self.features(b, self.states(b)).cpu().numpy() for b in self.batches(rows)]
            values = np.concatenate(pieces)
            column = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
            return pa.table({"features": column})

        with self.evaluating():
            table = rows.examples.once(self._identity(), lambda: self.within_memory(encode))
        features = table["features"].chunk(0).values.to_numpy().reshape(len(rows), -1)
        return replace(rows, features=features)

    @property
    def capturable(self) -> bool:
        return False  # a step runs only the head, on cached features, which fillers do not have

    def prepare(self, batch: Batch, attention_for: Sequence[int] = ()) -> Any:
        return super().prepare(batch, attention_for) if batch.features is None else None

    def forward(self, batch: Batch, **options: Any) -> Output:
        """Run the head alone on cached features, unless the caller needs the encoder's pass."""
        needs_encoder = options.get("embeddings") is not None or options.get("attention_for")
        if batch.features is None or needs_encoder:
            return super().forward(batch, **options)
        logits = mask_logits(self.decide(batch.features), batch.candidates)
        return Output(logits, torch.empty(0), [])

    def _identity(self) -> list[object]:
        """Return the features' cache key. It leaves out the seed, so trials share the cache."""
        model = self.settings.kind, self.assets.digest
        return [*model, self.tokenizer.identity(), self.path.precision]


class BertJointSettings(StanceSettings):
    """BERT-joint (Allaway and McKeown 2020) trains a head on a frozen encoder."""

    name = "bert-joint"
    label = "BERT-joint"
    is_frozen = True
    other_sections: ClassVar = {}
    model_type: ClassVar[type[TransformerClassifier]] = FrozenClassifier
    template_type = ContentTemplate

    kind: str = name
    keep_negations: bool = False
    """Whether `model.stopwords: english` spares "not", "never" and the like. It matters because a
    frozen model deletes stopwords from its input."""

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        train_settings = {"train.batch_size": 64, "train.learning_rate": 1e-3}
        # These models never see a stopword, and the English list has "not", "but" and "against".
        every_word = {"model.stopwords": None, "model.keep_negations": True}
        unlike_vast = {} if data_name in LIKE_VAST else every_word
        return super().defaults(config, data_name) | train_settings | unlike_vast

    def english_stopwords(self) -> list[str]:
        kept = NEGATIONS if self.keep_negations else ()
        return [word for word in super().english_stopwords() if word not in kept]

    @property
    def title(self) -> str:
        return f"BERT-joint on {Path(self.encoder).name}"

    def why_no_attention(self) -> str | None:
        return f"the encoder of {self.kind} is frozen and its attention is not learnt"

    def identity(self, dataset: Dataset | None = None) -> dict[str, Any]:
        unused = {"encoder_dropout"}
        if self.stopwords != "english":
            unused.add("keep_negations")
        return {k: v for k, v in super().identity(dataset).items() if k not in unused}

    def footprint(self) -> Hashable:
        return super().footprint(), self.keep_negations
