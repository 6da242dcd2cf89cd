"""Add to an export the files with which peft and transformers load it too."""

import shutil
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from workloads.models.base import Classifier
from workloads.models.transformer import hub
from workloads.models.transformer.heads import LastTokenHead, OwnHead
from workloads.models.transformer.loading import PEFT_PREFIX
from workloads.models.transformer.model import TransformerClassifier
from workloads.models.transformer.settings import BackboneSettings


def add_to_export(model: Classifier, folder: Path) -> None:
    settings = model.settings
    if not (isinstance(model, TransformerClassifier) and isinstance(settings, BackboneSettings)):
        return
    if settings.keeps_base:
        # A model that is on the Hub is named. One from a folder must travel with the export.
        on_the_hub = model.assets.revision and not settings.trust_remote_code
        files = hub.matching(model.files, *hub.TOKENIZER_FILES) if on_the_hub else model.files
        for path in files:
            shutil.copyfile(path, folder / path.name)
    if settings.adapters:
        _write_adapter(model, settings, folder)
    elif settings.task == "SEQ_CLS" and not settings.is_given:
        backbone = model.encoder.transformer.state_dict(prefix=_prefix(model))
        _write(backbone | _head_weights(model), folder / "model.safetensors")


def _write_adapter(model: TransformerClassifier, settings: BackboneSettings, folder: Path) -> None:
    transformer, prefix = model.encoder.transformer, _prefix(model)
    assert settings.adapters
    adapters = {
        prefix + name.replace(".default.", "."): weights
        for name, weights in transformer.named_parameters()
        if ".lora_" in name
    }
    head = _head_weights(model) if settings.learns_its_head else {}
    weights = {PEFT_PREFIX + name: each for name, each in (adapters | head).items()}
    _write(weights, folder / hub.ADAPTER_WEIGHTS)
    base = settings.encoder if model.assets.revision else f"./{settings.title}"
    config = settings.adapters.peft_config(
        sorted({name.partition(".lora_")[0] for name in adapters}),
        task_type="SEQ_CLS" if head else settings.task,
        modules_to_save=sorted({name.partition(".")[0] for name in head}) or None,
        fan_in_fan_out=transformer.peft_config["default"].fan_in_fan_out,
        base_model_name_or_path=base,
        revision=model.assets.revision,
        inference_mode=True,
    )
    config.save_pretrained(folder)


def _prefix(model: TransformerClassifier) -> str:
    """Return where the backbone is in the model of transformers that has the same head."""
    if isinstance(model.head, OwnHead | LastTokenHead):
        return f"{model.encoder.transformer.base_model_prefix}."
    return ""  # transformers has no such head, so the backbone is exported alone


def _head_weights(model: TransformerClassifier) -> dict[str, Tensor]:
    if isinstance(model.head, OwnHead):
        return model.head.model.state_dict()
    return model.head.state_dict() if isinstance(model.head, LastTokenHead) else {}


def _write(weights: dict[str, Tensor], path: Path) -> None:
    tensors = {name: each.detach().cpu().clone() for name, each in weights.items()}
    path.write_bytes(save(tensors, {"format": "pt"}))
