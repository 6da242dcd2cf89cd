import pytest
import torch

from workloads.models.cpu_kernels import OneDnnLinear, dropout


@pytest.mark.parametrize("shape", [(1, 300, 96), (7, 96), (1, 96)])
def test_the_dense_layer_equals_torchs(shape):
    torch.manual_seed(0)
    layer, inputs = OneDnnLinear(96, 40), torch.randn(shape, requires_grad=True)
    outputs = [layer(inputs), torch.nn.functional.linear(inputs, layer.weight, layer.bias)]
    torch.testing.assert_close(*outputs)
    gradients = [
        torch.autograd.grad(y.square().sum(), [inputs, *layer.parameters()]) for y in outputs
    ]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_rate_everywhere_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    values = torch.ones(100_001, 4, requires_grad=True)
    dropped = dropout(values, rate)
    # Four values share a random word, so each of the four places is checked, and a pair.
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.005)
    assert (dropped[:, :2] == 0).all(1).float().mean() == pytest.approx(rate**2, abs=0.005)
    assert dropped.max().item() == pytest.approx(1 / (1 - rate), rel=1e-3)
    torch.testing.assert_close(torch.autograd.grad(dropped.sum(), values)[0], dropped)


def test_dropout_follows_torchs_seed():
    def masks(seed):
        torch.manual_seed(seed)
        return torch.stack([dropout(torch.ones(101), 0.5) for _ in range(2)])

    assert torch.equal(masks(0), masks(0))
    assert not torch.equal(masks(0), masks(1))
    assert not torch.equal(*masks(0))


def test_dropout_has_the_second_derivative_that_gradient_priors_need():
    def seeded(values):
        torch.manual_seed(0)
        return dropout(values.T, 0.3).square()

    values = torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(seeded, values)
    assert torch.autograd.gradgradcheck(seeded, values)
