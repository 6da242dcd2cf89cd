"""Finished classifiers and decoders from the Hub, against transformers' own results."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from workloads.errors import InputError
from workloads.text.examples import Dataset, Example, Split
from workloads.training.spec import TrialSpec

pytestmark = pytest.mark.hub

PROMPT = "Review: {text}\nIs the review positive or negative? It is"
TEXTS = ["A warm, funny and moving film.", "Dull, and far too long; I couldn't wait to leave."]
ROWS = Split.of(map(Example, "12", TEXTS, ["positive", "negative"]))


def logits(name, **settings):
    config = {"data.test": "rows.csv", "model.encoder": name, "train.epochs": 0}
    spec = TrialSpec.from_config(config | {f"model.{k}": v for k, v in settings.items()})
    model = spec.model.build(Dataset.for_testing(("negative", "positive"), ROWS)).eval()
    batch = model.tokenise(ROWS).batch(np.arange(2), model.device)
    assert model.encoder.packed
    whole, skipping = model.logits(batch), model.logits(batch)  # the first learns what to skip
    torch.testing.assert_close(skipping, whole, atol=1e-4, rtol=0)
    return skipping


@torch.no_grad()
def test_the_sst_2_distilbert():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    inputs = AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")
    expected = AutoModelForSequenceClassification.from_pretrained(name)(**inputs).logits
    torch.testing.assert_close(logits(name, kind="classifier"), expected, atol=1e-4, rtol=0)


def test_bart_is_refused_as_an_encoder_decoder():
    with pytest.raises(InputError, match="encoder-decoder"):
        logits("facebook/bart-large-mnli", kind="classifier")


@torch.no_grad()
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_prompt_gives_the_language_models_own_odds(name):
    tokenizer = AutoTokenizer.from_pretrained(name)
    reference = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    for text, ours in zip(TEXTS, logits(name, prompt=PROMPT), strict=True):
        prompt, space = tokenizer.bos_token + PROMPT.format(text=text), " "
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": PROMPT.format(text=text)}]
            prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
            space = ""
        answers = [tokenizer.encode(space + word)[0] for word in ("negative", "positive")]
        theirs = reference(**tokenizer(prompt, return_tensors="pt")).logits[0, -1, answers]
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)
