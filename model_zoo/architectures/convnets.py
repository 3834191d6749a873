"""The networks of the divisive-normalization paper. Each builder takes the fields of `Variant` as keywords."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import nn

from .variants import Variant

# A convolution, and the pooling layer that ends its block.
Stage = tuple[nn.Conv2d, nn.Module | None]


class _AlexNetLayout(NamedTuple):
    """The geometry of AlexNet for one input size. A convolution is given as (kernel size, stride, padding)."""

    first_conv: tuple[int, int, int]
    second_conv: tuple[int, int, int]
    pool_padding: int
    output_size: int  # of the last feature map


CONV_3X3 = (3, 1, 1)
ALEXNET_CHANNELS = (64, 192, 384, 256, 256)
ALEXNET_POOLED_STAGES = (0, 1, 4)
ALEXNET_LAYOUTS = {
    224: _AlexNetLayout((11, 4, 2), (5, 1, 2), pool_padding=0, output_size=6),
    64: _AlexNetLayout((11, 4, 5), (5, 1, 2), pool_padding=1, output_size=2),
    32: _AlexNetLayout(CONV_3X3, CONV_3X3, pool_padding=1, output_size=4),
}
VGG_STAGES = ((64,) * 2, (128,) * 2, (256,) * 3, (512,) * 3, (512,) * 3)


def _build_blocks(stages: Sequence[Stage], variant: Variant) -> nn.Sequential:
    """Return a network with a block for each of `stages`, named block1, block2 and so on."""
    network = nn.Sequential()
    for index, (conv, pool) in enumerate(stages):
        network.add_module(f"block{index + 1}", variant.build_block(conv, pool, is_first=index == 0))
    return network


def _append_head(
    network: nn.Sequential,
    feature_count: int,
    hidden_widths: Sequence[int],
    class_count: int,
    dropout_first: bool = False,
) -> nn.Module:
    """Append the hidden layers and the linear readout to `network`, and return it."""
    network.add_module("flatten", nn.Flatten())
    for index, width in enumerate(hidden_widths, 1):
        layers = OrderedDict(linear=nn.Linear(feature_count, width), relu=nn.ReLU(inplace=True), dropout=nn.Dropout())
        if dropout_first:
            layers.move_to_end("dropout", last=False)
        network.add_module(f"dense{index}", nn.Sequential(layers))
        feature_count = width
    network.add_module("readout", nn.Linear(feature_count, class_count))
    return network


def cnn2(classes: int = 10, **variant: Any) -> nn.Module:
    """Build two blocks and a linear readout, for images of 32 × 32 pixels."""
    stages = [
        (nn.Conv2d(3, 32, 3, padding=1), nn.MaxPool2d(2)),
        (nn.Conv2d(32, 64, 3, padding=1), nn.MaxPool2d(2)),
    ]
    network = _build_blocks(stages, Variant(**variant))
    return _append_head(network, 64 * 8 * 8, (), classes)


def alexnet(
    classes: int = 1000,
    size: int = 224,
    hidden: Sequence[int] = (4096, 4096),
    channels: Sequence[int] = ALEXNET_CHANNELS,
    torchvision_head: bool = False,
    **variant: Any,
) -> nn.Module:
    """Build AlexNet for images of 224, 64 or 32 pixels.

    At 32 pixels, the first two layers have 3 × 3 filters and no stride. With `torchvision_head`, the poolings are
    unpadded, the last map is resized to 6 × 6, and dropout precedes each hidden layer.
    """
    if size not in ALEXNET_LAYOUTS:
        raise ValueError(f"AlexNet's `size` must be 224, 64 or 32; got {size}.")
    if len(channels) != len(ALEXNET_CHANNELS):
        raise ValueError(f"AlexNet's `channels` must have 5 values, one for each convolution; got {channels}.")
    layout = ALEXNET_LAYOUTS[size]
    if torchvision_head:
        layout = layout._replace(pool_padding=0, output_size=6)

    geometries = [layout.first_conv, layout.second_conv, CONV_3X3, CONV_3X3, CONV_3X3]
    widths = [3, *channels]
    stages: list[Stage] = []
    for index, geometry in enumerate(geometries):
        conv = nn.Conv2d(widths[index], widths[index + 1], *geometry)
        pool = nn.MaxPool2d(3, 2, layout.pool_padding) if index in ALEXNET_POOLED_STAGES else None
        stages.append((conv, pool))
    network = _build_blocks(stages, Variant(**variant))
    if torchvision_head:
        network.add_module("resize", nn.AdaptiveAvgPool2d(layout.output_size))
    feature_count = channels[-1] * layout.output_size**2
    return _append_head(network, feature_count, hidden, classes, dropout_first=torchvision_head)


def vgg16(classes: int = 1000, hidden: Sequence[int] = (4096, 4096), **variant: Any) -> nn.Module:
    """Build VGG-16 for images of 224 × 224 pixels."""
    stages: list[Stage] = []
    in_channels = 3
    for widths in VGG_STAGES:
        for index, out_channels in enumerate(widths):
            conv = nn.Conv2d(in_channels, out_channels, 3, padding=1)
            pool = nn.MaxPool2d(2) if index == len(widths) - 1 else None
            stages.append((conv, pool))
            in_channels = out_channels
    network = _build_blocks(stages, Variant(**variant))
    return _append_head(network, in_channels * 7 * 7, hidden, classes)
