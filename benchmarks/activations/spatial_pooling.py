"""Pooling of a layer to its mean over positions, to its class token, or under the masks of the spatial readout."""

import math
from dataclasses import replace

import torch

from striate.benchmarks.activations.hooks import Layer
from striate.benchmarks.activations.layout import Layout
from striate.benchmarks.metrics.spatial import build_masks
from striate.model_zoo.sources.encoding.readouts import MaskPooling

POOLING_REQUIREMENTS = {"mean": "positions to average over", "cls": "a class token"}


def pool_layer(layer: Layer, layout: Layout, pool: str) -> Layer | str:
    """Return `layer` under `pool`, or else the reason why it cannot be pooled. A vector is returned unchanged."""
    if layout.is_vector:
        return layer
    if not layout.has_positions:
        return f"has the shape {layer.shape}, and no axes that are known to hold the image's positions. Omit `pool`"
    indices = layout.patch_indices
    if pool == "cls":
        if layout.class_token_index is None:
            return "has no class token. Use `pool=mean`"
        indices = (layout.class_token_index,)
    pooled_axes = tuple(axis + 1 for axis in layout.position_axes)
    return replace(layer, shape=layout.channel_shape, pooled_axes=pooled_axes, pooled_indices=indices)


def build_mask_pooling(layout: Layout) -> MaskPooling:
    """Return the masks of the spatial readout for a `layout` that has a grid. They are 0 at class and other tokens."""
    assert layout.grid_indices is not None
    grid_masks = build_masks(*layout.grid_indices.shape).flatten(1)
    position_count = math.prod(layout.shape[axis] for axis in layout.position_axes)
    masks = torch.zeros(len(grid_masks), position_count)
    masks[:, layout.grid_indices.flatten()] = grid_masks
    return MaskPooling(masks, layout.position_axes, math.prod(layout.channel_shape))
