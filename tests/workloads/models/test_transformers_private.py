"""Each test fails if transformers moves or changes the undocumented name that it covers."""

import pytest
import torch
from transformers import AttentionInterface, AutoConfig, AutoModel

from tests.support.encoders import ARCHITECTURES, SIZES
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
