"""Load a Hugging Face model's files with transformers, merging any peft adapter among them.

Code that comes with the files runs only if the user trusts it.
"""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import torch
import transformers
from transformers.utils import logging

from workloads.errors import InputError
from workloads.models.transformer import hub
from workloads.models.transformer.lora import store_in_bfloat16

Task = Literal["FEATURE_EXTRACTION", "CAUSAL_LM", "SEQ_CLS"]
"""Which head a model is loaded with, by peft's names."""

PEFT_PREFIX = "base_model.model."
LARGE_BYTES = 2e9  # of weights on disk; a larger model is planned and checked in miniature

_CLASSES = {
    "FEATURE_EXTRACTION": "AutoModel",
    "CAUSAL_LM": "AutoModelForCausalLM",
    "SEQ_CLS": "AutoModelForSequenceClassification",
}
_NOUNS = {"FEATURE_EXTRACTION": "a backbone", "CAUSAL_LM": "a decoder", "SEQ_CLS": "a classifier"}
_MINIATURE_HEAD_WIDTH = 8
_MINIATURE_WINDOW = 16


@dataclass(frozen=True)
class Loader:
    files: Sequence[Path]
    name: str  # as the user gave it
    task: Task
    trusted: bool = False
    dropout: float | None = None

    @property
    def is_large(self) -> bool:
        weights = hub.matching(self.files, hub.WEIGHTS)
        return sum(path.stat().st_size for path in weights) > LARGE_BYTES

    def tokenizer(self) -> Any:
        with self.explaining_errors(), self._folder() as folder:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=self.trusted
            )
            if not hasattr(tokenizer, "backend_tokenizer"):
                raise ValueError("its tokenizer does not say where in a text each token is")
            return tokenizer

    def pretrained(self, *, frozen: bool = False) -> Any:
        """Load the weights. A large model that is frozen keeps the bfloat16 that it came in."""
        adapter = hub.config_among(self.files, hub.ADAPTER_CONFIG)
        task = (adapter.get("task_type") or "FEATURE_EXTRACTION") if adapter else self.task
        with self.explaining_errors(), self._folder() as folder:
            if task not in _CLASSES or self.task not in (task, "FEATURE_EXTRACTION"):
                raise ValueError(f"it is an adapter for the task {task}")
            config = self._config(folder)
            halved = frozen and self.is_large and config.dtype == torch.bfloat16 and not adapter
            model, report = getattr(transformers, _CLASSES[task]).from_pretrained(
                folder,
                config=config,
                dtype=torch.bfloat16 if halved else torch.float32,
                use_safetensors=True,
                use_kernels=False,  # otherwise transformers may fetch code from the Hub and run it
                trust_remote_code=self.trusted,
                output_loading_info=True,
            )
            missing = set(report["missing_keys"])
            if adapter:
                model = self._with_adapter(model)
                saved = hub.adapter_shapes(self.files)
                missing -= {key.removeprefix(PEFT_PREFIX) for key in saved}
            # Transformers fills missing weights at random, which only a backbone's pooler allows.
            if self.task == "FEATURE_EXTRACTION":
                missing = {key for key in missing if not key.startswith("pooler.")}
            if missing:
                raise ValueError(f"its weights lack {len(missing)} tensors, such as {min(missing)}")
        if halved:
            store_in_bfloat16(model.requires_grad_(False))
        return model if task == self.task else model.base_model

    def untrained(self, *, miniature: bool = False) -> Any:
        """Build the architecture with random weights. A miniature is as deep, but narrow."""
        with self.explaining_errors(), self._folder() as folder:
            config = self._config(folder)
            model = getattr(transformers, _CLASSES[self.task]).from_config(
                _narrowed(config) if miniature else config,
                dtype=torch.float32,
                trust_remote_code=self.trusted,
            )
            return model.eval()

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Silence transformers, and turn whatever it raises into one line."""
        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # each file format and architecture fails in its own way
            reason = str(error).strip().partition("\n")[0]
            if "trust_remote_code" in str(error) and not self.trusted:
                reason = "it comes with code of its own; model.trust_remote_code: true runs that"
            raise InputError(
                f"model.encoder: '{self.name}' does not load as {_NOUNS[self.task]}: {reason}"
            ) from error
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()

    def _config(self, folder: Path) -> Any:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=self.trusted)
        if getattr(config, "is_encoder_decoder", False):
            raise ValueError("it is an encoder-decoder, which has no one attention over its input")
        if (outputs := hub.adapter_outputs(self.files)) and outputs != config.num_labels:
            config.num_labels = outputs
        if self.dropout is not None:
            for name, value in config.to_dict().items():  # each architecture has its own names
                is_a_rate = "dropout" in name or name.endswith("_pdrop")
                if is_a_rate and type(value) in (int, float):
                    setattr(config, name, self.dropout)
        return config

    def _with_adapter(self, model: Any) -> Any:
        from peft import PeftModel, get_peft_model_state_dict

        (config,) = hub.matching(self.files, hub.ADAPTER_CONFIG)
        with warnings.catch_warnings(action="ignore"):  # of the keys that are checked below
            adapted = PeftModel.from_pretrained(model, config.parent, torch_device="cpu")
            expected = get_peft_model_state_dict(adapted, save_embedding_layers=False)
        if adapted.active_peft_config.is_prompt_learning:
            raise ValueError("its adapter adds tokens to the input, and is not part of the weights")
        if absent := expected.keys() - hub.adapter_shapes(self.files).keys():
            raise ValueError(f"its adapter lacks {len(absent)} tensors, such as {min(absent)}")
        return adapted.merge_and_unload().requires_grad_(True)

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        """Yield a folder of the files, without an adapter, which transformers would load itself."""
        adapter = hub.matching(self.files, hub.ADAPTER_CONFIG, hub.ADAPTER_WEIGHTS)
        if not (adapter or (self.files[0].parent / hub.ADAPTER_CONFIG).exists()):
            yield self.files[0].parent
            return
        with TemporaryDirectory() as folder:
            for path in set(self.files).difference(adapter):
                Path(folder, path.name).symlink_to(path.absolute())
            yield Path(folder)


def _narrowed(config: Any) -> Any:
    config = copy.deepcopy(config)
    text = config.get_text_config()
    text.hidden_size = text.num_attention_heads * _MINIATURE_HEAD_WIDTH
    for name in ("intermediate_size", "moe_intermediate_size", "hidden_dim", "n_inner"):
        if getattr(text, name, None):
            setattr(text, name, 2 * text.hidden_size)
    if getattr(text, "sliding_window", None):
        text.sliding_window = _MINIATURE_WINDOW
    return config
