"""The prior on chosen heads and on the pooled position, against transformers' own maps."""

import numpy as np
import pytest
import torch
from scipy.special import rel_entr
from transformers import AutoModel

from tests.support.encoders import save_tiny_encoder
from tests.support.objectives import losses_of
from workloads.attributions import PooledAttention
from workloads.errors import InputError
from workloads.hardware.devices import CPU
from workloads.models.transformer.packing import Packing
from workloads.text.batching import Part
from workloads.text.rationales import Targets
from workloads.training.objective import Objective

FIRST = {"model.pooling": "first", "prior.lambda": 1, "prior.loss": "kl"}


def maps_of(folder, model, tokens):
    """[layers, heads, queries, keys]."""
    reference = AutoModel.from_pretrained(folder, attn_implementation="eager")
    inputs = {"input_ids": tokens.ids, "token_type_ids": tokens.segments}
    inputs = {k: torch.tensor(v).long()[None] for k, v in inputs.items()}
    if not model.encoder.has_segments:
        del inputs["token_type_ids"]
    return torch.cat(reference(**inputs, output_attentions=True).attentions).detach().numpy()


@pytest.mark.parametrize("route", ["one by one", "as on a GPU", "mpnet"])
@pytest.mark.parametrize(
    ("settings", "attentions"),
    [
        ({"attribution": "pooled"}, lambda maps: [maps[-1, :, 0].mean(0)]),
        ({"attribution": "pooled", "heads": "1-2", "each_head": True}, lambda m: m[-1, :2, 0]),
        ({"attribution": "pooled", "layers": "all", "heads": 3}, lambda m: [m[:, 2, 0].mean(0)]),
        ({"heads": "2,4"}, lambda maps: [maps[:, 1::2].mean((0, 1, 2))]),
    ],
)
def test_the_loss_is_of_those_rows_and_heads(
    make_spec, sample, tmp_path, monkeypatch, route, settings, attentions
):
    if route == "as on a GPU":
        monkeypatch.setattr(Packing, "attend", Packing.attend_padded)
    folder = save_tiny_encoder(tmp_path, sample, "mpnet" if route == "mpnet" else "bert")
    own = {f"prior.{name}": value for name, value in settings.items()}
    spec = make_spec(FIRST | own | {"model.encoder": str(folder)})
    model, plain = spec.model.build(sample).eval(), np.setdiff1d(range(9), sample.train.annotated)
    rows = model.tokenise(sample.train.take([plain[0], *sample.train.annotated[-2:]]))
    expected = 0
    for row, (oracle, _) in Targets.of(rows).by_row.items():
        text = rows[row].parts == Part.TEXT
        each = [a[text] / a[text].sum() for a in attentions(maps_of(folder, model, rows[row]))]
        expected += np.mean([rel_entr(oracle[text], shares).sum() for shares in each]) / 3
    objective = Objective(model, rows, spec.penalties_in_effect(sample))
    assert losses_of(objective, np.arange(3))["prior"].item() == pytest.approx(expected, rel=1e-4)


def test_the_method_is_the_last_layers_first_row(make_spec, sample, encoder):
    model = make_spec(FIRST).model.build(sample).eval()
    rows = model.tokenise(sample.dev.take([0, 1]))
    found = PooledAttention().scores(model, rows.batch(np.arange(2), CPU))
    expected = [maps_of(encoder, model, rows[row])[-1, :, 0].mean(0) for row in range(2)]
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-6)


def test_a_head_that_the_encoder_lacks_is_refused(make_spec, sample, model):
    (prior,) = make_spec({"prior.lambda": 1, "prior.heads": "1-6"}).active_penalties.values()
    with pytest.raises(InputError, match=r"prior\.heads names head 6, but the encoder has 4"):
        prior.build(model, model.tokenise(sample.train))


def test_heads_enter_a_key_only_where_they_play_a_part(make_spec, make_lstm_spec, sample):
    def differs(make, **base):
        specs = (make({"prior.lambda": 1} | base | more) for more in ({}, {"prior.heads": 2}))
        return len({str(spec.identity(sample)) for spec in specs}) == 2

    assert differs(make_spec)
    assert not differs(make_spec, **{"prior.attribution": "gi"})
    assert not differs(make_lstm_spec)
