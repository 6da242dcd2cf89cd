"""The kinds of model, and a trained model as a folder that loads on its own."""

import json
from pathlib import Path

from safetensors.torch import load_model, save_model

from workloads.models.base import Classifier, ModelSettings
from workloads.models.lstm import LstmSettings
from workloads.models.transformer import TransformerSettings

MODEL_KINDS: dict[str, type[ModelSettings]] = {
    "transformer": TransformerSettings,
    "lstm": LstmSettings,
}


def save_classifier(model: Classifier, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    description = {"settings": model.settings.model_dump(), "labels": model.labels}
    (folder / "model.json").write_text(json.dumps(description, indent=2))
    model.save_assets(folder)
    save_model(model, str(folder / "weights.safetensors"))


def load_classifier(folder: Path) -> Classifier:
    """The saved model, on the CPU and in evaluation mode."""
    description = json.loads((folder / "model.json").read_text())
    settings = MODEL_KINDS[description["settings"]["kind"]](**description["settings"])
    model = settings.rebuild(folder, tuple(description["labels"]))
    load_model(model, folder / "weights.safetensors")
    return model.eval()
