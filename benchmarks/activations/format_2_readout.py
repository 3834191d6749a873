"""The shape heuristics of format 2, used only to decide whether one of its stored results is still valid.

Format 2 inferred axes from shapes. A result whose layer is still read in the same way keeps its id. Any other gets a
readout revision, which enters its id and supersedes the stored result.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from torch import Generator, Tensor, nn

from striate.benchmarks.activations.hooks import Layer
from striate.benchmarks.activations.layout import Layout, create_unknown_layout

CLASS_TOKEN_PATTERN = re.compile(r"(cls|class)_(token|embedding)$")
MAX_SPECIAL_TOKENS = 8

Reduction = Callable[[Tensor], Tensor]


def pool_layers_by_shape(module: nn.Module, layers: Mapping[str, Layer], pool: str) -> dict[str, Layer]:
    """Return the `layers` that format 2 could pool, as it pooled them. A pooled model's id hashes their shapes."""
    has_class_token = any(CLASS_TOKEN_PATTERN.search(name) for name, _ in module.named_parameters())
    map_axes = _guess_map_axes(layers)
    pooled_layers = {}
    for name, layer in layers.items():
        shape = layer.shape
        if len(shape) < 2 or max(shape) == layer.feature_count:
            pooled_layers[name] = layer
            continue
        special_count = shape[0] - math.isqrt(shape[0]) ** 2
        if len(shape) == 2 and special_count <= MAX_SPECIAL_TOKENS * int(has_class_token):
            if pool == "mean" or special_count:
                indices = tuple(range(special_count, shape[0])) if pool == "mean" else (0,)
                pooled_layers[name] = replace(layer, shape=shape[1:], pooled_axes=(1,), pooled_indices=indices)
        elif pool == "mean" and name in map_axes:
            channel_count = shape[0] if map_axes[name] == (2, 3) else shape[2]
            pooled_layers[name] = replace(layer, shape=(channel_count,), pooled_axes=map_axes[name])
    return pooled_layers


def _guess_map_axes(layers: Mapping[str, Layer]) -> dict[str, tuple[int, int]]:
    """Return the two equal axes of each map, counting the batch. A cube took those of its neighbours."""
    map_shapes = {name: layer.shape for name, layer in layers.items() if len(layer.shape) == 3}
    square_axes = {}
    for name, (first, middle, last) in map_shapes.items():
        if (first == middle) != (middle == last):
            square_axes[name] = (2, 3) if middle == last else (1, 2)
    map_axes = dict(square_axes)
    names = list(map_shapes)
    for index, name in enumerate(names):
        if len(set(map_shapes[name])) > 1:
            continue
        previous_axes = [square_axes[other] for other in names[:index] if other in square_axes][-1:]
        next_axes = [square_axes[other] for other in names[index:] if other in square_axes][:1]
        if layers[name].kind.endswith("Conv2d"):
            map_axes[name] = 2, 3
        elif len({*previous_axes, *next_axes}) == 1:
            map_axes[name] = (previous_axes + next_axes)[0]
    return map_axes


def _select_central_units_by_shape(activations: Tensor) -> Tensor:
    """Return the units, of shape (n_images, n_units), that format 2's tuning experiments recorded."""
    shape = tuple(activations.shape[1:])
    if len(shape) == 3:
        maps = activations.movedim(-1, 1) if shape[0] == shape[1] != shape[2] else activations
        return maps[:, :, maps.shape[2] // 2, maps.shape[3] // 2]
    if len(shape) == 2:
        grid_size = math.isqrt(shape[0])
        special_count = shape[0] - grid_size**2
        if grid_size > 1 and special_count <= MAX_SPECIAL_TOKENS:
            return activations[:, special_count + (grid_size // 2) * (grid_size + 1)]
    return create_unknown_layout(shape).select_central_units(activations)


def is_pooled_as_before(shape: tuple[int, ...], old_layer: Layer | None, new_layer: Layer | None) -> bool:
    """Return whether two poolings of a layer of the unpooled `shape` agree. None means a rejected layer."""
    if old_layer is None or new_layer is None:
        return old_layer is new_layer
    return old_layer == new_layer or _are_equivalent(shape, old_layer.pool, new_layer.pool)


def has_same_central_units(layout: Layout) -> bool:
    """Return whether format 2's tuning experiments recorded the same units of a layer with this `layout`."""
    return _are_equivalent(layout.shape, _select_central_units_by_shape, layout.select_central_units)


def _are_equivalent(shape: tuple[int, ...], old_function: Reduction, new_function: Reduction) -> bool:
    """Return whether two functions agree on a random batch of one image with activations of `shape`."""
    noise = torch.randn(1, *shape, dtype=torch.float64, generator=Generator().manual_seed(0))
    old_values = old_function(noise).flatten()
    new_values = new_function(noise).flatten()
    return old_values.shape == new_values.shape and torch.allclose(old_values, new_values)
