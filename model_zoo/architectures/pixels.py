"""The pixel baseline."""

from collections import OrderedDict

from torch import nn


def pixels() -> nn.Module:
    """Build a network whose only layer, `pixels`, returns its input."""
    return nn.Sequential(OrderedDict(pixels=nn.Identity()))
