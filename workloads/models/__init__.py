"""The kinds of model, and a trained model as a folder that loads on its own."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors.torch import load_file, load_model, save_file, save_model
from torch import Tensor

from workloads.errors import InputError, brief, of_a_later_release
from workloads.models.base import Classifier, ModelSettings, Pretrained
from workloads.models.lstm import LstmSettings
from workloads.models.transformer.finished import ClassifierSettings
from workloads.models.transformer.frozen import BertJointSettings
from workloads.models.transformer.tga import TgaSettings
from workloads.models.transformer.tuned import TransformerSettings
from workloads.registry import Registry

FORMAT = 1
UNTRUSTED = "the model's encoder comes with code of its own; --trust-remote-code runs that"

MODEL_KINDS = Registry[type[ModelSettings]](
    "model.kind",
    [TransformerSettings, ClassifierSettings, BertJointSettings, TgaSettings, LstmSettings],
)
DEFAULT_KIND = TransformerSettings.name


def save_classifier(model: Classifier, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    description = {
        "format": FORMAT,
        "settings": model.settings.model_dump(),
        "others": model.settings.others_to_save(),
        "labels": model.labels,
        "explains_topics": model.explains_topics,
    }
    (folder / "model.json").write_text(json.dumps(description, indent=2))
    model.save_assets(folder)
    if (learnt := model.saved_weights()) is not None:
        save_file(learnt, folder / "weights.safetensors")
    else:
        with model.register_state_dict_post_hook(_copy_views):
            save_model(model, str(folder / "weights.safetensors"))
    with suppress(OSError):  # safetensors lets only the owner read; some disks have no modes
        shutil.copymode(folder / "model.json", folder / "weights.safetensors")


def _copy_views(_model: Classifier, state: dict[str, Tensor], *_: object) -> None:
    """cuDNN keeps an LSTM's weights as parts of one buffer, which safetensors refuses to save."""
    for name, tensor in state.items():
        if tensor.nbytes < tensor.untyped_storage().nbytes():
            state[name] = tensor.clone()


def load_classifier(
    folder: Path, *, trust_remote_code: bool = False, base: Callable[[], Pretrained] | None = None
) -> Classifier:
    """Return the saved model, on the CPU and in evaluation mode. `base` is as for `rebuild`."""
    description = json.loads((folder / "model.json").read_text())
    if description["format"] != FORMAT:
        raise InputError(of_a_later_release(folder, f"format {description['format']}"))
    config = {f"model.{name}": value for name, value in description["settings"].items()}
    if (kind := config["model.kind"]) not in MODEL_KINDS:
        raise InputError(of_a_later_release(folder, f"model.kind {brief(kind)}"))
    try:
        settings = MODEL_KINDS[kind].from_config("model", config | description.get("others", {}))
    except InputError as error:
        raise InputError(of_a_later_release(folder, str(error))) from None
    if settings.runs_remote_code and not trust_remote_code:
        raise InputError(UNTRUSTED)
    model = settings.rebuild(folder, tuple(description["labels"]), base)
    model.explains_topics = description.get("explains_topics", False)
    if (learnt := model.saved_weights()) is None:
        load_model(model, folder / "weights.safetensors")
    else:  # `rebuild` has loaded the frozen weights
        saved = load_file(folder / "weights.safetensors")
        model.load_state_dict({name: saved[name] for name in learnt}, strict=False)
    return model.eval()
