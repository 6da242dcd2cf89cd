"""Templates, which lay a text and its topic out as a transformer's tokens."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from tokenizers import Encoding, Tokenizer

from workloads.text.batching import Part, Tokens
from workloads.text.examples import Example
from workloads.text.words import content_mask

_SLOT = re.compile(r"(\{text\}|\{topic\})")


class Template(ABC):
    keeps_whole_texts = False  # if so, `max_text_tokens` is the size of a window

    def __init__(self, backend: Tokenizer, max_text_tokens: int, max_topic_tokens: int) -> None:
        self.backend = backend
        self.max_text_tokens = max_text_tokens
        self.max_topic_tokens = max_topic_tokens
        backend.no_truncation()  # the tokenizer's file may set limits of its own
        backend.no_padding()

    @property
    def limits(self) -> tuple[int | None, int]:
        return None if self.keeps_whole_texts else self.max_text_tokens, self.max_topic_tokens

    def identity(self) -> list[object]:
        return [type(self).__name__, self.backend.to_str(), self.max_text_tokens, *self.limits]

    @abstractmethod
    def non_text_tokens(self, paired: bool) -> int:
        """Return the most tokens that an input can have besides the text's."""

    @abstractmethod
    def __call__(self, example: Example) -> Tokens: ...


class PairTemplate(Template):
    """The tokenizer's own template, such as [CLS] text [SEP] topic [SEP]."""

    def __init__(
        self,
        backend: Tokenizer,
        max_text_tokens: int,
        max_topic_tokens: int,
        stopwords: Sequence[str] = (),
    ) -> None:
        super().__init__(backend, max_text_tokens, max_topic_tokens)
        self.stopwords = frozenset(stopwords)
        backend.encode_special_tokens = True  # so that a literal "[SEP]" is plain text

    def non_text_tokens(self, paired: bool) -> int:
        topic = self.max_topic_tokens if paired else 0
        return topic + self.backend.num_special_tokens_to_add(paired)

    def identity(self) -> list[object]:
        return [*super().identity(), sorted(self.stopwords)]

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The special tokens before and after a text that has no topic."""
        whole = self.backend.encode("a")
        ordinary = np.flatnonzero(np.logical_not(whole.special_tokens_mask))
        return whole.ids[: ordinary[0]], whole.ids[ordinary[-1] + 1 :]

    def __call__(self, example: Example) -> Tokens:
        sources = [(Part.TEXT, example.text)]
        if example.topic:
            sources.append((Part.TOPIC, example.topic))
        pieces = [self.backend.encode(text, add_special_tokens=False) for _, text in sources]
        self._truncate(pieces)
        whole = self.backend.post_process(pieces[0], pieces[1] if example.topic else None)
        tokens = _special_tokens(whole.ids)._replace(segments=np.array(whole.type_ids, np.int8))
        ordinary = np.flatnonzero(np.logical_not(whole.special_tokens_mask))
        places = np.split(ordinary, [len(pieces[0])])
        for (part, text), piece, place in zip(sources, pieces, places, strict=False):
            # Some tokenizers count the space before a word as part of its first token.
            starts = [end - len(text[start:end].lstrip()) for start, end in piece.offsets]
            tokens.parts[place] = part
            tokens.pooled[place] = content_mask(text, starts, self.stopwords)
            tokens.starts[place] = starts
            tokens.ends[place] = [end for _, end in piece.offsets]
        return tokens

    def _truncate(self, pieces: list[Encoding]) -> None:
        for piece, limit in zip(pieces, self.limits, strict=False):
            piece.truncate(len(piece) if limit is None else limit)


class ContentTemplate(PairTemplate):
    """Removes stopwords from the input before truncating it."""

    def __call__(self, example: Example) -> Tokens:
        tokens = super().__call__(example)
        kept = tokens.parts == Part.SPECIAL
        for part, limit in zip((Part.TEXT, Part.TOPIC), self.limits, strict=True):
            kept[np.flatnonzero(tokens.pooled & (tokens.parts == part))[:limit]] = True
        return tokens.select(kept)

    def _truncate(self, pieces: list[Encoding]) -> None:
        pass


class FittedTemplate(PairTemplate):
    """Tokenises as transformers does for a finished classifier, which reads all that fits."""

    def __init__(
        self,
        backend: Tokenizer,
        limits: tuple[int | None, int | None],
        longest: int,
        skipped: int | None = None,
    ) -> None:
        """`skipped` is a decoder's padding id. Its classifier reads the last token before those."""
        room = longest - backend.num_special_tokens_to_add(False)
        super().__init__(backend, limits[0] or room, limits[1] or room)
        self._longest, self._skipped = longest, skipped

    def non_text_tokens(self, paired: bool) -> int:
        return min(super().non_text_tokens(paired), self._longest - self.max_text_tokens)

    def identity(self) -> list[object]:
        return [*super().identity(), self._longest, self._skipped]

    def __call__(self, example: Example) -> Tokens:
        tokens = super().__call__(example)
        read = np.flatnonzero(tokens.ids != self._skipped)
        return tokens.select(slice(read[-1] + 1)) if len(read) else tokens

    def _truncate(self, pieces: list[Encoding]) -> None:
        """Cut the longer of a pair first."""
        super()._truncate(pieces)
        if len(pieces) == 1:
            return
        text, topic = pieces
        room = self._longest - self.backend.num_special_tokens_to_add(True)
        if self.keeps_whole_texts:
            topic.truncate(max(room // 2, room - len(text)))
        else:
            shorter, longer = sorted(pieces, key=len)
            shorter.truncate(room // 2)
            longer.truncate(room - len(shorter))


class Frame(NamedTuple):
    """A decoder's input: a pattern with `{text}` and `{topic}` in it, between fixed tokens."""

    before: list[int]
    pattern: str
    after: list[int]


class PromptTemplate(Template):
    """Puts the text and the topic in a decoder's prompt, whose own tokens count as special."""

    def __init__(
        self, backend: Tokenizer, max_text_tokens: int, max_topic_tokens: int, frame: Frame
    ) -> None:
        super().__init__(backend, max_text_tokens, max_topic_tokens)
        self._frame = frame
        backend.post_processor = None  # it would trim the offsets of white space
        added = backend.get_added_tokens_decoder().items()
        self._special_ids = {number for number, token in added if token.special}

    def identity(self) -> list[object]:
        return [*super().identity(), self._frame]

    def non_text_tokens(self, paired: bool) -> int:
        before, pattern, after = self._frame
        pieces = _SLOT.split(pattern)
        fixed = sum(len(self.backend.encode(each)) for each in pieces[::2])
        return len(before) + fixed + pieces.count("{topic}") * self.max_topic_tokens + len(after)

    def __call__(self, example: Example) -> Tokens:
        """Tokenise the prompt whole, as the model saw text in training, then find the slots."""
        fillings = {
            "{text}": (Part.TEXT, example.text, self.limits[0]),
            "{topic}": (Part.TOPIC, example.topic or "", self.max_topic_tokens),
        }
        prompt, slots = "", []
        for piece in _SLOT.split(self._frame.pattern):
            if piece in fillings:
                part, text, limit = fillings[piece]
                slots.append((part, len(prompt), len(prompt) + len(text), limit))
                prompt += text
            else:
                prompt += piece
        ids, spans = self._encode(prompt, [(first, last) for _, first, last, _ in slots])
        before, _, after = self._frame
        tokens = _special_tokens([*before, *ids, *after])
        kept = np.ones(len(tokens.ids), np.bool_)
        starts, ends = np.array(spans).T
        for part, first, last, limit in slots:
            # A word's token may begin with the prompt's space. One with more of it is the prompt's.
            earliest = first - 1 if prompt[:first].endswith(" ") else first
            inside = np.flatnonzero((starts >= earliest) & (ends > first) & (ends <= last))
            trimmed = [ends[n] - len(prompt[starts[n] : ends[n]].lstrip()) for n in inside]
            place = inside + len(before)
            tokens.parts[place], tokens.pooled[place] = part, True
            tokens.starts[place] = np.array(trimmed, np.int32) - first
            tokens.ends[place] = ends[inside] - first
            if limit is not None:
                kept[place[limit:]] = False
        return tokens.select(kept)

    def _encode(
        self, prompt: str, slots: Sequence[tuple[int, int]]
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """Return the ids and offsets. A special token that a user's text spells stays text."""
        ids, spans, whole = [], [], self.backend.encode(prompt)
        for number, (start, end) in zip(whole.ids, whole.offsets, strict=True):
            if number in self._special_ids and any(a < end and start < b for a, b in slots):
                plain = self._plain.encode(prompt[start:end])
                ids += plain.ids
                spans += [(start + a, start + b) for a, b in plain.offsets]
            else:
                ids.append(number)
                spans.append((start, end))
        return ids, spans

    @cached_property
    def _plain(self) -> Tokenizer:
        plain = Tokenizer.from_str(self.backend.to_str())
        plain.encode_special_tokens = True
        return plain


def _special_tokens(ids: Sequence[int]) -> Tokens:
    """Return tokens that belong to neither the text nor the topic, for a template to fill in."""
    return Tokens(
        ids=np.array(ids, np.int32),
        segments=np.zeros(len(ids), np.int8),
        parts=np.full(len(ids), Part.SPECIAL, np.int8),
        pooled=np.zeros(len(ids), np.bool_),
        starts=np.zeros(len(ids), np.int32),
        ends=np.zeros(len(ids), np.int32),
    )
