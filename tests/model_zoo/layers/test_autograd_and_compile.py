"""Properties that the layers share: exact gradients, mixed precision, and compatibility with PyTorch's compilers."""

import shutil

import pytest
import torch

from striate.model_zoo.layers import (
    AttentionDivisiveNorm,
    ComplexCell2d,
    DivisiveNorm2d,
    MillerNorm2d,
    RecurrentDivisiveNorm2d,
)

LAYER_FACTORIES = {
    "divnorm": lambda: DivisiveNorm2d(4, 2),
    "shared": lambda: DivisiveNorm2d(4, 2, shared=True),
    "recurrent": lambda: RecurrentDivisiveNorm2d(4, 2),
    "attention": lambda: AttentionDivisiveNorm(4),
    "miller": lambda: MillerNorm2d(4),
    "energy": lambda: ComplexCell2d(4, 2, 3, kind="energy"),
    "rust": lambda: ComplexCell2d(4, 2, 3, kind="rust", learn_scalars=True),
    "bergstra": lambda: ComplexCell2d(4, 2, 3),
}


@pytest.fixture(params=LAYER_FACTORIES)
def create_layer(request):
    torch.manual_seed(0)
    return LAYER_FACTORIES[request.param]


def compute_gradients(module, inputs, parameters=()):
    return torch.autograd.grad(module(inputs).square().sum(), (inputs, *parameters))


def test_gradients_match_finite_differences(create_layer):
    layer = create_layer().double()
    inputs = torch.randn(2, 4, 3, 2, dtype=torch.float64, requires_grad=True)
    names, parameters = zip(*layer.named_parameters(), strict=True)

    def call_layer(inputs, *parameters):
        return torch.func.functional_call(layer, dict(zip(names, parameters, strict=True)), inputs)

    assert torch.autograd.gradcheck(call_layer, (inputs, *parameters))
    assert torch.autograd.gradgradcheck(call_layer, (inputs, *parameters), fast_mode=True)


def test_gradients_are_finite_at_zero(create_layer):
    layer = create_layer().double()
    zeros = torch.zeros(2, 4, 3, 2, dtype=torch.float64, requires_grad=True)
    gradients = torch.autograd.grad(layer(zeros).sum(), (zeros, *layer.parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_half_precision_does_not_overflow(create_layer):
    layer = create_layer().half()
    inputs = (1000 * torch.randn(2, 4, 5, 5)).half()
    actual = layer(inputs).float()
    expected = layer.float()(inputs.float())
    torch.testing.assert_close(actual, expected, rtol=0.01, atol=0.02)


@pytest.mark.parametrize("name", ["divnorm", "recurrent", "miller"])
def test_backward_pass_inside_autocast_keeps_full_precision(name):
    layer = LAYER_FACTORIES[name]()
    inputs = (1000 * torch.randn(2, 4, 5, 5)).requires_grad_()
    leaves = (inputs, *layer.parameters())
    grad_output = torch.randn_like(inputs)
    with torch.autocast("cpu", torch.float16):
        actual = torch.autograd.grad(layer(inputs), leaves, grad_output)
    expected = torch.autograd.grad(layer(inputs), leaves, grad_output)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("conversion", ["reload", "compile", "export"])
def test_conversion_preserves_outputs_and_gradients(create_layer, conversion):
    layer = create_layer()
    inputs = torch.randn(2, 4, 5, 5, requires_grad=True)
    for parameter in layer.parameters():
        parameter.data.mul_(1.1)
    if conversion == "reload":
        converted = create_layer()
        converted.load_state_dict(layer.state_dict())
    elif conversion == "compile":
        torch.compiler.reset()
        converted = torch.compile(layer, fullgraph=True, backend="aot_eager")  # traces both passes, without a compiler
    else:
        converted = torch.export.export(layer, (inputs,)).module()
    torch.testing.assert_close(converted(inputs), layer(inputs))
    actual = compute_gradients(converted, inputs)
    torch.testing.assert_close(actual, compute_gradients(layer, inputs), rtol=1e-3, atol=1e-3)


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
@pytest.mark.slow
def test_default_compiler_preserves_outputs_and_gradients():
    torch.manual_seed(0)
    torch.compiler.reset()
    layers = [LAYER_FACTORIES[name]() for name in ("miller", "recurrent", "attention", "divnorm")]
    network = torch.nn.Sequential(*layers)
    inputs = torch.randn(2, 4, 5, 5, requires_grad=True)
    compiled = torch.compile(network, fullgraph=True)
    actual = compiled(inputs), compute_gradients(compiled, inputs, network.parameters())
    expected = network(inputs), compute_gradients(network, inputs, network.parameters())
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)
