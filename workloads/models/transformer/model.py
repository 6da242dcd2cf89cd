"""A transformer classifier, made of a template, a backbone and a head."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from workloads.errors import InputError
from workloads.hardware.devices import PLAIN, ComputePath, best_precision, mixed_precision
from workloads.models.base import Classifier, ModelSettings, Output, mask_logits
from workloads.models.transformer.heads import Head, Position
from workloads.models.transformer.lora import store_in_bfloat16
from workloads.models.transformer.packing import BeforeAttention, Layout, Packing
from workloads.models.transformer.templates import Frame, Template
from workloads.models.transformer.windows import Windows, text_room, windows_of
from workloads.text.batching import Batch, bucket
from workloads.text.examples import Indices

if TYPE_CHECKING:
    from workloads.models.transformer.backbone import Backbone

FLASH = "flash attention"
ASSETS = "encoder.json"
_TOKENS_BEFORE_RECOMPUTING = 1024  # smaller pieces would leave a GPU idle


class Assets(BaseModel, frozen=True):
    """What was found out from a model's files and the data, and is saved with the model."""

    digest: str = ""  # of the files
    revision: str | None = None
    packed: bool = True
    causal: bool = False
    paired: bool = True
    mask_id: int | None = None
    stopwords: list[str] = []
    own_words: list[str] = []  # the same, if they are from a user's file and so in the digest
    frame: Frame | None = None  # a decoder's
    answers: list[int] = []  # the token of each label, for a prompt
    # The rest are a finished classifier's.
    reads: Position = "last"
    classes: list[list[int]] = []  # its outputs that stand for each label
    segments: bool = True  # whether its tokenizer tells it which text a token is from
    longest: int | None = None
    blank_id: int | None = None  # stands for an input with no token at all


class TransformerClassifier(Classifier):
    token_budget: ClassVar = {"cpu": 2048, "cuda": 16384}
    buckets_per_octave = 8
    tokenizer: Template

    def __init__(
        self,
        settings: ModelSettings,
        labels: tuple[str, ...],
        template: Template,
        backbone: "Backbone",
        head: Head,
        assets: Assets,
    ) -> None:
        super().__init__()
        self.settings, self.labels, self.assets = settings, labels, assets
        self.tokenizer, self.encoder, self.head = template, backbone, head
        self.paired, self.mask_id, self.depth = assets.paired, assets.mask_id, backbone.depth
        self.heads = backbone.config.num_attention_heads
        self.has_prompt = assets.frame is not None
        self.learns_its_head = any(each.requires_grad for each in head.parameters())
        self.recomputes = False  # whether it checkpoints its activations
        self.before_attention: BeforeAttention | None = None
        self.files: Sequence[Path] = ()  # that it was loaded from
        self.copied: Mapping[str, bytes] = {}  # those of them that are saved with it, by name

    @property
    def longest(self) -> int:
        return self.assets.longest or self.encoder.longest

    def notes(self) -> Iterator[str]:
        if not self.encoder.packed:
            yield (
                f"{self.settings.title} has attention of its own kind, so it runs on padded "
                "batches, which is slower."
            )
        if self.mask_id is None:
            yield f"{self.settings.title} has no mask token, so a masked word is deleted."
        if self.encoder.causal and not self.has_prompt:
            yield (
                f"{self.settings.title} parks spare attention on its first token, so maw leaves "
                "that out, even where it is the text's first word."
            )
        if self.assets.answers:
            decode = self.tokenizer.backend.decode
            answers = zip(self.assets.answers, self.labels, strict=True)
            pairs = (f"{decode([token])!r} for {label}" for token, label in answers)
            yield f"{self.settings.title} answers with the token {', '.join(pairs)}."

    def why_no_rollout(self) -> str | None:
        reason = f"{self.settings.title} is a decoder, whose rollout is nearly all on one token"
        return reason if self.encoder.causal else None

    def placed_on(self, device: torch.device, *, fast: bool = True) -> Self:
        if fast and self.settings.keeps_base and best_precision(device) == "bfloat16":
            store_in_bfloat16(self.encoder)
        return self.to(device)

    def fast_paths(self) -> list[ComputePath]:
        if best_precision(self.device) == "float32":
            return []
        kernels: list[str | None] = [FLASH, None] if self.encoder.has_flash else [None]
        return [ComputePath("bfloat16", kernel) for kernel in kernels]

    def save_memory(self) -> str | None:
        can = self.encoder.transformer.supports_gradient_checkpointing and self.training
        if self.recomputes or not can or self.tokens_at_once > _TOKENS_BEFORE_RECOMPUTING:
            return None
        self.recomputes = True
        self.encoder.checkpoint_activations()
        return "recomputes its activations in the backward pass"

    @contextmanager
    def twice_differentiable(self) -> Iterator[None]:
        with self.on_path(PLAIN), sdpa_kernel(SDPBackend.MATH):
            yield

    def spell(self, token_ids: Sequence[int]) -> list[str]:
        return [self.tokenizer.backend.id_to_token(token_id) or "" for token_id in token_ids]

    def look_up(self, batch: Batch) -> Tensor:
        return self.encoder.embed(batch.token_ids)

    def without(self, batch: Batch, deleted: Tensor) -> Batch:
        """Leave one token in an example that would have none, as GPT-2's classifier allows."""
        if self.assets.blank_id is None:
            return batch.without(deleted)
        emptied = batch.sum_by_example((~deleted).long()) == 0
        spared = emptied[batch.owners] & (batch.positions == 0)
        return batch.masked(spared, self.assets.blank_id).without(deleted & ~spared)

    def fits(self, batch: Batch) -> bool:
        return bool((batch.text_lengths <= self._room(batch)).all())

    def windows(self, batch: Batch) -> Windows:
        return windows_of(batch, self._room(batch))

    def _room(self, batch: Batch) -> Indices:
        if not self.tokenizer.keeps_whole_texts:
            return np.array(batch.text_lengths)
        return text_room(batch, self.tokenizer.max_text_tokens, self.longest)

    def prepare(self, batch: Batch, attention_for: Sequence[int] = ()) -> Layout | None:
        if not self.fits(batch):
            return None
        if not self.path.kernel and (self.device.type == "cpu" or not self.encoder.packed):
            return None
        if not batch.fillers:
            return Layout.of(batch.lengths, attention_for)
        # Each shape needs its own graph, so use the length limit, halved while the batch fits.
        limit = self.tokenizer.max_text_tokens + self.tokenizer.non_text_tokens(self.assets.paired)
        halvings = math.floor(math.log2(limit / max(batch.lengths)))
        width = math.ceil(limit / 2**halvings)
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
        windows = self.windows(batch)
        watched = windows.of_examples(attention_for)
        packing = self.packing(windows.batch.lengths, watched, hold=hold_attention, layout=prepared)
        embeddings = self.embed(batch) if embeddings is None else embeddings
        window_states = self._encode(windows, packing, embeddings)[-1]
        states = windows.fold(window_states)
        if self.head.reads == "mean":
            features = self.features(batch, states)
        else:  # each window has its own first or last state
            features = windows.mean(self.features(windows.batch, window_states))
        logits = mask_logits(self.decide(features), batch.candidates)
        attention = list(map(windows.fold_attention, packing.attention_by_layer()))
        return Output(logits, states, attention, list(packing.by_head), attention_for)

    @torch.no_grad()
    def logits(self, batch: Batch) -> Tensor:
        if self.head.reads == "mean":
            return super().logits(batch)
        windows = self.windows(batch)
        packing = self.packing(windows.batch.lengths)
        with self.encoder.only_states_at(self.head.places(windows.batch), packing):
            states = self._encode(windows, packing, self.embed(batch))[-1]
        features = windows.mean(self.features(windows.batch, states))
        return mask_logits(self.decide(features), batch.candidates)

    def packing(self, lengths: Sequence[int], watched: Sequence[int] = (), **how: Any) -> Packing:
        return Packing(
            lengths,
            self.device,
            watched,
            flash=self.path.kernel == FLASH,
            causal=self.encoder.causal,
            before=self.before_attention,
            **how,
        )

    def states(self, batch: Batch) -> Tensor:
        return self.layers(batch, every_layer=False)[-1]

    def features(self, batch: Batch, states: Tensor) -> Tensor:
        """Pool the last hidden states into the input of `decide`, [B, ·]."""
        return self.head.pool(batch, states)

    def decide(self, features: Tensor) -> Tensor:
        return self.head(features)

    def layers(self, batch: Batch, *, every_layer: bool = True) -> list[Tensor]:
        windows = self.windows(batch)
        packing = self.packing(windows.batch.lengths)
        layers = self._encode(windows, packing, self.embed(batch), every_layer)
        return [windows.fold(states) for states in layers]

    def rollout(self, batch: Batch) -> Tensor:
        if reason := self.why_no_rollout():
            raise InputError(f"rollout does not apply: {reason}")
        windows, reaching, layers = self._maps(batch)
        for maps in reversed(layers):
            reaching = [(row @ map_ + row) / 2 for row, map_ in zip(reaching, maps, strict=True)]
        return windows.fold_attention(torch.cat(reaching))

    def pooled_attention(self, batch: Batch) -> Tensor:
        if self.encoder.causal:
            return super().pooled_attention(batch)
        windows, shares, layers = self._maps(batch)
        received = [row @ map_ for row, map_ in zip(shares, layers[-1], strict=True)]
        return windows.fold_attention(torch.cat(received))

    def _maps(self, batch: Batch) -> tuple[Windows, list[Tensor], list[list[Tensor]]]:
        """Return the windows, their tokens' shares in the pooling, and their maps by layer."""
        windows = self.windows(batch)
        packing = self.packing(lengths := windows.batch.lengths, keep_maps=True)
        self._encode(windows, packing, self.embed(batch))
        shares = self.head.shares(windows.batch).to(packing.maps[0][0].dtype)
        return windows, list(shares.split(lengths)), packing.maps

    def attention_maps(self, batch: Batch, output: Output, layer: int) -> list[Tensor]:
        return self.windows(batch).joined(output.attention_maps[layer])

    def attention_by_head(
        self, batch: Batch, output: Output, layers: Sequence[int], *, pooled: bool
    ) -> Tensor:
        windows = self.windows(batch)
        inputs, causal = windows.batch, self.encoder.causal
        # As for MAW, a decoder's only query is its last, and its first key is left out.
        evenly = 1 / inputs.owners.bincount()[inputs.owners]
        queries = (self.head.shares(inputs) if pooled or causal else evenly).split(inputs.lengths)
        received = [evenly.new_zeros(n, self.heads) for n in inputs.lengths]
        for place, window in enumerate(windows.of_examples(output.watched)):
            n, shares = inputs.lengths[window], queries[window]
            maps = (output.attention_maps[layer][place][:, :n, :n] for layer in layers)
            by_layer = torch.stack([shares.to(each.dtype) @ each for each in maps])
            received[window] = by_layer.mean(0).T  # [keys, heads]
        counted = inputs.positions.unsqueeze(1) >= (1 if causal else 0)
        return windows.fold_attention(torch.cat(received) * counted)

    def _encode(
        self, windows: Windows, packing: Packing, embeddings: Tensor, every_layer: bool = False
    ) -> list[Tensor]:
        """Return the states of the windows' tokens, given the embeddings of the examples'."""
        batch, embeddings = windows.batch, windows.spread(embeddings)
        if self.settings.keeps_base and torch.is_grad_enabled() and not embeddings.requires_grad:
            # Without this, layers below the first adapter would keep no attention maps.
            embeddings = embeddings.detach().requires_grad_()
        segments = batch.segments if self.assets.segments else torch.zeros_like(batch.segments)
        with mixed_precision(self.device, self.path.precision):
            layers = self.encoder(embeddings, segments, batch.positions, packing, every_layer)
        return [states.to(embeddings.dtype) for states in layers]

    def saved_weights(self) -> dict[str, Tensor] | None:
        if not self.settings.keeps_base:
            return None
        return {
            name: weights.detach()
            for name, weights in self.named_parameters()
            if ".lora_" in name or (self.learns_its_head and name.startswith("head."))
        }

    def save_assets(self, folder: Path) -> None:
        (folder / ASSETS).write_text(self.assets.model_dump_json(exclude_defaults=True))
        if self.settings.keeps_base:
            return
        config = json.loads(self.encoder.transformer.config.to_json_string())
        (folder / "config.json").write_text(json.dumps(config, indent=2))
        for name, content in self.copied.items():
            (folder / name).write_bytes(content)
        self.tokenizer.backend.save(str(folder / "tokenizer.json"))
