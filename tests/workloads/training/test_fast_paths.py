"""Each test runs on a real GPU if there is one, and on a simulated one if there is not."""

import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from tests.support.encoders import ARCHITECTURES, save_tiny_encoder
from tests.support.simulated_gpu import simulate_gpu
from workloads.attributions import METHODS
from workloads.attributions.gradients import GradientMethod
from workloads.hardware.devices import CPU, PLAIN, ComputePath, Staged, best_device, best_precision
from workloads.models import save_classifier
from workloads.models.fast_paths import choose_path, relative_error
from workloads.models.lstm.classifier import KERNEL, LstmClassifier
from workloads.models.transformer.model import FLASH, TransformerClassifier
from workloads.models.transformer.packing import Packing
from workloads.penalties.diversity import Conicity
from workloads.penalties.prior import AttentionPrior
from workloads.text.batching import Part, bucket
from workloads.text.examples import Example, Split
from workloads.training.checkpoints import EpochProgress
from workloads.training.loop import Trainer
from workloads.training.steps import Stepper

FAST = ComputePath("bfloat16", FLASH)
PENALTIES = {"prior.lambda": 64, "diversity.weight": 0.5}
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")
needs_bfloat16 = pytest.mark.skipif(
    torch.cuda.is_available() and best_precision(torch.device("cuda")) == "float32",
    reason="this card has no fast path for a transformer",
)


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    if request.param == "real":
        return best_device()
    if torch.cuda.is_available():
        pytest.skip("there is a real GPU")
    simulate_gpu(monkeypatch)
    return CPU


@pytest.fixture(scope="module")
def short(sample):
    """Few words, since Triton's interpreter takes milliseconds for each."""
    train, dev = (
        Split.of(
            each._replace(text=each.text[: 8 + n % 9], rationale=each.rationale and ((0, 4, 1),))
            for n, each in enumerate(split.take(range(count)))
        )
        for split, count in ((sample.train, 12), (sample.dev, 3))
    )
    return replace(sample, train=train, dev=dev)


def on_its_best_path(model, gpu, examples):
    rows = model.to(gpu).tokenise(examples)
    choose_path(model, rows, np.arange(len(rows)))
    return rows


def everything(model, batch, **options):
    output = model(batch, attention_for=[0, 2], **options)
    loss = batch.mean(output.logits[:, 0]) + 100 * output.attention.square().sum()
    gradients = torch.autograd.grad(loss, list(model.parameters()), allow_unused=True)
    real = sum(batch.lengths[: batch.size])
    tensors = output.logits[: batch.size], output.states[:real], output.attention[:real]
    return [[each.detach()] for each in tensors] + [[g for g in gradients if g is not None]]


@pytest.mark.parametrize("architecture", ["bert", "roberta", "modernbert"])
@needs_bfloat16
def test_flash_attention_on_a_filled_batch_equals_the_plain_path(
    gpu, architecture, tmp_path, sample, make_spec
):
    folder = save_tiny_encoder(tmp_path, sample, architecture, **ARCHITECTURES[architecture])
    model = make_spec({"model.encoder": str(folder)}).model.build(sample).eval().to(gpu)
    first, *others = sample.dev.take(range(5))
    rows = model.tokenise(Split.of([first._replace(text=first.text * 12), *others]))
    expected = everything(model, rows.batch(np.arange(5), gpu))

    # The real kernel takes no float32.
    model.path, most = (FAST, 0.1) if gpu.type == "cuda" else (ComputePath(kernel=FLASH), 1e-4)
    filled = rows.batch(np.arange(5), CPU).filled(model.buckets_per_octave)
    inputs = Staged({"batch": filled, "layout": model.prepare(filled, [0, 2])}, gpu).send()
    actual = everything(model, inputs["batch"], prepared=inputs["layout"])
    assert max(map(relative_error, actual, expected)) < most


@needs_triton
@pytest.mark.parametrize(
    ("paired", "settings"),
    [
        (True, {"variant": "orthogonal", "bidirectional": True}),
        (True, {"attention": "last"}),
        (False, {"attention": "uniform"}),
    ],
)
def test_the_lstm_kernel_on_a_filled_batch_equals_the_plain_path(
    gpu, make_lstm, short, single, paired, settings
):
    model = make_lstm(short if paired else single, **settings).to(gpu)
    rows = model.tokenise(Split.of(each._replace(label="pro") for each in short.dev))
    batch = rows.batch(np.arange(3), gpu)

    def poolings():
        return [[each.attention, each.values] for each in model.poolings(batch)]

    expected = everything(model, batch) + poolings()
    model.path = KERNEL
    filled = Staged(rows.batch(np.arange(3), CPU).filled(2), gpu).send()
    assert max(map(relative_error, everything(model, filled) + poolings(), expected)) < 1e-4


@pytest.mark.parametrize("seed", range(40))
def test_a_filled_batch_has_a_buckets_size_and_fillers_that_any_encoder_takes(model, seed):
    rng = np.random.default_rng(seed)
    words = rng.integers(rng.choice([1, 250]), 251, rng.integers(1, 40))
    rows = model.tokenise(Split.of(Example("", "zoos " * n, "pro") for n in words))
    batch, per_octave = rows.batch(np.arange(len(rows)), CPU), int(rng.choice([2, 8]))
    filled, tokens = batch.filled(per_octave), sum(batch.lengths)
    assert sum(filled.lengths) == len(filled.parts) == bucket(len(filled.parts), per_octave)
    assert len(filled.parts) <= (tokens + filled.fillers) * (1 + 1 / per_octave)
    assert (filled.size, filled.lengths[: filled.size]) == (len(batch), batch.lengths)
    assert 0 < min(filled.lengths) <= max(filled.lengths) == max(batch.lengths)
    assert (filled.parts[tokens:] == Part.SPECIAL).all()


def test_a_few_rows_may_differ_but_none_may_be_infinite():
    expected = torch.ones(5, 4)
    actual = torch.tensor([[1.0], [1.01], [1.02], [1.03], [9]]).repeat(1, 4)
    assert relative_error(actual, expected) == pytest.approx(0.02, rel=1e-4)
    assert relative_error([actual[:1], actual[4:]], [expected[:1]] * 2) == pytest.approx(8 / 2**0.5)
    actual[4, 0] = torch.inf
    assert np.isnan(relative_error(actual, expected))


def test_buckets():
    assert [bucket(n, 8) for n in (3, 3585, 4096, 4097)] == [3, 3840, 4096, 4608]
    assert [bucket(n, 1) for n in (2, 3, 9, 16)] == [2, 4, 16, 16]


def test_a_staged_tree_comes_back_whole_from_one_buffer():
    tree = {"odd": torch.tensor([True] * 3), "inner": {"x": torch.randn(2, 3).double(), "n": 7}}
    staged = Staged(tree | {"none": torch.zeros(0, 4)}, CPU)
    back = staged.views_of(buffer := staged.buffer.clone())
    torch.testing.assert_close(back, staged.tree, rtol=0, atol=0)
    assert back["inner"]["x"].data_ptr() - buffer.data_ptr() == 16


def trained(spec, dataset, device, *, graphs):
    """Each step's loss, and how far the weights moved."""
    trainer, losses = Trainer(spec, dataset, device), []
    before = [weight.detach().clone() for weight in trainer.model.parameters()]
    # Without graphs the inputs are the same, and every operation is launched from Python.
    step = trainer.stepper.step if graphs else Stepper.step.__get__(trainer.stepper)
    # A graph holds the rate in float32, a difference that training in bfloat16 would magnify.
    trainer.stepper.step = lambda inputs, seed, rate: step(inputs, seed, float(np.float32(rate)))
    for epoch in range(1, spec.train.epochs + 1):
        so_far = EpochProgress()
        losses += [so_far.losses["loss"].item() for _ in trainer.steps(epoch, so_far)]
    moves = [a.detach() - b for a, b in zip(trainer.model.parameters(), before, strict=True)]
    return trainer, losses, moves


@pytest.mark.parametrize(
    "kind",
    [pytest.param("transformer", marks=needs_bfloat16), pytest.param("lstm", marks=needs_triton)],
)
def test_graphs_train_as_python_does(gpu, kind, make_spec, make_lstm_spec, short, tmp_path):
    """With dropout, a schedule, clipping and class weights, none of which a graph may freeze."""
    train = {"batch_size": 4, "epochs": 3, "schedule": "linear", "clip_norm": 1}
    settings = PENALTIES | {f"train.{name}": value for name, value in train.items()}
    settings |= {"train.class_weights": "balanced"}
    lstm = make_lstm_spec(settings | {"model.variant": "diversity"})
    spec = lstm if kind == "lstm" else make_spec(settings | {"train.epochs": 8})
    trainer, losses, moves = trained(spec, short, gpu, graphs=True)
    _, expected_losses, expected_moves = trained(spec, short, gpu, graphs=False)
    assert (trainer.stepper.graphed, trainer.model.fallbacks) == (True, [])
    assert trainer.model.path == (KERNEL if kind == "lstm" else FAST)
    save_classifier(trainer.model, tmp_path)
    most = 0.1 if gpu.type == "cuda" else 1e-3  # a GPU's sums come in any order
    assert losses == pytest.approx(expected_losses, rel=most)
    assert relative_error(moves, expected_moves) < 3 * most


@needs_bfloat16
def test_a_graphed_trial_goes_on_from_a_checkpoint(gpu, make_spec, short, tmp_path):
    spec = make_spec(PENALTIES | {"train.epochs": 6})
    whole, resumed = Trainer(spec, short, gpu), Trainer(spec, short, gpu)
    for _ in zip(range(3), epochs := whole.epochs(), strict=False):
        whole.state.save(tmp_path / "state")
    assert resumed.state.restore(tmp_path / "state")
    losses = [
        [epoch.metrics["train.loss"] for epoch in each] for each in (epochs, resumed.epochs())
    ]
    assert whole.stepper.graphed
    assert resumed.stepper.graphed
    assert losses[1] == pytest.approx(losses[0], rel=0.05 if gpu.type == "cuda" else 1e-3)


def peeking(self, batch, output, prepared):
    return output.states[: batch.lengths[0]].square().mean()


def counting_fillers(self, batch, output, prepared):
    return batch.sum_by_example(batch.parts.float()).mean()


def waiting(self, batch, output, prepared):
    return output.states.square().mean() * (output.logits.sum().item() != 0)


@pytest.mark.parametrize(
    ("compute", "reason"),
    [
        (peeking, "a graph gives other"),
        (counting_fillers, "a graph gives other losses"),
        (waiting, "a graph failed"),
    ],
)
@needs_bfloat16
def test_a_step_that_a_graph_gets_wrong_is_taken_without_one(
    gpu, make_spec, short, monkeypatch, compute, reason
):
    monkeypatch.setattr(Conicity, "compute", compute)
    first, *others = short.train.take(range(4))
    uneven = Split.of([*others, first._replace(text="zoos " * 99)])
    spec = make_spec({"diversity.weight": 1000, "train.epochs": 3})
    trainer = Trainer(spec, replace(short, train=uneven), gpu)
    trainer.batches = lambda _: [np.arange(4)]
    assert len(list(trainer.epochs())) == 3
    (said,) = trainer.model.fallbacks
    assert f"tiny trains without CUDA graphs, because {reason}" in said
    assert not trainer.stepper.graphed


def test_a_recording_that_fails_costs_no_step(gpu, make_spec, short):
    """Only the update waits for the device, so the graph's verification does not see it."""
    if gpu.type == "cuda":
        pytest.skip("on a real GPU a failed recording is tested in a process of its own")
    trainer, calls = Trainer(make_spec({"train.epochs": 3}), short, gpu), []
    weight = trainer.model.head[1].weight
    trainer.state.optimiser.register_step_post_hook(lambda *_: calls.append(weight.sum().item()))
    assert len(list(trainer.epochs())) == len(calls) == 3
    assert trainer.state.optimiser.state[weight]["step"] == 3
    assert ["a graph failed" in each for each in trainer.model.fallbacks] == [True]


AFTER_A_FAILURE = """
import contextlib, torch
from workloads.hardware.cuda_graphs import Recorder

ones = torch.ones(1000, device="cuda")
with contextlib.suppress(RuntimeError):
    Recorder().record(lambda: torch.dropout(ones, 0.5, True).sum().item())
print(torch.dropout(ones, 0.5, True).count_nonzero().item())
"""


@pytest.mark.gpu
def test_dropout_works_after_a_failed_recording():
    assert 400 < int(subprocess.check_output([sys.executable, "-c", AFTER_A_FAILURE])) < 600


@needs_bfloat16
def test_a_prior_is_verified_on_the_first_batch_that_has_a_rationale(
    gpu, make_spec, short, monkeypatch
):
    def waits(self, batch, output, prepared):
        return right(self, batch, output, prepared) * (
            prepared is None or prepared.sum().item() > 0
        )

    right = AttentionPrior.compute
    monkeypatch.setattr(AttentionPrior, "compute", waits)
    trainer = Trainer(make_spec({"prior.lambda": 1}), short, gpu)
    marked = short.train.annotated
    plain = np.setdiff1d(np.arange(len(short.train)), marked)
    trainer.batches = lambda _: [plain, plain, marked]
    steps = trainer.steps(1, EpochProgress())
    assert [len(trainer.model.fallbacks) for _ in steps] == [0, 0, 1]


@needs_bfloat16
def test_graphs_make_room_when_memory_runs_out(gpu, make_spec, short):
    trainer = Trainer(make_spec(), short, gpu)
    trainer.batches = lambda _: [np.arange(4), np.arange(4), np.arange(12)]

    def refuse(_module, inputs):
        if len(inputs[0]) >= 12 and trainer.stepper._graphs:
            raise torch.OutOfMemoryError

    trainer.model.head.register_forward_pre_hook(refuse)
    assert list(trainer.steps(1, EpochProgress())) == [4, 4, 12]
    assert trainer.stepper.graphed
    assert "without CUDA graphs, because a graph does not fit" in trainer.model.fallbacks[1]


@pytest.mark.parametrize("attribution", ["rollout", "gi", "eg"])
@needs_bfloat16
def test_a_prior_with_passes_of_its_own_trains_without_graphs(gpu, make_spec, short, attribution):
    spec = make_spec({"prior.lambda": 1, "prior.attribution": attribution, "prior.steps": 2})
    trainer, plain = Trainer(spec, short, gpu), Trainer(spec, short, gpu, fast_paths=False)
    ours, theirs = (next(each.epochs()).metrics["train.prior"] for each in (trainer, plain))
    assert (trainer.model.path, trainer.stepper.graphed, plain.model.path) == (FAST, False, PLAIN)
    assert ours > 0
    if attribution != "eg":  # whose draws follow dropout's
        assert ours == pytest.approx(theirs, rel=0.1)


@pytest.mark.parametrize("kind", ["bert-joint", "tga-net"])
@needs_bfloat16
def test_a_frozen_encoder_takes_flash_attention(gpu, make_spec, short, kind):
    trainer = Trainer(make_spec({"model.kind": kind}), short, gpu)
    plain = Trainer(make_spec({"model.kind": kind}), short, gpu, fast_paths=False)
    features = [[torch.tensor(each.train_rows.features)] for each in (trainer, plain)]
    assert 0 < relative_error(*features) < 0.05
    assert len(list(trainer.epochs())) == 2
    assert (trainer.model.path, trainer.model.fallbacks) == (FAST, [])


@pytest.mark.parametrize("name", sorted(METHODS.keys() - {"lime", "occlusion"}))
@needs_bfloat16
def test_attributions_on_the_fast_path(gpu, model, short, name):
    batch = on_its_best_path(model, gpu, short.dev).batch(np.arange(3), gpu)
    method = METHODS[name](**{"steps": 3} if name in ("ig", "eg") else {})
    method = method.prepared(model, short.train)
    assert model.path == FAST
    fast, most = method.scores(model, batch), 1e-5 if isinstance(method, GradientMethod) else 0.05
    with model.on_path(PLAIN):
        assert relative_error([fast], [method.scores(model, batch)]) < most


@needs_bfloat16
def test_a_kernel_that_gives_other_results_is_not_taken(gpu, model, sample, monkeypatch):
    def forgets_the_scale(self, q, k, v, options):
        return right(self, q, k, v, options._replace(scale=1.0))

    right = Packing.attend_by_flash
    monkeypatch.setattr(Packing, "attend_by_flash", forgets_the_scale)
    on_its_best_path(model, gpu, sample.dev)
    assert model.path == ComputePath("bfloat16")
    assert model.fallbacks == [
        "tiny uses the plain path in bfloat16, because flash attention in bfloat16 gives other "
        "hidden states than the plain path in float32."
    ]


@needs_bfloat16
@pytest.mark.parametrize(("error", "taken"), [(0.2, True), (1, False)])
def test_rough_gradients_will_do_for_training_but_wrong_ones_will_not(
    gpu, model, short, error, taken
):
    def roughen(_module, _inputs, states):
        if model.path.precision == "bfloat16":
            states[0].register_hook(lambda gradient: (1 + error) * gradient)

    model.encoder.register_forward_hook(roughen)
    on_its_best_path(model, gpu, short.dev)
    assert model.path == (FAST if taken else PLAIN)


@needs_triton
@pytest.mark.parametrize("fault", ["no compiler", "a wrong gradient"])
def test_an_lstm_whose_kernel_is_at_fault_takes_the_plain_path(
    gpu, make_lstm_spec, short, monkeypatch, fault
):
    from workloads.models.lstm import kernel

    def recur(*arguments):
        if fault == "no compiler":
            raise RuntimeError("Failed to find C compiler.")
        states = right(*arguments)
        return 1.1 * states - 0.1 * states.detach()

    right = kernel.recur
    monkeypatch.setattr(kernel, "recur", recur)
    trainer = Trainer(make_lstm_spec({"train.batch_size": 3}), short, gpu)
    assert len(list(trainer.epochs())) == 3
    assert (trainer.model.path, trainer.stepper.graphed) == (PLAIN, False)
    (said,) = trainer.model.fallbacks
    assert ("C compiler" if fault == "no compiler" else "other input gradients") in said


@pytest.mark.parametrize(
    ("architecture", "path"), [("deberta", PLAIN), ("mpnet", ComputePath("bfloat16"))]
)
@needs_bfloat16
def test_an_encoder_that_breaks_in_bfloat16_trains_in_float32(
    gpu, tmp_path, sample, short, make_spec, architecture, path
):
    """The first DeBERTa fills its mask with the least float32."""
    folder = save_tiny_encoder(tmp_path, sample, architecture)
    trainer = Trainer(make_spec(PENALTIES | {"model.encoder": str(folder)}), short, gpu)
    assert len(list(trainer.epochs())) == 2
    assert trainer.model.path == path
    assert ["overflow" in each for each in trainer.model.fallbacks] == [True] * (path == PLAIN)


def test_a_cpu_has_no_fast_path(make_spec, make_lstm_spec, short):
    for spec in (make_spec(), make_lstm_spec()):
        model = Trainer(spec, short, CPU).model
        assert isinstance(model, TransformerClassifier | LstmClassifier)
        assert (model.path, model.fallbacks, model.capturable) == (PLAIN, [], False)


@pytest.mark.gpu
@pytest.mark.parametrize("fast_paths", [True, False])
def test_every_lstm_variant_computes_in_true_float32(make_lstm_spec, sample, fast_paths):
    """TF32, which cuDNN takes unless it is told not to, would be off by about 1e-3."""
    for variant in ("vanilla", "orthogonal"):
        spec = make_lstm_spec({"model.variant": variant, "model.hidden_size": 256})
        trainer = Trainer(spec, sample, best_device(), fast_paths=fast_paths)
        model, rows = trainer.model, trainer.train_rows
        states = model(rows.batch(np.arange(32), model.device)).states.detach().cpu()
        with model.cpu().on_path(PLAIN):
            expected = model(rows.batch(np.arange(32), CPU)).states.detach()
        assert relative_error([states], [expected]) < 5e-5
