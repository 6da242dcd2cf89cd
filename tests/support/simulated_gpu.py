"""Stand-ins for the three things in the fast paths that a CPU lacks.

Flash attention is torch's own operator, with its schema and its autograd formula, computed example
by example. Triton's kernels run under its interpreter. A CUDA graph is a tape of torch's operators,
which like a real one keeps the tensors and the numbers that it was recorded with.
"""

from functools import cache, partial
from importlib.util import find_spec
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from workloads.hardware import cuda_graphs
from workloads.models import cpu_kernels
from workloads.models.lstm.classifier import KERNEL, LstmClassifier
from workloads.models.transformer import model as transformer
from workloads.models.transformer.packing import Packing

aten = torch.ops.aten
_WAITS = (aten._local_scalar_dense.default, aten.nonzero.default, aten.lift_fresh.default)


def simulate_gpu(monkeypatch):
    """Models on the CPU then take the paths that they would on an H100."""
    register_flash_attention()
    monkeypatch.setattr(transformer, "best_precision", lambda _: "bfloat16")
    monkeypatch.setattr(cpu_kernels, "_mkl_is_slow", lambda: False)
    monkeypatch.setattr(cpu_kernels, "dropout", F.dropout)
    monkeypatch.setattr(Packing, "attend_one_by_one", Packing.attend_padded)
    monkeypatch.setattr(cuda_graphs, "Recorder", Recorder)
    if find_spec("triton"):
        from workloads.models.lstm import kernel

        monkeypatch.setattr(LstmClassifier, "fast_paths", lambda _: [KERNEL])
        for name in ("forward_kernel", "backward_kernel"):
            monkeypatch.setattr(kernel, name, _Taped(getattr(kernel, name)))


@cache
def register_flash_attention():
    library = torch.library.Library("aten", "IMPL")
    library.impl("_flash_attention_forward", _flash_forward, "CPU")
    library.impl("_flash_attention_backward", _flash_backward, "CPU")
    return library  # the operators last as long as it does


def _examples(q, k, v, offsets, longest, rate, causal, seed, scale, window_size_left=None, **_):
    """Each example's place, and its q, k, v, weights and dropout mask, with the heads first."""
    assert q.dtype == k.dtype == v.dtype
    assert offsets.dtype == torch.int32
    assert offsets[-1] == len(q), "flash attention leaves the other tokens uninitialised"
    generator = torch.Generator().manual_seed(int(seed))
    for start, end in pairwise(offsets.tolist()):
        assert 0 < end - start <= longest
        own = [x[start:end].transpose(0, 1).float() for x in (q, k, v)]
        scores, places = own[0] @ own[1].mT * scale, torch.arange(end - start)
        if window_size_left is not None:
            scores[:, (places[:, None] - places).abs() > window_size_left] = -torch.inf
        if causal:
            scores[:, places[:, None] < places] = -torch.inf
        kept = (torch.rand(scores.shape, generator=generator) >= rate) / (1 - rate)
        yield slice(start, end), *own, scores.softmax(-1), kept


def _flash_forward(q, k, v, offsets, _, longest, __, rate, causal, ___, **options):
    seed, output = torch.randint(2**31, ()) if rate else torch.tensor(0), torch.empty_like(q)
    with torch.autocast("cpu", enabled=False):
        examples = _examples(q, k, v, offsets, longest, rate, causal, seed, **options)
        for place, _, _, values, weights, kept in examples:
            output[place] = (weights * kept @ values).transpose(0, 1)
    return output, torch.empty(0), seed, torch.empty(0), torch.empty(0)


def _flash_backward(d_output, q, k, v, _, __, offsets, ___, longest, ____, rate, *rest, **options):
    gradients = [torch.empty_like(x) for x in (q, k, v)]
    examples = _examples(q, k, v, offsets, longest, rate, *rest[:2], **options)
    for place, queries, keys, values, weights, kept in examples:
        incoming = d_output[place].transpose(0, 1).float()
        d_weights = incoming @ values.mT * kept
        d_scores = weights * (d_weights - (weights * d_weights).sum(-1, True)) * options["scale"]
        own = d_scores @ keys, d_scores.mT @ queries, (weights * kept).mT @ incoming
        for gradient, each in zip(gradients, own, strict=True):
            gradient[place] = each.transpose(0, 1)
    return tuple(gradients)


class Recorder:
    def warm_up(self, work):
        work()

    def record(self, work):
        tape = _Tape()
        try:
            with tape:
                outputs = work()
        finally:
            for tensor, before in reversed(tape.overwritten):  # a recording runs nothing
                tensor.detach().copy_(before)
        return tape.replay, outputs


class _Tape(TorchDispatchMode):
    current = None

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __enter__(self):
        _Tape.current = self
        return super().__enter__()

    def __exit__(self, *error):
        _Tape.current = None
        return super().__exit__(*error)

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator in _WAITS:
            raise RuntimeError(f"{operator} is not permitted when stream is capturing")
        for argument, value in zip(operator._schema.arguments, args, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(value)]
        call = partial(operator, *args, **kwargs or {})
        outputs = call()
        if operator.namespace == "aten" and not operator.is_view:
            self.calls.append((call, () if operator._schema.is_mutable else outputs))
        return outputs

    @torch.no_grad()
    def replay(self):
        for call, outputs in self.calls:
            for recorded, new in zip(tree_leaves(outputs), tree_leaves(call()), strict=False):
                if recorded is not None:
                    recorded.copy_(new)


class _Taped:
    """A Triton kernel whose launches a tape records too."""

    def __init__(self, kernel):
        self._kernel = kernel

    def __getitem__(self, grid):
        def launch(*args, **kwargs):
            call = partial(self._kernel[grid], *args, **kwargs)
            if _Tape.current:
                _Tape.current.calls.append((call, ()))
            with _disable_current_modes():
                call()

        return launch
