"""Small transformers, made on the spot so that tests download nothing, and a reference."""

import re
import string
from collections import Counter

import torch
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    BertTokenizer,
    PreTrainedTokenizerFast,
)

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


DECODERS = {
    "llama": {"num_key_value_heads": 2},
    "qwen2": {"num_key_value_heads": 1},
    "qwen3": {"num_key_value_heads": 2, "head_dim": 8},
    "gemma2": {"num_key_value_heads": 2, "head_dim": 8, "sliding_window": 24}
    | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 2.0, "query_pre_attn_scalar": 8},
    "gemma3_text": {"num_key_value_heads": 1, "head_dim": 8, "sliding_window": 24},
    "gpt2": {},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},  # which has attention of its own
}
CHAT = (
    "{% for message in messages %}<|start|>{{ message.role }}\n{{ message.content }}<|end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
PROMPT = "Topic: {topic}\nText: {text}\nIs it for or against? Answer:"
ANSWERS = {"pro": "yes", "con": "no", "neutral": "maybe"}


def save_tiny_decoder(folder, dataset, architecture="llama", chat=False, **settings):
    """A language model with random weights and a byte-level vocabulary of the data's words."""
    backend = ByteLevelBPETokenizer()
    texts = [f"{each.text} {each.topic} yes no maybe" for each in dataset.train]
    backend.train_from_iterator(texts, 700, 2, False, ["<|end|>", "<|start|>"])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(backend.to_str()),
        eos_token="<|end|>",
        chat_template=CHAT if chat else None,
        model_input_names=["input_ids", "attention_mask"],
    )
    tokenizer.save_pretrained(folder)
    ids = {"pad_token_id": None, "bos_token_id": None, "eos_token_id": 0}
    settings = SIZES | DECODERS[architecture] | ids | settings
    config = AutoConfig.for_model(architecture, vocab_size=len(tokenizer), **settings)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def save_tiny_classifier(folder, dataset, architecture="bert", labels=None, **settings):
    """A sequence classifier with random weights. Its labels are not in the data's order."""
    if architecture in DECODERS:
        save_tiny_decoder(folder, dataset, architecture, **settings)
    else:
        save_tiny_encoder(folder, dataset, architecture, **ARCHITECTURES[architecture] | settings)
    names = dict(enumerate(labels or ["PRO", "Con", "neutral"]))
    config = AutoConfig.from_pretrained(folder, id2label=names)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    return folder
