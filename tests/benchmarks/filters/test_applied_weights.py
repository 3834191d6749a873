"""The filters of convolutions that do not apply their `weight` as it is stored."""

import pytest
import torch
from timm.layers import Conv2dSame, StdConv2d
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.benchmarks.filters.applied_weights import read_applied_weights
from striate.benchmarks.filters.bank import read_bank
from striate.model_zoo.architectures.low_rank import LowRankConv2d


@pytest.mark.parametrize("stride", [1, 2, 8])
def test_dynamic_padding_leaves_weights_unchanged(stride):
    layer = Conv2dSame(3, 4, (3, 5), stride)
    torch.testing.assert_close(read_applied_weights(layer), layer.weight)


def test_standardized_filters_have_zero_mean_and_unit_variance():
    torch.manual_seed(0)
    layer = StdConv2d(3, 4, 7, stride=2, eps=1e-12)
    std, mean = torch.std_mean(layer.weight, (1, 2, 3), correction=0, keepdim=True)
    torch.testing.assert_close(read_applied_weights(layer), (layer.weight - mean) / std, atol=1e-4, rtol=0)


def test_convolution_with_built_in_activation_keeps_its_weights():
    class RectifiedConv2d(nn.Conv2d):
        def forward(self, inputs):
            return super().forward(inputs).relu()

    torch.manual_seed(0)
    layer = RectifiedConv2d(3, 8, 5)
    assert torch.equal(read_applied_weights(layer), layer.weight)


def test_bank_includes_low_rank_update():
    torch.manual_seed(0)
    adapted_layer = LowRankConv2d(nn.Conv2d(3, 8, 7), rank=2)
    nn.init.normal_(adapted_layer.adapter_up)
    merged_layer = nn.Conv2d(3, 8, 7)
    update = adapted_layer.adapter_up @ adapted_layer.adapter_down
    merged_layer.weight.data = adapted_layer.weight + update.reshape(8, 3, 7, 7)
    actual, expected = (
        read_bank(ModelRunner(striate.Model(nn.Sequential(layer), striate.Preprocessing(32)))).filters
        for layer in (adapted_layer, merged_layer)
    )
    assert actual == pytest.approx(expected, abs=1e-4)


def test_saturating_activation_does_not_scale_the_filters():
    class SaturatingConv2d(nn.Conv2d):
        def forward(self, inputs):
            return super().forward(inputs).tanh()

    torch.manual_seed(0)
    layer = SaturatingConv2d(3, 8, 5, bias=False)
    assert torch.equal(read_applied_weights(layer), layer.weight)


def test_rounding_noise_outside_the_kernel_does_not_move_the_filters():
    class FourierConv2d(nn.Conv2d):
        """Has rounding errors at every pixel, like cuDNN's FFT and Winograd algorithms."""

        def forward(self, inputs):
            return 2 * super().forward(torch.fft.ifft2(torch.fft.fft2(inputs)).real)

    torch.manual_seed(0)
    layer = FourierConv2d(3, 8, 5)
    torch.testing.assert_close(read_applied_weights(layer), 2 * layer.weight)


def test_masked_filters_keep_their_position():
    mask = nn.functional.pad(torch.ones(3, 3), [2] * 4)

    class MaskedConv2d(nn.Conv2d):
        def forward(self, inputs):
            return self._conv_forward(inputs, mask * self.weight, self.bias)

    torch.manual_seed(0)
    layer = MaskedConv2d(3, 8, 7)
    torch.testing.assert_close(read_applied_weights(layer), mask * layer.weight)


def test_filters_larger_than_the_kernel_are_not_truncated():
    class BlurredConv2d(nn.Conv2d):
        def forward(self, inputs):
            return super().forward(nn.functional.avg_pool2d(inputs, 3, 1, 1))

    torch.manual_seed(0)
    layer = BlurredConv2d(3, 8, 5)
    assert torch.equal(read_applied_weights(layer), layer.weight)
