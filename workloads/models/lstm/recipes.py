"""The LSTM's defaults on each data set: Table 8 of Bouwman et al. (2021)."""

from typing import Any

_COMMON = {
    "model.vectors": "fasttext.simple.300d",
    "diversity.weight": 0.5,
    "train.epochs": 8,
    "train.batch_size": 32,
    "train.learning_rate": 1e-3,
    "train.weight_decay": 1e-5,
    "train.amsgrad": True,
    "train.batches": "similar_length",
    "train.class_weights": "auto",
    "train.select_by": "auto",
}
_SENTENCE_PAIRS = {"model.vectors": "glove.840B.300d", "train.batch_size": 128, "train.epochs": 25}
_BABI = {"model.vectors": None, "model.embedding_size": 50, "model.embedding_sd": 1.0}
_HARDER_BABI = _BABI | {"model.hidden_size": 128, "train.batch_size": 64, "train.epochs": 200}

_BY_DATA: dict[str, dict[str, Any]] = {
    "imdb": {"model.min_documents": 10},
    "yelp": {"model.min_documents": 20},
    "amazon": {"model.min_documents": 35},
    "20news": {"model.min_documents": 2},
    "tweets": {"model.min_documents": 2},
    "anemia": {"model.min_documents": 5},
    "diabetes": {"model.min_documents": 5},
    "snli": _SENTENCE_PAIRS | {"model.min_documents": 3, "diversity.weight": 0.1},
    "qqp": _SENTENCE_PAIRS
    | {"model.min_documents": 5, "model.max_text_tokens": 40, "model.max_topic_tokens": 40},
    "babi1": _BABI | {"model.hidden_size": 64, "train.epochs": 100},
    "babi2": _HARDER_BABI,
    "babi3": _HARDER_BABI,
    "cnn": {
        "model.min_documents": 8,
        "diversity.weight": 0.2,
        "train.batch_size": 90,
        "train.epochs": 12,
    },
}


def recipe(data_name: str | None) -> dict[str, Any]:
    """Data that the paper did not use takes SST's settings."""
    return _COMMON | _BY_DATA.get(data_name or "sst", {})
