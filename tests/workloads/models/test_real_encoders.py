import random
import re

import numpy as np
import pyarrow as pa
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from tests.support.encoders import padded_eager
from workloads.models.transformer.hub import locate_encoder
from workloads.text.batching import Part
from workloads.text.examples import Example, Span, Split
from workloads.text.rationales import Targets

pytestmark = pytest.mark.hub

LONGEST_TEXT = {
    "google-bert/bert-base-uncased": 499,
    "distilbert/distilbert-base-uncased": 499,
    "FacebookAI/roberta-base": 498,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": 498,  # SentencePiece
    "answerdotai/ModernBERT-base": 700,
    "sentence-transformers/all-mpnet-base-v2": 498,
}
WORDS = (
    "the unbelievably naïve café isn't co-operating Straße привет 我们 🙂 (really) 3.14 ﬁne $5 İ"
)


@pytest.fixture(scope="module", params=LONGEST_TEXT, ids=lambda name: name.partition("/")[2])
def real(request, make_spec, sample):
    settings = {
        "model.encoder": request.param,
        "model.max_text_tokens": LONGEST_TEXT[request.param],
    }
    return make_spec(settings).model.build(sample).eval()


@torch.no_grad()
def test_it_equals_its_own_eager_forward_pass_on_short_and_long_rows(real, sample):
    folder = locate_encoder(real.settings.encoder)
    long = sample.dev.take([0]).with_column(
        "text", pa.array([" ".join(sample.train.column("text")[:80])])
    )
    rows = real.tokenise(Split.of([*sample.dev.take([1, 2]), *long]))
    batch = rows.batch(np.array([0, 2, 1]), real.device)
    assert max(batch.text_lengths) == real.settings.max_text_tokens
    (first,) = sample.dev.take([1])
    own_ids = AutoTokenizer.from_pretrained(folder)(first.text, first.topic)["input_ids"]
    assert rows[0].ids.tolist() == own_ids

    output = real(batch, attention_for=range(3))
    reference = AutoModel.from_pretrained(folder, attn_implementation="eager")
    logits, attention = padded_eager(reference, real.head, batch)
    torch.testing.assert_close(output.logits, logits, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(output.attention, torch.cat(attention), atol=1e-5, rtol=1e-3)
    assert real.encoder.packed == ("mpnet" not in real.settings.encoder)


def test_a_rationale_marks_the_same_words_whatever_the_tokenizer(real):
    rng = random.Random(0)
    for _ in range(200):
        words = ["plain", *rng.choices(WORDS.split(), k=rng.randint(1, 20))]
        text = "".join(word + rng.choice([" ", " ", "  ", "\n", "\xa0"]) for word in words).strip()
        places = [match.span() for match in re.finditer(r"\S+", text)]
        chosen = {0, *rng.sample(range(len(places)), len(places) // 3)}
        rationale = tuple(Span(*places[number]) for number in sorted(chosen))
        rows = real.tokenise(Split.of([Example("1", text, "pro", "a topic", rationale)]))
        tokens, marked = rows[0], Targets.of(rows).by_row[0].oracle > 0
        assert not marked[tokens.parts != Part.TEXT].any()
        spelt = (tokens.parts == Part.TEXT) & (tokens.starts < tokens.ends)
        for number, (start, end) in enumerate(places):
            own = spelt & (tokens.starts < end) & (start < tokens.ends)
            assert set(marked[own]) == {number in chosen}, (text, text[start:end])
