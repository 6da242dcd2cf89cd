"""The process that creates an export's folder as an MLflow model. Its parent is scratch space."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array, Object, Property

from orchestrator.provenance import copy_code

_LIBRARIES = (
    *("huggingface-hub", "numpy", "pandas", "peft", "platformdirs", "pyarrow", "pydantic"),
    *("regex", "safetensors", "tokenizers", "torch", "transformers"),
)
_WORD = {
    "text": "string",
    "start": "long",
    "end": "long",
    "score": "double",
    "level": "double",
    "against": "boolean",
}


def save(folder: Path, labels: list[str], paired: bool, explains_topics: bool) -> None:
    inputs = [ColSpec("string", name) for name in (["text", "topic"] if paired else ["text"])]
    words = Array(Object([Property(*each) for each in _WORD.items()]))
    word_columns = ["words", "topic_words"] if explains_topics else ["words"]
    outputs = [
        ColSpec("string", "predicted"),
        *(ColSpec("double", f"probability.{label}") for label in labels),
        *(ColSpec(words, name) for name in word_columns),
    ]
    method = ParamSpec("method", "string", "maw")
    copy_code(folder.parent)
    mlflow.pyfunc.save_model(
        folder,
        loader_module="workloads.serving",
        code_paths=[str(folder.parent / "workloads")],
        signature=ModelSignature(Schema([*inputs]), Schema([*outputs]), ParamSchema([method])),
        # A local version, as in 2.13.0+cpu, is on no public index.
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _LIBRARIES],
    )


if __name__ == "__main__":
    save(Path(sys.argv[1]), **json.load(sys.stdin))
