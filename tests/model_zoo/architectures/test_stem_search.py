"""Strides, channel counts and axis roles of a network's first layers."""

import pytest
import timm
import torchvision
from torch import nn
from torchvision.ops import Permute

from striate.model_zoo.architectures.stem_search import Step, check_channels_first, find_early_steps

TO_CHANNELS_LAST = [0, 2, 3, 1]


def test_resnet_steps_have_expected_strides_and_channel_counts():
    assert find_early_steps(torchvision.models.resnet18().eval(), max_stride=8) == [
        Step("conv1", 2, 64),
        Step("bn1", 2, 64),
        Step("relu", 2, 64),
        Step("maxpool", 4, 64),
        Step("layer1.0", 4, 64),
        Step("layer1.1", 4, 64),
        Step("layer2.0", 8, 128),
        Step("layer2.1", 8, 128),
    ]


def test_torchvision_swin_is_rejected():
    base = torchvision.models.SwinTransformer([4, 4], 24, depths=[1, 1], num_heads=[1, 1], window_size=[4, 4])
    with pytest.raises(ValueError, match=r"channels-first.* features\.0\.1 has shape \(1, 16, 16, 24\)"):
        check_channels_first(base.eval(), max_stride=8)


def test_timm_swin_is_rejected():
    base = timm.create_model("swin_tiny_patch4_window7_224", depths=(1, 1, 1, 1), strict_img_size=False)
    with pytest.raises(ValueError, match="channels-first.* patch_embed has shape"):
        check_channels_first(base.eval(), max_stride=8)


def test_channels_last_is_detected_when_channel_count_equals_width():
    base = nn.Sequential(nn.Conv2d(3, 16, 4, 4), Permute(TO_CHANNELS_LAST))
    with pytest.raises(ValueError, match=r"shape \(1, 16, 16, 16\), with spatial axes \[1, 2\]"):
        check_channels_first(base, max_stride=8)


def test_channels_last_beyond_max_stride_is_accepted():
    base = nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.Conv2d(16, 32, 4, 4), Permute(TO_CHANNELS_LAST))
    check_channels_first(base, max_stride=8)
    assert find_early_steps(base, max_stride=8) == [Step("0", 4, 16)]
