"""The kinds of model, and a trained model as a folder that loads on its own."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from safetensors.torch import load_model, save_model
from torch import Tensor

from workloads.errors import InputError, brief, of_a_later_release
from workloads.models.base import Classifier, ModelSettings
from workloads.models.lstm import LstmSettings
from workloads.models.transformer import TransformerSettings
from workloads.models.transformer.frozen import BertJointSettings
from workloads.models.transformer.tga import TgaSettings
from workloads.registry import Registry

FORMAT = 1
UNTRUSTED = "the model's encoder comes with code of its own; --trust-remote-code runs that"

MODEL_KINDS = Registry[type[ModelSettings]](
    "model.kind", [TransformerSettings, BertJointSettings, TgaSettings, LstmSettings]
)
DEFAULT_KIND = TransformerSettings.name


def save_classifier(model: Classifier, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    description = {
        "format": FORMAT,
        "settings": model.settings.model_dump(),
        "labels": model.labels,
    }
    (folder / "model.json").write_text(json.dumps(description, indent=2))
    model.save_assets(folder)
    with model.register_state_dict_post_hook(_copy_views):
        save_model(model, str(folder / "weights.safetensors"))
    with suppress(OSError):  # safetensors lets only the owner read; some disks have no modes
        shutil.copymode(folder / "model.json", folder / "weights.safetensors")


def _copy_views(_model: Classifier, state: dict[str, Tensor], *_: object) -> None:
    """cuDNN keeps an LSTM's weights as parts of one buffer, which safetensors refuses to save."""
    for name, tensor in state.items():
        if tensor.nbytes < tensor.untyped_storage().nbytes():
            state[name] = tensor.clone()


def load_classifier(folder: Path, *, trust_remote_code: bool = False) -> Classifier:
    """The saved model, on the CPU and in evaluation mode."""
    description = json.loads((folder / "model.json").read_text())
    if description["format"] != FORMAT:
        raise InputError(of_a_later_release(folder, f"format {description['format']}"))
    config = {f"model.{name}": value for name, value in description["settings"].items()}
    if (kind := config["model.kind"]) not in MODEL_KINDS:
        raise InputError(of_a_later_release(folder, f"model.kind {brief(kind)}"))
    try:
        settings = MODEL_KINDS[kind].from_config("model", config)
    except InputError as error:
        raise InputError(of_a_later_release(folder, str(error))) from None
    if settings.runs_remote_code and not trust_remote_code:
        raise InputError(UNTRUSTED)
    model = settings.rebuild(folder, tuple(description["labels"]))
    load_model(model, folder / "weights.safetensors")
    return model.eval()
