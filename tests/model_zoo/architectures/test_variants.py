"""A block's gradients, memory use and initialization."""

import copy
import math
import weakref

import pytest
import torch
from torch import nn

from striate.model_zoo.architectures.variants import KINDS, Variant, initialize_in_groups


@pytest.mark.parametrize("kind", KINDS)
def test_block_gradients_match_sequential(kind):
    torch.manual_seed(0)
    block = Variant(divnorm=True, kind=kind).build_block(nn.Conv2d(3, 16, 3), nn.MaxPool2d(2))
    reference = nn.Sequential(*copy.deepcopy(block))
    images = torch.randn(4, 3, 10, 10)
    actual = torch.autograd.grad(block(images).pow(3).sum(), list(block.parameters()))
    expected = torch.autograd.grad(reference(images).pow(3).sum(), list(reference.parameters()))
    torch.testing.assert_close(actual, expected)


def test_block_frees_normalized_feature_map():
    block = Variant(divnorm=True).build_block(nn.Conv2d(3, 16, 3))
    storage_references = []
    next_layer = block[list(block).index(block.divnorm) + 1]  # a hook on DN itself would turn recomputation off
    next_layer.register_forward_pre_hook(
        lambda _module, inputs: storage_references.append(weakref.ref(inputs[0].untyped_storage()))
    )
    outputs = [network(torch.randn(4, 3, 10, 10)) for network in (block, nn.Sequential(*block))]
    assert [reference() is None for reference in storage_references] == [True, False]
    assert all(output.requires_grad for output in outputs)


def test_group_initialization_correlates_filters_only_within_groups():
    torch.manual_seed(0)
    conv = nn.Conv2d(3, 64, 11)
    initialize_in_groups(conv, 8, spread=0.5)
    correlations = conv.weight.detach().flatten(1).corrcoef()
    is_same_group = torch.block_diag(*torch.ones(8, 8, 8)).bool()
    within_groups = correlations[is_same_group & ~torch.eye(64).bool()]
    assert within_groups.mean().item() == pytest.approx(1 / (1 + 0.5**2), abs=0.02)
    assert correlations[~is_same_group].mean().abs() < 0.02


@pytest.mark.parametrize("kind", ["grouped", "shared"])
def test_log_gain_reparametrizes_the_same_function(kind):
    torch.manual_seed(0)
    layer = Variant(kind=kind, gain=3.0, log_gain=True).build_normalization(8, 4)
    reference = Variant(kind=kind, gain=3.0).build_normalization(8, 4)
    drive = torch.randn(2, 8, 3, 3)
    torch.testing.assert_close(layer.gain, reference.gain.log())
    torch.testing.assert_close(layer(drive), reference(drive))
    layer(drive).sum().backward()
    reference(drive).sum().backward()
    torch.testing.assert_close(layer.gain.grad, 3 * reference.gain.grad)  # dγ / d(log γ) = γ


def test_log_gain_with_recurrent_kind_raises():
    with pytest.raises(ValueError, match="`log_gain` is not supported"):
        Variant(kind="recurrent", log_gain=True)


@pytest.mark.parametrize("has_bias", [True, False])
def test_kaiming_init_scales_filters_by_fan_in_and_zeroes_biases(has_bias):
    torch.manual_seed(0)
    conv = nn.Conv2d(16, 64, 3, bias=has_bias)
    Variant(kaiming_init=True).build_block(conv)
    assert conv.weight.std().item() == pytest.approx(math.sqrt(2 / (16 * 3 * 3)), rel=0.03)
    assert conv.bias is None or not conv.bias.any()


def test_default_variant_keeps_convolution_weights():
    conv = nn.Conv2d(3, 16, 3)
    expected = copy.deepcopy(conv.state_dict())
    Variant().build_block(conv)
    torch.testing.assert_close(conv.state_dict(), expected, rtol=0, atol=0)
