"""Low-rank adapters, against layers whose weights hold the same update."""

import copy

import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from striate.model_zoo.architectures.low_rank import LowRankConv2d, LowRankLinear, insert_adapters


def assert_equals_merged_layer(adapter_class, layer, inputs):
    merged_layer = copy.deepcopy(layer)
    adapted_layer = adapter_class(layer, rank=2)
    torch.testing.assert_close(adapted_layer(inputs), merged_layer(inputs))
    nn.init.normal_(adapted_layer.adapter_up)
    update = adapted_layer.adapter_up @ adapted_layer.adapter_down
    merged_layer.weight.data += update.reshape(layer.weight.shape)
    torch.testing.assert_close(adapted_layer(inputs), merged_layer(inputs), atol=1e-4, rtol=1e-4)


@given(
    kernel_size=st.integers(1, 3),
    stride=st.integers(1, 2),
    padding=st.integers(0, 2),
    dilation=st.integers(1, 2),
    padding_mode=st.sampled_from(["zeros", "reflect"]),
    bias=st.booleans(),
)
def test_convolution_equals_merged_weight(**settings):
    torch.manual_seed(0)
    assert_equals_merged_layer(LowRankConv2d, nn.Conv2d(3, 5, **settings), torch.randn(2, 3, 9, 8))


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("requires_gradient", [True, False])
@pytest.mark.parametrize("input_shape", [(6,), (2, 3, 6)])
def test_linear_layer_equals_merged_weight(bias, requires_gradient, input_shape):
    torch.manual_seed(0)
    with torch.set_grad_enabled(requires_gradient):
        assert_equals_merged_layer(LowRankLinear, nn.Linear(6, 4, bias), torch.randn(input_shape))


def list_adapted_paths(network):
    return [path for path, layer in network.named_modules() if isinstance(layer, LowRankConv2d | LowRankLinear)]


def test_depthwise_hooked_and_output_layers_are_not_adapted():
    network = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3, groups=4), nn.Conv2d(4, 4, 1), nn.Flatten(), nn.Linear(16, 7)
    )
    network[2].register_forward_hook(lambda _layer, _inputs, output: 2 * output)
    insert_adapters(network, torch.zeros(1, 3, 6, 6), rank=2)
    assert list_adapted_paths(network) == ["0"]


def test_every_adapter_of_transformer_receives_gradient():
    torch.manual_seed(0)
    network = torchvision.models.VisionTransformer(16, 8, 1, 2, 8, 12, num_classes=5).eval()
    nn.init.normal_(network.heads.head.weight)
    images = torch.randn(2, 3, 16, 16)
    expected = network(images)
    insert_adapters(network, images[:1], rank=2)
    actual = network(images)
    actual.square().sum().backward()
    torch.testing.assert_close(actual, expected)
    gradients = [network.get_submodule(path).adapter_up.grad for path in list_adapted_paths(network)]
    assert len(gradients) == 3  # torch's attention reads its projections' weights without calling those layers
    assert all(gradient.abs().sum() > 0 for gradient in gradients)
