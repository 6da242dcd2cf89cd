"""Time a decoder's LoRA step against transformers with peft, on a padded batch."""

import copy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from tokenizers.models import BPE
from torch import Tensor

from workloads.benchmarks import timing
from workloads.benchmarks.baselines import pad
from workloads.benchmarks.encoder_step import PackedStep
from workloads.benchmarks.synthetic import STANCES, stance_rows
from workloads.benchmarks.timing import OURS, Comparison, Contender, Say
from workloads.hardware.devices import best_device, best_precision, mixed_precision
from workloads.models.fast_paths import choose_path
from workloads.models.transformer.model import Assets
from workloads.models.transformer.templates import Frame
from workloads.models.transformer.tuned import TransformerSettings

SMOLLM2_135M = {
    "model_type": "llama",
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
}
RANK = 8
EXAMPLES = 16


def lora_step(repeats: int | None, say: Say) -> list[Comparison]:
    steps = LoraSteps(SMOLLM2_135M, device := best_device())
    contenders: dict[str, Contender] = {
        OURS: steps.ours,
        "transformers with peft and fused attention, padded to the longest": steps.padded,
    }
    task = (
        f"SmolLM2-135M with LoRA of rank {RANK} on every dense layer, forward and backward: "
        f"{EXAMPLES} examples of VAST's lengths"
    )
    return [timing.compare(task, contenders, device, repeats, say)]


class LoraSteps:
    """The same step from the same random weights, by xstance and by the usual libraries."""

    def __init__(self, config: dict[str, Any], device: torch.device) -> None:
        import peft
        from transformers import AutoConfig, AutoModelForSequenceClassification

        torch.manual_seed(0)
        shape = AutoConfig.for_model(**config, num_labels=len(STANCES), pad_token_id=0)
        original = AutoModelForSequenceClassification.from_config(shape)
        settings = TransformerSettings.from_config("model", {"lora.rank": RANK})
        assets = Assets(causal=True, frame=Frame([], "{topic}{text}", []))
        model = settings.assemble(copy.deepcopy(original.model), Tokenizer(BPE()), STANCES, assets)
        model.head.load_state_dict({"score.weight": original.score.weight})
        self.model = model.placed_on(device).train()
        self.rows = stance_rows(shape.vocab_size)
        self.batch = self.rows.batch(np.arange(EXAMPLES), device)
        choose_path(self.model, self.rows, self.batch.indices)
        self.ours = PackedStep(self.model, self.rows, self.batch.indices)

        lora = peft.LoraConfig(
            task_type="SEQ_CLS", r=RANK, lora_alpha=2 * RANK, target_modules="all-linear"
        )
        frozen = original.to(device, getattr(torch, best_precision(device)))
        self._plain = peft.get_peft_model(frozen, lora).train()

    def padded(self) -> Tensor:
        ids, device = pad(self.batch, self.batch.token_ids), self.batch.device
        with mixed_precision(device, best_precision(device)):
            logits = self._plain(ids, attention_mask=ids > 0, use_cache=False).logits
        loss = F.cross_entropy(logits.float(), self.batch.labels)
        loss.backward()
        self._plain.zero_grad()
        return loss.detach()
