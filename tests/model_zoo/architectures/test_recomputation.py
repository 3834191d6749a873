"""A block that recomputes DN's output has the gradients of a plain `Sequential`."""

import pytest
import torch
from torch import nn

from striate.model_zoo.architectures.variants import Variant


@pytest.fixture
def networks():
    """A block, and a `Sequential` of the same layers."""
    torch.manual_seed(0)
    block = Variant(divnorm=True).build_block(nn.Conv2d(3, 8, 1), nn.MaxPool2d(2), is_first=True)
    return block, nn.Sequential(*block)


def compute_gradients(network, parameters):
    images = torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    names = [name for name, _ in network.named_parameters()]
    output = torch.func.functional_call(network, dict(zip(names, parameters, strict=True)), images)
    return torch.autograd.grad(output.square().sum(), parameters)


def test_recomputation_uses_substituted_parameters(networks):
    block, sequential = networks
    parameters = [(3 * parameter).detach().requires_grad_() for parameter in block.parameters()]
    torch.testing.assert_close(compute_gradients(block, parameters), compute_gradients(sequential, parameters))


def test_hook_that_changes_output_is_not_bypassed(networks):
    block, sequential = networks
    block.divnorm.register_forward_hook(lambda _layer, _inputs, output: 2 * output)
    parameters = list(block.parameters())
    torch.testing.assert_close(compute_gradients(block, parameters), compute_gradients(sequential, parameters))
