"""`add_divnorm` inserts normalization into any network, and at most once for each layer."""

import copy

import pytest
import timm
import torch
import torchvision
from torch import nn

import striate
from striate.model_zoo.architectures.variants import KINDS
from striate.model_zoo.layers import AttentionDivisiveNorm, DivisiveNorm2d, SurroundNorm2d


def create_network():
    return nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3))


def list_group_sizes(network):
    return [module.group_size for module in network.modules() if isinstance(module, DivisiveNorm2d)]


def test_insertion_is_in_place_and_keeps_weights():
    network = torchvision.models.resnet18()
    filters = network.conv1.weight
    assert striate.add_divnorm(network, ["conv1", "layer4.*.conv2"]) is network
    assert network.conv1.conv.weight is filters
    assert list_group_sizes(network) == [8, 16, 16]
    assert network(torch.randn(2, 3, 32, 32)).shape == (2, 1000)


def test_filter_benchmark_uses_inserted_group_size():
    network = striate.add_divnorm(torchvision.models.resnet18(), ["conv1", "layer4.*.conv2"])
    result = striate.score(network, "filters-orientation")
    assert result.details["group_size"] == 8
    assert not result.notes


def test_attention_normalization_receives_gradients():
    network = timm.create_model("vit_tiny_patch16_224", depth=1, img_size=32)
    striate.add_divnorm(network, attention=True)
    network(torch.randn(2, 3, 32, 32)).square().sum().backward()
    (layer,) = [module for module in network.modules() if isinstance(module, AttentionDivisiveNorm)]
    assert layer.gain.grad.abs().min() > 0


@pytest.mark.parametrize(
    ("layers", "message"), [("*", "1: `group_size` must divide the 30 channels"), ("stem", "No convolution matches")]
)
def test_failed_call_changes_nothing(layers, message):
    network = nn.Sequential(nn.Conv2d(3, 16, 3), nn.Conv2d(16, 30, 3))
    with pytest.raises(ValueError, match=message):
        striate.add_divnorm(network, layers)
    assert not list_group_sizes(network)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layers", ["*", "0", ["0", "2"]])
def test_repeated_call_changes_nothing(layers, kind):
    network = striate.add_divnorm(create_network(), layers, kind=kind, group_init=0.5)
    expected = copy.deepcopy(network)
    striate.add_divnorm(network, layers, kind=kind, group_init=0.5)
    assert repr(network) == repr(expected)
    torch.testing.assert_close(network.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_wider_pattern_adds_only_the_missing_layers():
    with torch.device("meta"):
        network = striate.add_divnorm(torchvision.models.resnet18(), ["conv1", "layer1.*"])
        expected = striate.add_divnorm(torchvision.models.resnet18())
        assert repr(striate.add_divnorm(network)) == repr(expected)


def test_repeated_call_on_attention_changes_nothing():
    network = striate.add_divnorm(timm.create_model("test_vit"), attention=True)
    expected = repr(network)
    assert repr(striate.add_divnorm(network, attention=True)) == expected


def test_user_inserted_normalization_is_recognized():
    network = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), DivisiveNorm2d(16, 8))
    expected = repr(network)
    assert repr(striate.add_divnorm(network)) == expected


@pytest.mark.parametrize("variant", [{"kind": "miller"}, {"kind": "shared"}, {"p": 1}])
def test_other_normalization_is_refused_and_no_filter_is_redrawn(variant):
    network = striate.add_divnorm(create_network(), "2")
    expected = copy.deepcopy(network.state_dict())
    with pytest.raises(ValueError, match="2.conv is already followed by"):
        striate.add_divnorm(network, kaiming_init=True, **variant)
    torch.testing.assert_close(network.state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, [8, 4]), ({"group_size": 2}, [2, 2]), ({"group_size": 16, "first_group_size": 1}, [1, 16])],
)
def test_group_size_applies_to_every_layer(settings, expected):
    assert list_group_sizes(striate.add_divnorm(create_network(), **settings)) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"group_size": 5}, "0: `group_size` must divide the 16 channels; got 5"),
        ({"group_size": 0, "kind": "group_norm"}, "must divide the 16 channels; got 0"),
        ({"group_size": 2, "p": 1}, "only one of `group_size` and `p`"),
        ({"group_size": 2, "kind": "miller"}, "does not apply to kind='miller'"),
        ({"group_size": 2, "attention": True}, "neither `group_size`"),
        ({"surround": 2}, "require kind='surround'"),
        ({"surround": 0, "kind": "surround"}, "`surround` must be positive"),
        ({"calibration_inputs": torch.ones(1, 3, 8, 8)}, "requires kind='surround'"),
    ],
)
def test_invalid_settings_change_nothing(settings, message):
    network = create_network()
    with pytest.raises(ValueError, match=message):
        striate.add_divnorm(network, **settings)
    assert repr(network) == repr(create_network())


@pytest.mark.parametrize(
    ("settings", "expected_layer"),
    [
        ({}, SurroundNorm2d(16, 8)),
        ({"group_size": 4, "surround": 2, "exponent": 1, "sigma": 0.5}, SurroundNorm2d(16, 4, [2] * 4, 1, 0.5)),
    ],
)
def test_surround_kind_inserts_surround_norm(settings, expected_layer):
    network = create_network()
    inputs = torch.randn(2, 3, 12, 12)
    expected = expected_layer(network[0](inputs))
    striate.add_divnorm(network, "0", kind="surround", **settings)
    torch.testing.assert_close(network[0](inputs), expected)


def test_other_surround_width_is_refused():
    network = striate.add_divnorm(create_network(), kind="surround", surround=2)
    with pytest.raises(ValueError, match="already followed by"):
        striate.add_divnorm(network, kind="surround", surround=3)


@pytest.mark.parametrize("is_inserted_first", [False, True])
def test_calibration_preserves_outputs_and_batch_norm_state(is_inserted_first):
    torch.manual_seed(0)
    network = create_network().append(nn.BatchNorm2d(16))
    inputs = 20 * torch.randn(4, 3, 32, 32)
    expected = copy.deepcopy(network).eval()(inputs)
    if is_inserted_first:
        striate.add_divnorm(network, kind="surround")
    striate.add_divnorm(network, kind="surround", calibration_inputs=inputs)
    assert all(module.training for module in network.modules())
    assert network[3].num_batches_tracked == 0
    assert (network.eval()(inputs) - expected).norm() < 0.05 * expected.norm()
