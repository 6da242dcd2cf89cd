"""Small encoders, made on the spot, so that tests download nothing."""

import re
import string
from collections import Counter

import torch
from transformers import AutoConfig, AutoModel, BertTokenizer

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "initializer_range": 0.2,  # attention that is far from uniform shows more mistakes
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
