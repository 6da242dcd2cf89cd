"""The stance model of Jayaram and Allaway (2021): an encoder, two means and a small head."""

import json
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from pydantic import Field, PositiveInt
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from workloads.datasets import LIKE_VAST
from workloads.datasets.store import DataStore
from workloads.datasets.wordlists import NAMED_STOPWORDS, english_stopwords, read_stopwords
from workloads.errors import InputError
from workloads.files import is_address
from workloads.hardware.devices import PLAIN, ComputePath, best_precision, mixed_precision
from workloads.models.base import Classifier, ModelSettings, Output, Pretrained, mask_logits
from workloads.models.transformer.hub import code_files, describe_encoder, locate_encoder
from workloads.models.transformer.packing import Layout, Packing
from workloads.models.transformer.subwords import SubwordTokenizer
from workloads.settings import Probability
from workloads.text.batching import Batch, Part, bucket
from workloads.text.examples import Dataset

if TYPE_CHECKING:
    from workloads.models.transformer.encoder import Encoder

FLASH = "flash attention"
_MIN_TOPIC_TOKENS = 10


class TransformerSettings(ModelSettings):
    name = "transformer"
    label = "Transformer"
    has_layers = True

    kind: str = Field(name, title="Model")
    encoder: str = Field("google-bert/bert-base-uncased", min_length=1)
    trust_remote_code: bool = False
    encoder_dropout: Probability | None = None
    max_text_tokens: PositiveInt = 250
    max_topic_tokens: PositiveInt | None = _MIN_TOPIC_TOKENS
    stopwords: str | None = Field("english", min_length=1)
    dropout: Probability = 0.2046
    hidden_size: int = Field(283, gt=0, le=65536)

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        return {} if data_name in LIKE_VAST else {"model.max_topic_tokens": None}

    def topic_limit(self, room: int) -> int:
        """Return the topic's token limit, given the `room` that the longest text leaves."""
        return self.max_topic_tokens or max(room, _MIN_TOPIC_TOKENS)

    def english_stopwords(self) -> list[str]:
        return english_stopwords()

    @property
    def title(self) -> str:
        return Path(self.encoder).name

    @property
    def classifier(self) -> type["TransformerClassifier"]:
        return TransformerClassifier

    @property
    def runs_remote_code(self) -> bool:
        return self.trust_remote_code

    def identity(self, dataset: Dataset | None = None) -> dict[str, Any]:
        unused = {"encoder", "stopwords"} if self.stopwords else {"encoder"}
        if dataset and not dataset.paired:
            unused.add("max_topic_tokens")
        return self.model_dump(exclude_defaults=True, exclude=unused) | {"kind": self.kind}

    def footprint(self) -> Hashable:
        limits = self.max_text_tokens, self.max_topic_tokens
        return self.encoder, self.trust_remote_code, self.stopwords, *limits

    def pretrained(self, dataset: Dataset, store: DataStore) -> Pretrained:
        name = str(store.local(self.encoder)) if is_address(self.encoder) else self.encoder
        own = self.stopwords and self.stopwords not in NAMED_STOPWORDS
        stopwords = read_stopwords(store.local(str(self.stopwords))) if own else []
        folder = locate_encoder(name, download=store.may_download, code=self.trust_remote_code)
        return describe_encoder(folder, code=self.trust_remote_code, stopwords=stopwords)

    def build(
        self, dataset: Dataset, pretrained: Pretrained | None = None
    ) -> "TransformerClassifier":
        # Imported here because transformers takes seconds to load, and planning needs none of it.
        from workloads.models.transformer.encoder import load_pretrained

        start, trusted = pretrained or self.pretrained(dataset, DataStore()), self.trust_remote_code
        folder = (
            start.files[0].parent if start.files else locate_encoder(self.encoder, code=trusted)
        )
        stopwords = [] if start.table is None else start.table["word"].to_pylist()
        if describe_encoder(folder, code=trusted, stopwords=stopwords).digest != start.digest:
            raise RuntimeError(f"'{self.encoder}' here is not what the sweep was planned with")
        model = self.classifier(
            self,
            dataset.labels,
            *load_pretrained(folder, self.encoder, self.encoder_dropout, trusted=trusted),
            stopwords=self.english_stopwords() if self.stopwords in NAMED_STOPWORDS else stopwords,
            paired=dataset.paired,
            digest=start.digest,
            code=_code_in(folder) if trusted else {},
        )
        room = model.encoder.longest - model.tokenizer.non_text_tokens(dataset.paired)
        if self.max_text_tokens > room:
            raise InputError(
                f"model.max_text_tokens: '{self.encoder}' takes at most {model.encoder.longest} "
                f"tokens, which leaves {room} for the text, not {self.max_text_tokens}"
            )
        return model

    def rebuild(self, folder: Path, labels: tuple[str, ...]) -> "TransformerClassifier":
        from workloads.models.transformer.encoder import load_architecture

        assets, trusted = json.loads((folder / "encoder.json").read_text()), self.trust_remote_code
        encoder = load_architecture(folder, packed=assets.pop("packed"), trusted=trusted)
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        code = _code_in(folder) if trusted else {}
        return self.classifier(self, labels, encoder, tokenizer, **assets, code=code)


class TransformerClassifier(Classifier):
    token_budget: ClassVar = {"cpu": 2048, "cuda": 16384}
    buckets_per_octave = 8
    tokenizer_type: ClassVar = SubwordTokenizer
    tokenizer: SubwordTokenizer

    def __init__(
        self,
        settings: TransformerSettings,
        labels: tuple[str, ...],
        encoder: "Encoder",
        tokenizer: Tokenizer,
        mask_id: int,
        *,
        stopwords: Sequence[str] = (),
        paired: bool = True,
        digest: str = "",
        code: Mapping[str, bytes] | None = None,
    ) -> None:
        """`digest` is the hash of the encoder's files, and `code` holds their Python source."""
        super().__init__()
        self.settings = settings
        self.labels = labels
        self.paired = paired
        self.digest = digest
        self.mask_id = mask_id
        text_limit, special = settings.max_text_tokens, tokenizer.num_special_tokens_to_add(True)
        topic_limit = settings.topic_limit(encoder.longest - text_limit - special)
        self.tokenizer = self.tokenizer_type(tokenizer, text_limit, topic_limit, stopwords)
        self.encoder = encoder
        self.depth = encoder.depth
        self._code = code or {}
        self.head = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Linear(2 * encoder.width, settings.hidden_size, bias=False),
            nn.Tanh(),
            nn.Linear(settings.hidden_size, len(labels)),
        )

    def notes(self) -> Iterator[str]:
        if not self.encoder.packed:
            yield (
                f"{self.settings.title} has attention of its own kind, so it runs on padded "
                "batches, which is slower."
            )

    def fast_paths(self) -> list[ComputePath]:
        if best_precision(self.device) == "float32":
            return []
        return [ComputePath("bfloat16", FLASH)] * self.encoder.packed + [ComputePath("bfloat16")]

    @contextmanager
    def twice_differentiable(self) -> Iterator[None]:
        with self.on_path(PLAIN), sdpa_kernel(SDPBackend.MATH):
            yield

    def spell(self, token_ids: Sequence[int]) -> list[str]:
        return [self.tokenizer.backend.id_to_token(token_id) or "" for token_id in token_ids]

    def look_up(self, batch: Batch) -> Tensor:
        return self.encoder.embed(batch.token_ids)

    def prepare(self, batch: Batch, attention_for: Sequence[int] = ()) -> Layout | None:
        if not self.path.kernel and (self.device.type == "cpu" or not self.encoder.packed):
            return None
        if not batch.fillers:
            return Layout.of(batch.lengths, attention_for)
        # Each shape needs its own graph, so use the length limit, halved while the batch fits.
        limit = self.tokenizer.max_text_tokens + self.tokenizer.non_text_tokens(self.paired)
        width = math.ceil(limit / 2 ** math.floor(math.log2(limit / max(batch.lengths))))
        slots = bucket(max(len(attention_for), 2), 1) if attention_for else 0
        return Layout.of(batch.lengths, attention_for, width, slots)

    def forward(
        self,
        batch: Batch,
        *,
        embeddings: Tensor | None = None,
        attention_for: Sequence[int] = (),
        hold_attention: bool = False,
        prepared: Layout | None = None,
    ) -> Output:
        packing = self.packing(batch.lengths, attention_for, hold=hold_attention, layout=prepared)
        states = self._encode(batch, packing, embeddings)[-1]
        logits = mask_logits(self.decide(self.features(batch, states)), batch.candidates)
        return Output(logits, states, packing.attention_by_layer(), packing.by_head)

    def packing(self, lengths: Sequence[int], watched: Sequence[int] = (), **how: Any) -> Packing:
        return Packing(lengths, self.device, watched, flash=self.path.kernel == FLASH, **how)

    def states(self, batch: Batch) -> Tensor:
        return self._encode(batch, self.packing(batch.lengths))[-1]

    def features(self, batch: Batch, states: Tensor) -> Tensor:
        """Pool the last hidden states into the input of `decide`, [B, ·]."""
        return torch.cat([batch.mean_by_example(states, each) for each in _pooled_parts(batch)], 1)

    def decide(self, features: Tensor) -> Tensor:
        return self.head(features)

    def layers(self, batch: Batch) -> list[Tensor]:
        return self._encode(batch, self.packing(batch.lengths), every_layer=True)

    def rollout(self, batch: Batch) -> Tensor:
        packing = self.packing(batch.lengths, keep_maps=True)
        self._encode(batch, packing)
        pooled = torch.stack(_pooled_parts(batch), dim=1).to(packing.maps[0][0].dtype)
        # The head reads two means, so each part's tokens share half of the weight.
        weights = (pooled / batch.sum_by_example(pooled).clamp(min=1)[batch.owners]).mean(1)
        reaching = list(weights.split(batch.lengths))
        for maps in reversed(packing.maps):
            reaching = [(row @ map_ + row) / 2 for row, map_ in zip(reaching, maps, strict=True)]
        return torch.cat(reaching)

    def _encode(
        self,
        batch: Batch,
        packing: Packing,
        embeddings: Tensor | None = None,
        *,
        every_layer: bool = False,
    ) -> list[Tensor]:
        if embeddings is None:
            embeddings = self.embed(batch)
        with mixed_precision(self.device, self.path.precision):
            layers = self.encoder(embeddings, batch.segments, batch.positions, packing, every_layer)
        return [states.to(embeddings.dtype) for states in layers]

    def save_assets(self, folder: Path) -> None:
        config = json.loads(self.encoder.transformer.config.to_json_string())
        (folder / "config.json").write_text(json.dumps(config, indent=2))
        for name, source in self._code.items():
            (folder / name).write_bytes(source)
        assets = {
            "packed": self.encoder.packed,
            "paired": self.paired,
            "digest": self.digest,
            "mask_id": self.mask_id,
            "stopwords": sorted(self.tokenizer.stopwords),
        }
        (folder / "encoder.json").write_text(json.dumps(assets))
        self.tokenizer.backend.save(str(folder / "tokenizer.json"))


def _code_in(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in code_files(folder)}


def _pooled_parts(batch: Batch) -> list[Tensor]:
    return [batch.pooled & (batch.parts == part) for part in (Part.TEXT, Part.TOPIC)]
