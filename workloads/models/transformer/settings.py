"""What every kind of transformer has in its settings, and the steps that build one from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import pyarrow as pa
import torch
from pydantic import Field, PositiveInt
from tokenizers import Tokenizer

from workloads.datasets import CUT_AS_PUBLISHED
from workloads.datasets.store import DataStore
from workloads.errors import InputError
from workloads.files import is_address
from workloads.models.base import ModelSettings, Pretrained, Scale
from workloads.models.transformer import hub
from workloads.models.transformer.heads import Head
from workloads.models.transformer.lora import LoraSettings, dense_layers
from workloads.models.transformer.model import ASSETS, Assets, TransformerClassifier
from workloads.models.transformer.templates import Template
from workloads.settings import Probability, Settings
from workloads.text.examples import Dataset

if TYPE_CHECKING:  # transformers takes seconds to import, and reading a sweep file needs none of it
    from workloads.models.transformer.backbone import Backbone
    from workloads.models.transformer.loading import Loader, Task

LORA_LEARNING_RATE = 2e-4


class BackboneSettings(ModelSettings, ABC):
    has_layers = True
    other_sections: ClassVar[Mapping[str, type[Settings]]] = {"lora": LoraSettings}
    model_type: ClassVar[type[TransformerClassifier]] = TransformerClassifier

    encoder: str = Field("google-bert/bert-base-uncased", min_length=1)
    """The pretrained encoder or decoder, by its name on the Hugging Face Hub or as a folder."""
    trust_remote_code: bool = False
    """Whether to download and run the Python code that the encoder comes with. Its own `.py` files
    then count in the trial's key and are saved with the model, but code that it takes from another
    repository does not."""
    encoder_dropout: Probability | None = None
    """A dropout rate that replaces the encoder's own rates."""
    max_topic_tokens: PositiveInt | None = None
    """Longer topics are cut to this many tokens. With null, a topic gets the room that the encoder
    has left."""
    long_texts: Literal["cut", "windows"] = Field("cut", title="Long texts")
    """Whether a text of more than `model.max_text_tokens` is cut, or read whole in overlapping
    windows."""
    # These two come from other sections of a sweep file.
    lora: LoraSettings | None = Field(None, exclude=True)
    untrained: bool = Field(False, exclude=True)

    @classmethod
    def from_config(cls, section: str, config: Mapping[str, Any]) -> Self:
        named = any(key.startswith("lora.") for key in config)
        others = {
            "lora": LoraSettings.from_config("lora", config) if named else None,
            "untrained": config.get("train.epochs") == 0,
        }
        return super().from_config(section, config).model_copy(update=others)

    def to_config(self, section: str) -> dict[str, Any]:
        return super().to_config(section) | (self.lora.to_config("lora") if self.lora else {})

    def others_to_save(self) -> dict[str, Any]:
        lora = self.adapters.to_config("lora") if self.adapters else {}
        return lora | ({"train.epochs": 0} if self.is_given else {})

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        whole = {} if data_name in CUT_AS_PUBLISHED else {"model.long_texts": "windows"}
        rate = {"train.learning_rate": LORA_LEARNING_RATE} if config.get("lora.rank") else {}
        return whole | rate

    @property
    def task(self) -> "Task":
        return "FEATURE_EXTRACTION"

    @property
    def is_given(self) -> bool:
        return self.untrained and self.task != "FEATURE_EXTRACTION"

    @property
    def adapters(self) -> LoraSettings | None:
        """The LoRA settings, if they play a part."""
        return self.lora if self.lora and self.lora.rank and not self.is_given else None

    @property
    def keeps_base(self) -> bool:
        return self.is_given or bool(self.adapters)

    @property
    def learns_its_head(self) -> bool:
        """Under LoRA, a prompt's head stays the language model's own."""
        return not (self.is_given or (self.adapters and self.task == "CAUSAL_LM"))

    @property
    def title(self) -> str:
        return Path(self.encoder).name

    @property
    def runs_remote_code(self) -> bool:
        return self.trust_remote_code

    def identity(self, dataset: Dataset | None = None) -> dict[str, Any]:
        unused = {"encoder"} | ({"max_topic_tokens"} if dataset and not dataset.paired else set())
        own = self.model_dump(exclude_defaults=True, exclude=unused) | {"kind": self.kind}
        return own | ({"lora": self.adapters.identity()} if self.adapters else {})

    def footprint(self) -> Hashable:
        limits = self.max_text_tokens, self.max_topic_tokens, self.long_texts
        return self.encoder, self.trust_remote_code, *limits, self.adapters, self.untrained

    def pretrained(self, dataset: Dataset, store: DataStore) -> Pretrained:
        name = str(store.local(self.encoder)) if is_address(self.encoder) else self.encoder
        files = hub.locate_files(name, download=store.may_download, code=self.trust_remote_code)
        if self.adapters and hub.matching(files, hub.ADAPTER_CONFIG):
            raise InputError(
                f"lora.rank is above 0, but '{self.encoder}' has an adapter already. Merge that "
                "into its weights with peft, or tune the whole model with lora.rank: 0"
            )
        self.check_files(files, dataset)
        stopwords = self.custom_stopwords(store)
        found = hub.describe(files, code=self.trust_remote_code, stopwords=stopwords)
        return found._replace(revision=None) if Path(name).is_dir() else found

    def build(
        self, dataset: Dataset, pretrained: Pretrained | None = None
    ) -> TransformerClassifier:
        pretrained = pretrained or self.pretrained(dataset, DataStore())
        return self._build(self._loader(self.files_of(pretrained)), dataset, pretrained)

    def build_for_planning(self, dataset: Dataset, pretrained: Pretrained) -> TransformerClassifier:
        """Stand a miniature in for a large model. The real one's shapes take no memory."""
        if not (loader := self._loader(self.files_of(pretrained))).is_large:
            return self._build(loader, dataset, pretrained)
        small = self._build(loader, dataset, pretrained, miniature=True)
        with torch.device("meta"):
            backend = small.tokenizer.backend
            real = self.assemble(loader.untrained(), backend, small.labels, small.assets)
        sizes = zip(_sizes(real), _sizes(small), strict=True)
        small.scale = Scale(*(whole / max(part, 1) for whole, part in sizes))
        return small

    def rebuild(
        self, folder: Path, labels: tuple[str, ...], base: Callable[[], Pretrained] | None = None
    ) -> TransformerClassifier:
        assets = Assets.model_validate_json((folder / ASSETS).read_bytes())
        if self.keeps_base:
            loader = self._loader(self._base_files(folder, assets, base))
            model, backend = loader.pretrained(frozen=True), loader.tokenizer().backend_tokenizer
        else:
            loader = self._loader(hub.files_in(folder))
            model, backend = loader.untrained(), Tokenizer.from_file(str(folder / "tokenizer.json"))
        return self._with_files(self.assemble(model, backend, labels, assets), loader.files)

    # Each kind fills in these steps.

    def custom_stopwords(self, store: DataStore) -> list[str]:
        """Return the user's own stopwords, which count as one of the model's files."""
        return []

    @abstractmethod
    def check_files(self, files: Sequence[Path], dataset: Dataset) -> None:
        """Refuse a model whose config alone shows that it does not suit the settings or data."""

    @abstractmethod
    def complete(
        self, assets: Assets, model: Any, tokenizer: Any, dataset: Dataset, pretrained: Pretrained
    ) -> Assets:
        """Add what `parts` needs, given transformers' own model and tokenizer."""

    @abstractmethod
    def parts(
        self, model: Any, backbone: "Backbone", backend: Tokenizer, classes: int, assets: Assets
    ) -> tuple[Template, Head]: ...

    def _build(
        self, loader: "Loader", dataset: Dataset, pretrained: Pretrained, *, miniature: bool = False
    ) -> TransformerClassifier:
        from workloads.models.transformer.backbone import verified_backbone

        tokenizer = loader.tokenizer()
        if miniature:
            model = loader.untrained(miniature=True)
        else:
            model = loader.pretrained(frozen=self.keeps_base)
        with loader.explaining_errors():
            with torch.random.fork_rng([]):
                too_large = loader.is_large and not miniature  # to verify at its full size
                tried = loader.untrained(miniature=True) if too_large else model
                backbone = verified_backbone(self._transformer_of(tried))
            model.set_attn_implementation("eager")
            assets = Assets(
                digest=pretrained.digest,
                revision=pretrained.revision,
                packed=backbone.packed,
                causal=backbone.causal,
                paired=dataset.paired,
                own_words=_stopwords_of(pretrained),
                mask_id=None if backbone.causal else tokenizer.mask_token_id,
            )
            assets = self.complete(assets, model, tokenizer, dataset, pretrained)
            built = self.assemble(model, tokenizer.backend_tokenizer, dataset.labels, assets)
        built.explains_topics = dataset.train.marks_topics
        room = built.longest - built.tokenizer.non_text_tokens(dataset.paired)
        if (self.max_text_tokens or 0) > room:
            raise InputError(
                f"model.max_text_tokens: '{self.encoder}' takes at most {built.longest} "
                f"tokens, which leaves {room} for the text, not {self.max_text_tokens}"
            )
        return self._with_files(built, loader.files)

    def assemble(
        self, model: Any, backend: Tokenizer, labels: tuple[str, ...], assets: Assets
    ) -> TransformerClassifier:
        from workloads.models.transformer.backbone import PackedBackbone, PaddedBackbone

        backbone_type = PackedBackbone if assets.packed else PaddedBackbone
        backbone = backbone_type(self._transformer_of(model), causal=assets.causal)
        template, head = self.parts(model, backbone, backend, len(labels), assets)
        template.keeps_whole_texts = self.long_texts == "windows"
        backbone.requires_grad_(not self.keeps_base)
        if self.adapters:
            self.adapters.inject(backbone.transformer)
        head.requires_grad_(self.learns_its_head)
        return self.model_type(self, labels, template, backbone, head, assets)

    def _transformer_of(self, model: Any) -> Any:
        return model if self.task == "FEATURE_EXTRACTION" else model.base_model

    def _loader(self, files: Sequence[Path]) -> "Loader":
        from workloads.models.transformer.loading import Loader

        return Loader(files, self.encoder, self.task, self.trust_remote_code, self.encoder_dropout)

    def _with_files(
        self, model: TransformerClassifier, files: Sequence[Path]
    ) -> TransformerClassifier:
        copied = ["*.py"] if self.trust_remote_code else []
        if self.task == "SEQ_CLS":  # so that transformers can load an export's tokenizer
            copied += ["tokenizer_config.json", "special_tokens_map.json"]
        model.files = files
        model.copied = {path.name: path.read_bytes() for path in hub.matching(files, *copied)}
        return model

    def files_of(self, pretrained: Pretrained) -> Sequence[Path]:
        """Return the files that were planned with, which a worker may have to find by name."""
        code, revision = self.trust_remote_code, pretrained.revision
        files = pretrained.files or hub.locate_files(self.encoder, code=code, revision=revision)
        found = hub.describe(files, code=code, stopwords=_stopwords_of(pretrained))
        if found.digest != pretrained.digest:
            raise InputError(f"'{self.encoder}' here is not what the sweep was planned with")
        return files

    def _base_files(
        self, folder: Path, assets: Assets, base: Callable[[], Pretrained] | None
    ) -> Sequence[Path]:
        """Find the frozen weights: in the workspace, in an export's own folder, or on the Hub."""
        if base:
            return self.files_of(base())
        own = hub.files_in(folder)
        if self.adapters:  # an export's adapter is a copy of the saved one
            adapter = hub.ADAPTER_CONFIG, hub.ADAPTER_WEIGHTS
            own = [path for path in own if path.name not in adapter]
        words = pa.table({"word": assets.own_words}) if assets.own_words else None
        files = tuple(own) if hub.matching(own, hub.WEIGHTS) else ()
        return self.files_of(Pretrained(assets.digest, assets.revision, words, files))


def _stopwords_of(pretrained: Pretrained) -> list[str]:
    return [] if pretrained.table is None else pretrained.table["word"].to_pylist()


def _sizes(model: TransformerClassifier) -> Scale:
    weights, layers = list(model.parameters()), dense_layers(model).values()
    return Scale(
        weights=sum(map(torch.numel, weights)),
        learnt=sum(each.numel() for each in weights if each.requires_grad),
        arithmetic=sum(layer.weight.numel() for layer in layers),
        activations=sum(sum(layer.weight.shape) for layer in layers),
    )
