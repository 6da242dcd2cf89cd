"""With no GPU, the kernels run under Triton's interpreter, and are compiled but not run."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from workloads.hardware.devices import best_device
from workloads.models.lstm.encoder import LstmEncoder, Spans

pytest.importorskip("triton")


def by_the_loop_and_by_the_kernel(encoder, lengths, gaps):
    """States, final states and every gradient. The loop is autograd's, in float64."""
    starts = np.cumsum(np.add(lengths, gaps)) - lengths
    read = np.concatenate([start + np.arange(n) for start, n in zip(starts, lengths, strict=True)])
    inputs = torch.randn(sum(lengths) + sum(gaps) + 1, 5, dtype=torch.float64)
    pulls = torch.randn(len(inputs), encoder.width), torch.randn(len(lengths), encoder.width)

    def with_gradients(outputs, inputs):
        own = [pull.to(each) for pull, each in zip(pulls, outputs, strict=True)]
        gradients = torch.autograd.grad(outputs, [inputs, *encoder.parameters()], own)
        return [each.cpu().float() for each in (*outputs, *gradients)]

    encoder.double().plain = True
    states, final = encoder(inputs.requires_grad_()[read], lengths)
    spread = states.new_zeros(len(inputs), encoder.width).index_copy(0, torch.tensor(read), states)
    expected = with_gradients((spread, final), inputs)

    device = best_device()
    inputs = inputs.detach().to(device, torch.float32).requires_grad_()
    spans = Spans(torch.tensor(starts, device=device), torch.tensor(lengths, device=device))
    return with_gradients(encoder.to(device, torch.float32).fused(inputs, spans), inputs), expected


@pytest.mark.parametrize("orthogonal", [False, True])
@pytest.mark.parametrize(
    ("width", "bidirectional", "lengths", "gaps"),
    [
        (8, False, [1], [0]),
        (12, True, [5, 0, 1, 7], [0, 2, 0, 3]),
        (100, False, [4, 2], [1, 0]),  # several tiles, the last of them cut short
        pytest.param(256, False, [300, 17, 1, 0, 64], [0, 0, 5, 0, 0], marks=pytest.mark.gpu),
        pytest.param(1024, True, [40] * 200, [3] * 200, marks=pytest.mark.gpu),
        pytest.param(100, True, [90, 9], [0, 1], marks=pytest.mark.gpu),
    ],
)
def test_it_equals_the_plain_loop_gradients_included(
    orthogonal, width, bidirectional, lengths, gaps
):
    torch.manual_seed(0)
    encoder = LstmEncoder(5, width, bidirectional=bidirectional, orthogonal=orthogonal)
    for ours, theirs in zip(*by_the_loop_and_by_the_kernel(encoder, lengths, gaps), strict=True):
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm()


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from workloads.models.lstm import kernel

constants = kernel.launch_options(directions=2, units=256, orthogonal=True)
options = {"num_warps": constants.pop("num_warps")}
for each in (kernel.forward_kernel, kernel.backward_kernel):
    types = dict.fromkeys(each.arg_names, "*fp32") | {"starts": "*i64", "lengths": "*i64"}
    source = ASTSource(each, types | dict.fromkeys(constants, "constexpr"), constants)
    print(len(triton.compile(source, GPUTarget("cuda", 90, 32), options).asm["cubin"]))
"""


def test_both_kernels_compile_for_an_h100(tmp_path):
    variables = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    sizes = subprocess.check_output([sys.executable, "-c", COMPILE], env=variables, text=True)
    assert [int(size) > 1000 for size in sizes.split()] == [True, True]
