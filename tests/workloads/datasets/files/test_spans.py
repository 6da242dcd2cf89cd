import random
import re
import unicodedata

import pytest

from tests.support.tables import read, save_lines
from workloads.errors import InputError
from workloads.text.examples import Span, Split
from workloads.text.rationales import Targets


def rationale_of(tmp_path, **fields):
    row = {"text": "Zoos  are cruel, sadly", "label": "con"} | fields
    return read(save_lines(tmp_path / "t.jsonl", [row]))[0][0].rationale


@pytest.mark.parametrize(
    "fields",
    [
        {"rationale": [[10, 16], [0, 4, 1], [6, 9, 0]]},
        {"rationale": "[(0, 4), (10, 16)]"},
        {"rationale": "0-4; 10-16"},
        {"spans": [{"start": 0, "end": 4}, {"start": 10.0, "end": 16}]},
        {"mask": [True, False, True, False]},
        {"mask": "1 0 1 0"},
        {"word_scores": "[1. 0. 1. 0.]"},
        {"weights": [["zoos", 1], ["cruel,", 1.0]]},
        {"tokens": ["Zoos", "are", "cruel,", "sad", "ly"], "rationale": [1, 0, 1, 0, 0]},
    ],
    ids=str,
)
def test_each_form_of_a_rationale_gives_the_same_spans(tmp_path, fields):
    assert rationale_of(tmp_path, **fields) == (Span(0, 4), Span(10, 16))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([0, 4], "2 scores, but the text has 4 words"),
        ([[4, 4]], "not within"),
        ([[0.5, 4]], "whole positions"),
        ([["tigers", 1]], "the token 'tigers' is not in the text"),
        ("because it is so", "should be a list of spans"),
        ("__import__('os').abort()", "should be a list of spans"),
    ],
)
def test_a_bad_rationale_is_refused(tmp_path, value, message):
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        rationale_of(tmp_path, rationale=value)


def test_from_any_spelling_of_a_text_the_marked_words_reach_the_tokens(tmp_path, any_model):
    rng, rows, expected = random.Random(0), [], []
    for _ in range(100):
        words = rng.choices(["zoos", "naïve", "Ünknownish", "a", "déjà"], k=rng.randint(1, 12))
        mask = [1, *(rng.randint(0, 1) for _ in words[1:])]
        text = "".join(rng.choice([" ", "\r\n", " \t"]) + word for word in words)
        text = unicodedata.normalize(rng.choice(["NFC", "NFD"]), text)
        spans = [m.span() for m, on in zip(re.finditer(r"\S+", text), mask, strict=True) if on]
        rows.append({"text": text, "label": "pro", "rationale": rng.choice([mask, spans])})
        expected.append("".join(word * on for word, on in zip(words, mask, strict=True)))
    examples, _ = read(save_lines(tmp_path / "t.jsonl", rows))
    tokenised = any_model.tokenise(Split.of(examples))
    for row, target in Targets.of(tokenised).by_row.items():
        marked = tokenised[row].select(target.oracle > 0)
        places = zip(marked.starts, marked.ends, strict=True)
        assert "".join(examples[row].text[start:end] for start, end in places) == expected.pop(0)
    assert not expected
