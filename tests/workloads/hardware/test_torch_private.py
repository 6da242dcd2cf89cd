"""Each test fails, on a CPU too, if torch moves or changes the private name that it covers."""

import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

from workloads.hardware import torch_private


@pytest.mark.parametrize("reach", [None, 3])
def test_flash_attention_takes_our_arguments_and_has_a_gradient(reach):
    """The meta device checks the call against the operator's schema, and computes only shapes."""
    q, k, v = (torch.empty(9, 2, 8, device="meta", requires_grad=True) for _ in range(3))
    offsets = torch.tensor([0, 4, 9], dtype=torch.int32, device="meta")
    output = torch_private.flash_attention(q, k, v, offsets, 8, scale=0.5, dropout=0.1, reach=reach)
    assert output.shape == q.shape
    assert type(output.grad_fn).__name__.startswith("FlashAttentionBackward")


def test_flash_attentions_positional_arguments_are_in_our_order():
    arguments = torch.ops.aten._flash_attention_forward.default._schema.arguments
    expected = ["query", "key", "value", "cum_seq_q", "cum_seq_k", "max_q", "max_k"]
    assert [each.name for each in arguments[:7]] == expected


def test_an_lstm_takes_a_packed_sequence_that_was_built_by_hand():
    lstm, long, short = torch.nn.LSTM(3, 4), torch.randn(3, 3), torch.randn(2, 3)
    time_major = torch.stack([long[0], short[0], long[1], short[1], long[2]])
    states = torch_private.run_lstm(lstm, time_major, torch.tensor([2, 2, 1]))
    torch.testing.assert_close(states, lstm(pack_sequence([long, short]))[0].data)


def test_cudas_generators_are_where_we_look_for_them(monkeypatch):
    """Torch fills the tuple when CUDA starts, and its public `manual_seed` must read it too."""
    generator = torch.Generator()
    monkeypatch.setattr(torch.cuda, "default_generators", (None, generator))
    for module in (torch.cuda, torch.cuda.random):
        monkeypatch.setattr(module, "current_device", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    torch.cuda.manual_seed(7)
    assert torch_private.default_cuda_generator().initial_seed() == 7


def test_the_profiler_gives_the_peak_and_not_the_sum_of_allocations():
    def work():
        held = torch.empty(100)
        for size in (1000, 500):
            torch.empty(size)
        del held

    assert torch_private.peak_cpu_bytes(work) == 4 * 1100
