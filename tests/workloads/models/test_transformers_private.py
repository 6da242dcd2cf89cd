"""Each test fails if transformers moves or changes the undocumented name that it covers."""

import pytest
import torch
from transformers import AttentionInterface, AutoConfig, AutoModel

from tests.support.encoders import ARCHITECTURES, DECODERS, SIZES
from workloads.models.transformer import transformers_private

IDS = torch.arange(5, 45).unsqueeze(0)


def tiny(architecture, **settings):
    torch.manual_seed(0)
    settings = SIZES | ARCHITECTURES[architecture] | {"pad_token_id": 1} | settings
    config = AutoConfig.for_model(architecture, vocab_size=50, **settings)
    return AutoModel.from_config(config, attn_implementation="eager").eval()


@pytest.mark.parametrize(("architecture", "first"), [("bert", 0), ("roberta", 2), ("mpnet", 2)])
def test_the_first_position_is_the_one_that_the_model_would_use(architecture, first):
    model = tiny(architecture)
    assert transformers_private.first_position(model) == first
    given = model(IDS, position_ids=first + torch.arange(40).unsqueeze(0))
    torch.testing.assert_close(given.last_hidden_state, model(IDS).last_hidden_state)


def test_the_reach_and_the_window_are_those_of_the_models_own_local_attention():
    model, windows = tiny("modernbert"), []
    local_layer = model(IDS, output_attentions=True).attentions[1]
    seen_by_first_token = int(local_layer[0, 0, 0].count_nonzero())
    assert transformers_private.local_reach(model) == seen_by_first_token - 1 == 16
    assert transformers_private.local_reach(tiny("bert")) == 0

    def note_window(_module, query, *_, **options):
        windows.append(transformers_private.layer_window(options))
        return query.transpose(1, 2), None

    AttentionInterface.register("noting_windows", note_window)
    model.set_attn_implementation("noting_windows")
    model(IDS)
    assert windows == [None, seen_by_first_token]


def test_gemma_gives_its_attention_function_the_cap_on_scores():
    caps = []

    def note_cap(_module, query, *_, **options):
        caps.append(transformers_private.score_cap(options))
        return query.transpose(1, 2), None

    AttentionInterface.register("noting_caps", note_cap)
    config = AutoConfig.for_model("gemma2", vocab_size=50, **SIZES | DECODERS["gemma2"])
    AutoModel.from_config(config, attn_implementation="noting_caps")(IDS, use_cache=False)
    assert caps == [1.5, 1.5]


@pytest.mark.parametrize("architecture", ["bert", "albert"])
def test_the_pooler_layers_give_the_models_own_pooler_output(architecture):
    model = AutoModel.from_config(AutoConfig.for_model(architecture, vocab_size=50, **SIZES)).eval()
    output = model(IDS)
    pooler = torch.nn.Sequential(*transformers_private.pooler_layers(model))
    pooled = pooler(output.last_hidden_state[:, :1]).flatten(1)
    torch.testing.assert_close(pooled, output.pooler_output)
