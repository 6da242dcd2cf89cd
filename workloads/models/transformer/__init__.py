"""The stance model of Jayaram and Allaway (2021): an encoder, two means and a small head."""

import json
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import torch
from pydantic import Field, PositiveInt
from tokenizers import Tokenizer
from torch import Tensor, nn

from workloads.batching import Batch, Part
from workloads.datasets.store import DataStore
from workloads.devices import mixed_precision
from workloads.errors import InputError
from workloads.examples import Dataset
from workloads.files import is_address
from workloads.models.base import Classifier, ModelSettings, Output, Pretrained, among
from workloads.models.transformer.hub import describe_encoder, locate_encoder
from workloads.models.transformer.subwords import SubwordTokenizer
from workloads.settings import Probability

if TYPE_CHECKING:
    from workloads.models.transformer.encoder import PackedEncoder
    from workloads.models.transformer.packing import Packing


class TransformerSettings(ModelSettings):
    kind: Literal["transformer"] = "transformer"
    encoder: str = Field("google-bert/bert-base-uncased", min_length=1)
    encoder_dropout: Probability | None = None
    max_text_tokens: PositiveInt = 250
    max_topic_tokens: PositiveInt = 10
    dropout: Probability = 0.2046
    hidden_size: int = Field(283, gt=0, le=65536)

    @property
    def title(self) -> str:
        return Path(self.encoder).name

    def identity(self, dataset: Dataset | None = None) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True, exclude={"encoder"}) | {"kind": self.kind}

    def footprint(self) -> Hashable:
        return self.encoder, self.max_text_tokens, self.max_topic_tokens

    def pretrained(self, dataset: Dataset, store: DataStore) -> Pretrained:
        name = str(store.local(self.encoder)) if is_address(self.encoder) else self.encoder
        return describe_encoder(locate_encoder(name, download=store.may_download))

    def build(
        self, dataset: Dataset, pretrained: Pretrained | None = None
    ) -> "TransformerClassifier":
        # Importing transformers takes seconds, which planning a sweep need not spend.
        from workloads.models.transformer.encoder import load_pretrained

        files = pretrained.files if pretrained else ()
        folder = files[0].parent if files else locate_encoder(self.encoder)
        if pretrained and describe_encoder(folder).digest != pretrained.digest:
            raise RuntimeError(f"'{self.encoder}' here is not what the sweep was planned with")
        parts = load_pretrained(folder, self.encoder, self.encoder_dropout)
        model = TransformerClassifier(self, dataset.labels, *parts)
        if model.tokenizer.longest > model.encoder.longest:
            raise InputError(
                f"model.max_text_tokens: with the topic and special tokens an input may have "
                f"{model.tokenizer.longest} tokens, but '{self.encoder}' takes at most "
                f"{model.encoder.longest}"
            )
        return model

    def rebuild(self, folder: Path, labels: tuple[str, ...]) -> "TransformerClassifier":
        from workloads.models.transformer.encoder import PackedEncoder

        assets = json.loads((folder / "encoder.json").read_text())
        encoder = PackedEncoder.untrained(assets["config"])
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        return TransformerClassifier(self, labels, encoder, tokenizer, assets["mask_id"])


class TransformerClassifier(Classifier):
    token_budget: ClassVar = {"cpu": 2048, "cuda": 16384}
    tokenizer: SubwordTokenizer

    def __init__(
        self,
        settings: TransformerSettings,
        labels: tuple[str, ...],
        encoder: "PackedEncoder",
        tokenizer: Tokenizer,
        mask_id: int,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.labels = labels
        self.mask_id = mask_id
        self.tokenizer = SubwordTokenizer(
            tokenizer, settings.max_text_tokens, settings.max_topic_tokens
        )
        self.encoder = encoder
        self.head = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Linear(2 * encoder.width, settings.hidden_size, bias=False),
            nn.Tanh(),
            nn.Linear(settings.hidden_size, len(labels)),
        )

    def spell(self, token_ids: Sequence[int]) -> list[str]:
        return [self.tokenizer.backend.id_to_token(token_id) or "" for token_id in token_ids]

    def embed(self, batch: Batch) -> Tensor:
        return self.encoder.embed(batch.token_ids)

    def forward(
        self,
        batch: Batch,
        *,
        embeddings: Tensor | None = None,
        attention_for: Sequence[int] = (),
        hold_attention: bool = False,
    ) -> Output:
        packing = self.encoder.packing(batch.lengths, attention_for, hold=hold_attention)
        states = self._encode(batch, packing, embeddings)[-1]
        means = [batch.mean_by_example(states, pooled) for pooled in _pooled_parts(batch)]
        logits = among(batch.candidates, self.head(torch.cat(means, dim=1)))
        return Output(logits, states, packing.mean_attention())

    def layers(self, batch: Batch) -> list[Tensor]:
        return self._encode(batch, self.encoder.packing(batch.lengths), every_layer=True)

    def rollout(self, batch: Batch) -> Tensor:
        packing = self.encoder.packing(batch.lengths, keep_maps=True)
        self._encode(batch, packing)
        pooled = torch.stack(_pooled_parts(batch), dim=1).float()
        # The head reads two means, so each part's tokens share half of the weight.
        weights = (pooled / batch.sum_by_example(pooled).clamp(min=1)[batch.owners]).mean(1)
        reaching = list(weights.split(batch.lengths))
        for maps in reversed(packing.maps):
            reaching = [(row @ map_ + row) / 2 for row, map_ in zip(reaching, maps, strict=True)]
        return torch.cat(reaching)

    def _encode(
        self,
        batch: Batch,
        packing: "Packing",
        embeddings: Tensor | None = None,
        *,
        every_layer: bool = False,
    ) -> list[Tensor]:
        if embeddings is None:
            embeddings = self.embed(batch)
        with mixed_precision(self.device):
            layers = self.encoder(embeddings, batch.segments, batch.positions, packing, every_layer)
        return [states.float() for states in layers]

    def save_assets(self, folder: Path) -> None:
        assets = {"config": self.encoder.config(), "mask_id": self.mask_id}
        (folder / "encoder.json").write_text(json.dumps(assets, indent=2))
        self.tokenizer.backend.save(str(folder / "tokenizer.json"))


def _pooled_parts(batch: Batch) -> list[Tensor]:
    return [batch.pooled & (batch.parts == part) for part in (Part.TEXT, Part.TOPIC)]
