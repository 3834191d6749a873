"""torchvision's ResNets and timm's vision transformer, with or without divisive normalization."""

from typing import Any

from torch import nn

from .divnorm_insertion import add_divnorm


def resnet(classes: int = 1000, depth: int = 18, divnorm: bool = False, **variant: Any) -> nn.Module:
    """Build a ResNet. With `divnorm`, DN follows each convolution except those of the shortcuts, which stay linear."""
    from torchvision import models

    network = models.get_model(f"resnet{depth}", num_classes=classes)
    return add_divnorm(network, "*conv?", **variant) if divnorm else network


def vit(
    classes: int = 10,
    size: int = 32,
    patch: int = 4,
    width: int = 96,
    depth: int = 4,
    heads: int = 3,
    divnorm: bool = False,
) -> nn.Module:
    """Build a vision transformer. With `divnorm`, DN acts on each head's attention weights."""
    from timm.models import VisionTransformer

    network = VisionTransformer(
        size, patch, num_classes=classes, embed_dim=width, depth=depth, num_heads=heads, mlp_ratio=2
    )
    return add_divnorm(network, attention=True) if divnorm else network
