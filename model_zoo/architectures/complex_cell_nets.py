"""Networks of complex cells for greyscale images, and the sigmoidal baseline."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from ..layers import ComplexCell, ComplexCell2d
from ..layers.complex_cell import CellKind


def _build_readout(feature_count: int, class_count: int) -> nn.Linear:
    """Return a zero-initialized linear classifier, whose initial prediction is uniform."""
    readout = nn.Linear(feature_count, class_count)
    nn.init.zeros_(readout.weight)
    nn.init.zeros_(readout.bias)
    return readout


def complexcell(
    classes: int = 0,
    size: int = 28,
    cells: int = 300,
    excitatory: int = 2,
    inhibitory: int | None = None,
    kind: CellKind = "bergstra",
) -> nn.Module:
    """Build one fully connected layer of complex cells, with a readout unless `classes` is 0."""
    stages = OrderedDict(flatten=nn.Flatten(), cells=ComplexCell(size * size, cells, excitatory, inhibitory, kind=kind))
    if classes:
        stages["readout"] = _build_readout(cells, classes)
    return nn.Sequential(stages)


def sigmoid_net(classes: int = 10, size: int = 28, units: int = 300) -> nn.Module:
    """Build a classifier with one hidden layer of tanh units."""
    hidden = nn.Linear(size * size, units)
    readout = _build_readout(units, classes)
    return nn.Sequential(OrderedDict(flatten=nn.Flatten(), hidden=hidden, tanh=nn.Tanh(), readout=readout))


def complexcell_conv(
    cells: Sequence[int] = (32,), kernel_sizes: Sequence[int] = (9,), pool: int = 4, kind: CellKind = "bergstra"
) -> nn.Module:
    """Build stages of convolutional cells, each with overlapping average pooling, for images of any size.

    The filters have zero mean. Luminance is the slowest signal in a movie, and every cell would otherwise learn it.
    """
    stages: OrderedDict[str, nn.Module] = OrderedDict()
    in_channels = 1
    for index, (cell_count, kernel_size) in enumerate(zip(cells, kernel_sizes, strict=True), start=1):
        stages[f"cells{index}"] = ComplexCell2d(in_channels, cell_count, kernel_size, kind=kind, zero_mean=True)
        stages[f"pool{index}"] = nn.AvgPool2d(2 * pool, pool, padding=pool, count_include_pad=False)
        in_channels = cell_count
    return nn.Sequential(stages)


def complexcell_stack(
    size: int = 28, bank: int = 16, kernel_size: int = 7, cells: Sequence[int] = (300, 60)
) -> nn.Module:
    """Build a pooled convolutional bank of energy cells, followed by fully connected layers of complex cells.

    Rates have a large mean, which a quadratic filter cannot subtract, so each layer's input is standardized.
    """
    stages: OrderedDict[str, nn.Module] = OrderedDict(
        cells1=ComplexCell2d(1, bank, kernel_size, stride=2, kind="energy", zero_mean=True),
        pool1=nn.AvgPool2d(2, ceil_mode=True),
        flatten=nn.Flatten(),
    )
    widths = [bank * math.ceil(size / 4) ** 2, *cells]
    for index, (feature_count, cell_count) in enumerate(pairwise(widths), start=2):
        stages[f"centre{index}"] = nn.BatchNorm1d(feature_count, affine=False)
        stages[f"cells{index}"] = ComplexCell(feature_count, cell_count)
    return nn.Sequential(stages)
