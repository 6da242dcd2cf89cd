"""The kind `transformer`: a pretrained encoder or decoder, with a new head or with a prompt."""

import json
from collections.abc import Hashable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator
from tokenizers import Tokenizer

from workloads.datasets import LIKE_VAST
from workloads.datasets.store import DataStore
from workloads.datasets.wordlists import NAMED_STOPWORDS, english_stopwords, read_stopwords
from workloads.errors import InputError, brief
from workloads.models.base import Pretrained
from workloads.models.transformer import hub
from workloads.models.transformer.heads import (
    FirstTokenHead,
    Head,
    LastTokenHead,
    MeansHead,
    OwnHead,
    keep_only_outputs,
)
from workloads.models.transformer.model import Assets
from workloads.models.transformer.settings import BackboneSettings
from workloads.models.transformer.templates import Frame, PairTemplate, PromptTemplate, Template
from workloads.settings import LabelMap, Probability
from workloads.text.examples import Dataset

if TYPE_CHECKING:
    from workloads.models.transformer.backbone import Backbone
    from workloads.models.transformer.loading import Task

_MIN_TOPIC_TOKENS = 10
_MOST_TOPIC_TOKENS_IN_A_PROMPT = 250
_TODAY = date(2025, 1, 1)  # some chat templates state the date, which must not change a result


class StanceSettings(BackboneSettings):
    """The stance model of Jayaram and Allaway (2021): an encoder, two means and a small head."""

    template_type: ClassVar[type[PairTemplate]] = PairTemplate

    max_text_tokens: PositiveInt = 250
    """The most tokens of a text that are read at once."""
    max_topic_tokens: PositiveInt | None = _MIN_TOPIC_TOKENS
    """Longer topics are cut to this many tokens. With null, a topic gets the room that the encoder
    has left, which is 259 tokens for BERT. That is at least 10, and at most 64 for `tga-net` or 250
    for a decoder."""
    stopwords: str | None = Field("english", min_length=1)
    """Words that an encoder's head leaves out of its means: `english` for scikit-learn's list, null
    for none, or a file of up to 100,000 words, in which `#` or `|` begins a comment. Letter case is
    ignored."""
    dropout: Probability = 0.2046
    """The dropout rate before an encoder's head."""
    hidden_size: int = Field(283, gt=0, le=65536)
    """The width of the hidden layer in an encoder's head."""

    @classmethod
    def defaults(cls, config: Mapping[str, Any], data_name: str | None) -> dict[str, Any]:
        own = {} if data_name in LIKE_VAST else {"model.max_topic_tokens": None}
        return super().defaults(config, data_name) | own

    def topic_limit(self, room: int) -> int:
        """Return the topic's token limit, given the `room` that the longest text leaves."""
        return self.max_topic_tokens or max(room, _MIN_TOPIC_TOKENS)

    @property
    def head_type(self) -> type[MeansHead | FirstTokenHead]:
        return MeansHead

    def english_stopwords(self) -> list[str]:
        return english_stopwords()

    def identity(self, dataset: Dataset | None = None) -> dict[str, Any]:
        """Leave out a file of stopwords, whose words are hashed with the model's files."""
        identity = super().identity(dataset)
        if self.stopwords:
            identity.pop("stopwords", None)
        return identity

    def footprint(self) -> Hashable:
        return super().footprint(), self.stopwords

    def custom_stopwords(self, store: DataStore) -> list[str]:
        if not self.stopwords or self.stopwords in NAMED_STOPWORDS:
            return []
        return read_stopwords(store.local(self.stopwords))

    def check_files(self, files: Sequence[Path], dataset: Dataset) -> None:
        if self.untrained and not self.is_given and hub.is_a_classifier(files):
            raise InputError(
                f"model.encoder: '{self.encoder}' is a finished classifier, but model.kind: "
                f"{self.kind} replaces its head with a random one, which train.epochs: 0 leaves "
                "untrained. Set model.kind: classifier, or use xstance audit"
            )

    def complete(
        self, assets: Assets, model: Any, tokenizer: Any, dataset: Dataset, pretrained: Pretrained
    ) -> Assets:
        if assets.causal:
            raise InputError(f"model.kind: {self.kind} needs an encoder, not '{self.encoder}'")
        named = self.stopwords in NAMED_STOPWORDS
        stopwords = self.english_stopwords() if named else assets.own_words
        return assets.model_copy(update={"stopwords": sorted(stopwords)})

    def parts(
        self, model: Any, backbone: "Backbone", backend: Tokenizer, classes: int, assets: Assets
    ) -> tuple[Template, Head]:
        room = backbone.longest - self.max_text_tokens - backend.num_special_tokens_to_add(True)
        limits = self.max_text_tokens, self.topic_limit(room)
        head = self.head_type(backbone.width, self.hidden_size, classes, self.dropout)
        return self.template_type(backend, *limits, assets.stopwords), head


class TransformerSettings(StanceSettings):
    """A pretrained encoder or decoder that is fine-tuned with a new head, or answers a prompt."""

    name = "transformer"
    label = "Transformer"

    kind: str = Field(name, title="Model")
    pooling: Literal["means", "first"] = Field("means", title="Pooling")
    """What an encoder's head reads: the mean states of the text and of the topic, or the state of
    the first token, such as [CLS]."""
    prompt: str | None = None
    """A question for a decoder to answer in words. It must contain `{text}` once, and `{topic}` if
    the data has topics."""
    answers: LabelMap = None
    """The word that stands for each label in a decoder's answer. By default it is the label itself.
    """

    @field_validator("prompt")
    @classmethod
    def _has_the_text(cls, prompt: str | None) -> str | None:
        if prompt is not None and prompt.count("{text}") != 1:
            raise ValueError("it should have {text} in it once, where each text goes")
        return prompt

    @model_validator(mode="after")
    def _answers_a_prompt(self) -> Self:
        if self.answers and not self.prompt:
            raise ValueError("model.answers is for a model.prompt, and there is none")
        return self

    @property
    def task(self) -> "Task":
        return "CAUSAL_LM" if self.prompt else super().task

    @property
    def head_type(self) -> type[MeansHead | FirstTokenHead]:
        return FirstTokenHead if self.pooling == "first" else MeansHead

    def to_config(self, section: str) -> dict[str, Any]:
        unused = () if self.prompt else (f"{section}.prompt", f"{section}.answers")
        return {k: v for k, v in super().to_config(section).items() if k not in unused}

    def footprint(self) -> Hashable:
        return super().footprint(), self.pooling, self.prompt, self.answers

    def why_not_applicable(self, dataset: Dataset) -> str | None:
        if not self.prompt:
            return None
        if dataset.paired and "{topic}" not in self.prompt:
            return "model.prompt has no {topic}, so the model would not see the data's topics"
        if "{topic}" in self.prompt and not dataset.paired:
            return "model.prompt has a {topic}, but the data has no topics"
        given = json.loads(self.answers or "{}")
        if given and not (len(given) == len(dataset.labels) and all(self._words(dataset.labels))):
            return (
                f"model.answers should give a word for each of the labels "
                f"{brief(list(dataset.labels))}, but it has {brief(given)}"
            )
        return None

    def complete(
        self, assets: Assets, model: Any, tokenizer: Any, dataset: Dataset, pretrained: Pretrained
    ) -> Assets:
        if not assets.causal:
            if self.prompt:
                raise InputError(f"model.prompt needs a decoder, and '{self.encoder}' is not one")
            return super().complete(assets, model, tokenizer, dataset, pretrained)
        if self.pooling == "first":
            raise InputError(
                f"model.pooling: first needs an encoder, as the first state of '{self.encoder}' "
                "has seen none of the text"
            )
        if self.untrained and not self.prompt:
            raise InputError(
                f"train.epochs: 0 would leave '{self.encoder}' with a random head. To use it "
                "zero-shot, give model.prompt"
            )
        frame = self._frame(tokenizer, paired=dataset.paired)
        answers = self._answer_tokens(tokenizer, frame, dataset.labels) if self.prompt else []
        return assets.model_copy(update={"frame": frame, "answers": answers})

    def parts(
        self, model: Any, backbone: "Backbone", backend: Tokenizer, classes: int, assets: Assets
    ) -> tuple[Template, Head]:
        if not assets.frame:
            return super().parts(model, backbone, backend, classes, assets)
        template = PromptTemplate(backend, self.max_text_tokens, 0, assets.frame)
        room = backbone.longest - self.max_text_tokens - template.non_text_tokens(assets.paired)
        room //= max(assets.frame.pattern.count("{topic}"), 1)
        template.max_topic_tokens = self.topic_limit(min(room, _MOST_TOPIC_TOKENS_IN_A_PROMPT))
        if not self.prompt:
            return template, LastTokenHead(backbone.width, classes)
        keep_only_outputs(model, assets.answers)
        return template, OwnHead(model, "last", [[number] for number in range(classes)])

    def _frame(self, tokenizer: Any, *, paired: bool) -> Frame:
        """Begin with a special token, on which the decoder can park the attention it has spare."""
        if self.prompt and tokenizer.chat_template:
            pattern = tokenizer.apply_chat_template(
                [{"role": "user", "content": self.prompt}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
                strftime_now=_TODAY.strftime,
            )
            return Frame([], pattern, [])
        start, end = tokenizer.bos_token_id, tokenizer.eos_token_id
        if end is None:
            raise ValueError("its tokenizer has no end token")
        before = [end if start is None else start]
        if self.prompt:  # a space belongs to the answer's token
            return Frame(before, self.prompt.rstrip(" "), [])
        return Frame(before, "{topic}\n{text}" if paired else "{text}", [end])

    def _words(self, labels: Sequence[str]) -> list[str]:
        """Return each label's answer, which is the label itself by default."""
        if not self.answers:
            return list(labels)
        given = {label.casefold(): word for label, word in json.loads(self.answers).items()}
        return [(given.get(label.casefold()) or "").strip() for label in labels]

    def _answer_tokens(self, tokenizer: Any, frame: Frame, labels: Sequence[str]) -> list[int]:
        """Return the first token of each answer, as it would follow the prompt."""
        prompt, words = frame.pattern, self._words(labels)
        is_chat = not frame.before  # whose template ends where the answer begins
        if not (is_chat or prompt[-1].isspace()):
            prompt += " "
        firsts: list[int] = []
        for word in words:
            whole = tokenizer.backend_tokenizer.encode(prompt + word, add_special_tokens=False)
            place = next(n for n, (_, end) in enumerate(whole.offsets) if end > len(prompt))
            if (first := whole.ids[place]) in firsts:
                raise InputError(
                    f"model.answers: {brief(words[firsts.index(first)])} and {brief(word)} begin "
                    f"with the same token of '{self.encoder}', and only the first is read; "
                    "choose words that differ sooner"
                )
            firsts.append(first)
        return firsts
