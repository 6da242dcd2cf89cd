"""Measure how far bfloat16 moves pretrained encoders' results from float32's, on VAST.

Run it as `python -m tests.measurements.rounding [ENCODER]...`. It needs no GPU.
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from orchestrator.cli.options import DEFAULT_DATA_DIR
from workloads.datasets.store import DataStore
from workloads.hardware.devices import CPU, ComputePath
from workloads.models.fast_paths import _results, relative_error
from workloads.training.spec import TrialSpec

ENCODERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
]
BATCHES, ROWS = 3, 12
PRODUCTS = "mm", "addmm", "bmm", "convolution", "convolution_backward"


class TensorCores(TorchDispatchMode):
    """Sum the matrix products of bfloat16 in float32, as a GPU does."""

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        is_product = operator.overloadpacket.__name__ in PRODUCTS
        if not (is_product and arguments[1].dtype == torch.bfloat16):
            return operator(*arguments, **keywords or {})
        widened = tree_map_only(Tensor, Tensor.float, arguments)
        return tree_map_only(Tensor, Tensor.bfloat16, operator(*widened, **keywords or {}))


def errors(model, batch):
    exact = _results(model, batch, by_weights=False)
    with model.on_path(ComputePath("bfloat16")), TensorCores():
        rounded = _results(model, batch, by_weights=False)
    names = "hidden states", "attention weights", "input gradients"
    found = {name: relative_error(rounded[name], exact[name]) for name in names}
    together = relative_error([rounded["input gradients"]], [exact["input gradients"]])
    return found | {"all tokens' gradients together": together}


def main(encoders):
    store = DataStore(Path(os.environ.get("XSTANCE_DATA", DEFAULT_DATA_DIR)))
    for encoder in encoders:
        spec = TrialSpec.from_config({"data.name": "vast", "model.encoder": encoder})
        dataset = store.load(spec.data)
        torch.manual_seed(0)
        model = spec.model.build(dataset)
        rows = model.tokenise(dataset.dev.sample(BATCHES * ROWS, 0))
        batches = np.split(np.arange(len(rows)), BATCHES)
        found = [errors(model, rows.batch(each, CPU)) for each in batches]
        print(encoder)
        for name in found[0]:
            values = [each[name] for each in found]
            print(f"  {name}: {min(values):.1%} to {max(values):.1%}")


if __name__ == "__main__":
    main(sys.argv[1:] or ENCODERS)
