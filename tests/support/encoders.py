"""Small encoders, made on the spot, so that tests download nothing; and what to expect of any."""

import re
import string
from collections import Counter

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModel, BertTokenizer

from workloads.text.batching import Part

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "initializer_range": 0.2,  # attention that is far from uniform shows more mistakes
}
ARCHITECTURES = {
    "bert": {},
    "distilbert": {"hidden_dim": 64},
    "roberta": {"type_vocab_size": 1},
    "electra": {"embedding_size": 16},
    "modernbert": {"local_attention": 32, "cls_token_id": 2, "sep_token_id": 3},
    "mpnet": {},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
}


def save_tiny_encoder(folder, dataset, architecture="bert", seed=0, **settings):
    """Frequent words are tokens; any other is spelt out letter by letter."""
    text = " ".join(f"{example.text} {example.topic}" for example in dataset.train).lower()
    words = [word for word, count in Counter(re.findall("[a-z]{2,}", text)).items() if count > 1]
    letters = string.ascii_lowercase + string.digits
    tokens = [*SPECIAL, *letters, *string.punctuation, *(f"##{c}" for c in letters), *words]
    BertTokenizer(vocab={token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
    config = AutoConfig.for_model(
        architecture, vocab_size=len(tokens), pad_token_id=0, **SIZES | settings
    )
    torch.manual_seed(seed)
    AutoModel.from_config(config).save_pretrained(folder)
    return folder


def padded_eager(reference, head, batch):
    """Logits and MAW from transformers' own attention, on a padded batch."""

    def pad(values):
        return pad_sequence(list(values.split(batch.lengths)), batch_first=True)

    real = pad(torch.ones_like(batch.token_ids))
    inputs = {"input_ids": pad(batch.token_ids), "attention_mask": real}
    if getattr(reference.config, "type_vocab_size", 0) > 1:
        inputs["token_type_ids"] = pad(batch.segments)
    output = reference(**inputs, output_attentions=True)
    means = [
        torch.stack(
            [
                states[mask].mean(0)
                for states, mask in zip(output.last_hidden_state, masks, strict=True)
            ]
        )
        for masks in (pad(batch.pooled & (batch.parts == part)) for part in (Part.TEXT, Part.TOPIC))
    ]
    attention = torch.stack(output.attentions, dim=1)  # [B, layers, heads, queries, keys]
    maw = [
        each[..., :n, :n].mean((0, 1, 2)) for each, n in zip(attention, batch.lengths, strict=True)
    ]
    return head(torch.cat(means, dim=1)), maw
