"""Tokenise a text and its topic for an encoder, in its tokenizer's template for a pair."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from tokenizers import Encoding, Tokenizer

from workloads.text.batching import Part, Tokens
from workloads.text.examples import Example
from workloads.text.words import content_mask


class SubwordTokenizer:
    def __init__(
        self,
        backend: Tokenizer,
        max_text_tokens: int,
        max_topic_tokens: int,
        stopwords: Sequence[str],
    ) -> None:
        self.backend = backend
        self.max_text_tokens = max_text_tokens
        self.max_topic_tokens = max_topic_tokens
        self.stopwords = frozenset(stopwords)
        # Ignore any limits in the tokenizer's file, and treat a literal "[SEP]" as plain text.
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True

    @property
    def limits(self) -> tuple[int, int]:
        return self.max_text_tokens, self.max_topic_tokens

    def non_text_tokens(self, paired: bool) -> int:
        """Return the most topic tokens and special tokens that an input can have."""
        return paired * self.max_topic_tokens + self.backend.num_special_tokens_to_add(paired)

    def identity(self) -> object:
        return [type(self).__name__, self.backend.to_str(), *self.limits, sorted(self.stopwords)]

    @cached_property
    def frame(self) -> tuple[list[int], list[int]]:
        """The special tokens before and after a text that has no topic."""
        whole = self.backend.encode("a")
        ordinary = np.flatnonzero(np.logical_not(whole.special_tokens_mask))
        return whole.ids[: ordinary[0]], whole.ids[ordinary[-1] + 1 :]

    def __call__(self, example: Example) -> Tokens:
        sources = [(Part.TEXT, example.text, self.max_text_tokens)]
        if example.topic:
            sources.append((Part.TOPIC, example.topic, self.max_topic_tokens))
        pieces = [self._encode(text, limit) for _, text, limit in sources]
        whole = self.backend.post_process(pieces[0], pieces[1] if example.topic else None)
        length = len(whole)
        tokens = Tokens(
            ids=np.array(whole.ids, np.int32),
            segments=np.array(whole.type_ids, np.int8),
            parts=np.full(length, Part.SPECIAL, np.int8),
            pooled=np.zeros(length, np.bool_),
            starts=np.zeros(length, np.int32),
            ends=np.zeros(length, np.int32),
        )
        ordinary = np.flatnonzero(np.logical_not(whole.special_tokens_mask))
        places = np.split(ordinary, [len(pieces[0])])
        for (part, text, _), piece, place in zip(sources, pieces, places, strict=False):
            # Some tokenizers count the space before a word as part of its first token.
            starts = [end - len(text[start:end].lstrip()) for start, end in piece.offsets]
            tokens.parts[place] = part
            tokens.pooled[place] = content_mask(text, starts, self.stopwords)
            tokens.starts[place] = starts
            tokens.ends[place] = [end for _, end in piece.offsets]
        return tokens

    def _encode(self, text: str, limit: int) -> Encoding:
        encoding = self.backend.encode(text, add_special_tokens=False)
        encoding.truncate(limit)
        return encoding


class ContentTokenizer(SubwordTokenizer):
    """Removes stopwords from the input before truncating it."""

    def __call__(self, example: Example) -> Tokens:
        tokens = super().__call__(example)
        kept = tokens.parts == Part.SPECIAL
        for part, limit in ((Part.TEXT, self.max_text_tokens), (Part.TOPIC, self.max_topic_tokens)):
            kept[np.flatnonzero(tokens.pooled & (tokens.parts == part))[:limit]] = True
        return tokens.select(kept)

    def _encode(self, text: str, limit: int) -> Encoding:
        return self.backend.encode(text, add_special_tokens=False)
