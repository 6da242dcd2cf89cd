"""`xstance.check`: try a function on tiny models with random weights, with no sweep."""

import string
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from safetensors.torch import save_file

from workloads.datasets import DataSettings
from workloads.datasets.store import DataStore
from workloads.models.base import Classifier
from workloads.models.lstm import LstmSettings
from workloads.models.transformer.tuned import TransformerSettings
from workloads.plugins import Declaration, PluginError, registration
from workloads.plugins.check import check
from workloads.plugins.components import Call
from workloads.plugins.view import NO_ATTENTION_MAPS
from workloads.settings import Settings, refuse_unknown_keys
from workloads.text.examples import Dataset


def check_alone(declaration: Declaration, settings: dict[str, Any]) -> None:
    function, name = registration.adopt(declaration), declaration.name
    config = {f"{name}.{key}": value for key, value in settings.items()}
    section = function.section(Settings)
    refuse_unknown_keys(config, section.dotted_keys(name))
    call = Call(function, function.arguments(section.from_config(name, config)))
    if declaration.kind == "dataset":
        registration.active().configure(config)
        DataStore(download=False).load(DataSettings(name=name))
        return
    dataset, models = _tiny_models()
    for model in models:
        try:
            check(call, model, dataset.train, trains=declaration.kind == "penalty")
        except PluginError as error:
            if NO_ATTENTION_MAPS not in str(error):  # it may be meant for transformers alone
                raise


@cache
def _tiny_models() -> tuple[Dataset, list[Classifier]]:
    from transformers import BertConfig, BertModel, BertTokenizer

    dataset = DataStore(Path(), download=False).load(DataSettings(name="sample"))
    words = sorted({word for text in dataset.train.column("text") for word in text.lower().split()})
    tokens = dict.fromkeys(
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *words]
    )
    sizes: dict[str, Any] = {
        "hidden_size": 32,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "intermediate_size": 64,
    }
    with torch.random.fork_rng([]), TemporaryDirectory() as folder:
        torch.manual_seed(0)
        BertTokenizer(vocab={token: i for i, token in enumerate(tokens)}).save_pretrained(folder)
        config = BertConfig(vocab_size=len(tokens), initializer_range=0.2, **sizes)
        config.save_pretrained(folder)
        save_file(BertModel(config).state_dict(), f"{folder}/model.safetensors")
        lstm = LstmSettings(vectors=None, embedding_size=12, hidden_size=16, embedding_sd=1.0)
        return dataset, [TransformerSettings(encoder=folder).build(dataset), lstm.build(dataset)]
