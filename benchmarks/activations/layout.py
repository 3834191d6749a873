"""The role of each axis of a layer's output, and where its patches and class token lie."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Generator, Tensor

from striate.benchmarks.activations.position_labels import (
    CLASS_TOKEN,
    REGISTER_TOKEN,
    UNLABELLED,
    collapse_constant_axes,
    decode_positions,
    is_position,
    reduce_labels,
    varies_along,
)

AxisRole = Literal["channel", "y", "x", "token"]
MAX_SAMPLED_UNITS = 4096


@dataclass(frozen=True, eq=False)
class Layout:
    """How a layer's output for one image is arranged. `ModelRunner.get_layout` returns it.

    A flat index counts through the position axes, in their order.

    Attributes:
        shape: The output's shape, without the batch axis.
        roles: The role of each axis, or None where it has none or it is unknown. `channel` and `token` may occur more
            than once, as with attention heads and windows.
        patch_indices: The flat indices of the tokens that stand for image patches. None if all positions do.
        grid_indices: (rows, columns): the flat index of each patch, arranged as in the image. None if the patches
            form no complete grid.
        class_token_index: The flat index of the class token, if there is one.
        is_global: Whether every unit is known to pool over the whole image, so that there is no position axis.
    """

    shape: tuple[int, ...]
    roles: tuple[AxisRole | None, ...]
    patch_indices: tuple[int, ...] | None = field(default=None, repr=False)
    grid_indices: Tensor | None = field(default=None, repr=False)
    class_token_index: int | None = None
    is_global: bool = False

    @property
    def is_vector(self) -> bool:
        """Whether at most one axis is longer than 1, so that no axis roles need to be distinguished."""
        return is_vector_shape(self.shape)

    @property
    def has_positions(self) -> bool:
        """Whether any axis is known to index image positions."""
        return any(role in ("y", "x", "token") for role in self.roles)

    @property
    def position_axes(self) -> tuple[int, ...]:
        """All axes but the channels, if the layer has positions."""
        if not self.has_positions:
            return ()
        return tuple(axis for axis, role in enumerate(self.roles) if role != "channel")

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """The shape of the output at one position."""
        return tuple(length for axis, length in enumerate(self.shape) if axis not in self.position_axes)

    def to_grid(self, activations: Tensor) -> Tensor:
        """Return (batch, *shape) activations as (batch, channel, y, x), without class, register or padding tokens."""
        if self.grid_indices is None:
            raise ValueError(f"The positions of a layer with the axes {self.roles} do not form a grid.")
        return self._select_positions(activations, self.grid_indices.flatten()).unflatten(2, self.grid_indices.shape)

    def select_central_units(self, activations: Tensor) -> Tensor:
        """Return (batch, units): every channel at the centre of the grid, or a seeded sample if there is no grid."""
        if self.grid_indices is not None:
            row_count, column_count = self.grid_indices.shape
            return self._select_positions(activations, self.grid_indices[row_count // 2, column_count // 2, None])[
                ..., 0
            ]
        units = activations.reshape(len(activations), -1)
        if units.shape[1] <= MAX_SAMPLED_UNITS:
            return units
        shuffled_indices = torch.randperm(units.shape[1], generator=Generator().manual_seed(0))
        return units[:, shuffled_indices[:MAX_SAMPLED_UNITS].sort().values]

    def _select_positions(self, activations: Tensor, flat_indices: Tensor) -> Tensor:
        """Return the activations at `flat_indices`, as (batch, channels, len(flat_indices))."""
        batch_axes = [axis + 1 for axis in self.position_axes]
        positions_last = activations.movedim(batch_axes, list(range(-len(batch_axes), 0)))
        index: tuple[Any, ...] = (..., *torch.unravel_index(flat_indices, positions_last.shape[-len(batch_axes) :]))
        return positions_last[index].reshape(len(activations), -1, len(flat_indices))


def is_vector_shape(shape: tuple[int, ...]) -> bool:
    """Return whether at most one axis of `shape` is longer than 1."""
    return sum(length > 1 for length in shape) <= 1


def create_unknown_layout(shape: tuple[int, ...]) -> Layout:
    """Return the layout of an output about whose axes nothing is known."""
    return Layout(shape, (None,) * len(shape))


def create_pooled_layout(shape: tuple[int, ...]) -> Layout:
    """Return the layout of an output whose positions have been pooled."""
    return Layout(shape, _assign_roles(shape, {}), is_global=True)


def infer_layout(labels: Tensor) -> Layout:
    """Return the layout of an output from its position labels, which have the shape (images, *shape)."""
    shape = tuple(labels.shape[1:])
    labels = collapse_constant_axes(labels)
    if not bool(is_position(labels).any()):
        is_global = int(labels.max()) != UNLABELLED
        if is_vector_shape(shape):
            return Layout(shape, _assign_roles(shape, {}), is_global=is_global)
        return Layout(shape, (None,) * len(shape), is_global=is_global)
    if is_vector_shape(shape):  # a flattened map, in which channels and positions share the axis
        return create_unknown_layout(shape)
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    channel_axes = [axis for axis in long_axes if _is_channel_axis(labels[0], axis)]
    position_axes = [axis for axis in long_axes if axis not in channel_axes]
    if not position_axes or len(position_axes) == len(shape):
        return create_unknown_layout(shape)
    plane_shape = [shape[axis] for axis in position_axes]
    planes = reduce_labels(labels, [axis + 1 for axis in channel_axes]).reshape(len(labels), *plane_shape)
    layout = _infer_map_layout(shape, position_axes, planes) or _infer_token_layout(shape, position_axes, planes)
    if layout is None:
        return create_unknown_layout(shape)
    if len(channel_axes) > 1 and (layout.grid_indices is None or min(layout.grid_indices.shape) == 1):
        return create_unknown_layout(shape)  # one of them may be a spatial axis that a linear layer has mixed
    return layout


def _assign_roles(shape: tuple[int, ...], position_roles: dict[int, AxisRole]) -> tuple[AxisRole | None, ...]:
    """Return `position_roles` with the other axes as channels. An axis of length 1 is the last resort."""
    other_axes = [axis for axis in range(len(shape)) if axis not in position_roles]
    channel_axes = [axis for axis in other_axes if shape[axis] > 1] or other_axes[:1]
    return tuple("channel" if axis in channel_axes else position_roles.get(axis) for axis in range(len(shape)))


def _measure_spans(labels: Tensor, axes: tuple[int, ...]) -> list[int]:
    """Return how far y and x vary along `axes`, at most, ignoring labels that are not positions."""
    is_valid = is_position(labels)
    spans = []
    for coordinate in decode_positions(labels):
        highest = coordinate.masked_fill(~is_valid, -1).amax(axes)
        lowest = coordinate.masked_fill(~is_valid, torch.iinfo(torch.int16).max).amin(axes)
        spans.append(max(0, int((highest - lowest).max())))
    return spans


def _is_channel_axis(labels: Tensor, axis: int) -> bool:
    """Return whether the elements along `axis` all stand for about the same position.

    They need not stand for exactly the same: concatenated branches may be offset from each other by part of a cell.
    The same positions then recur along the axis, unlike along the rows of a small attention window.
    """
    if not varies_along(labels, axis):
        return True
    spans = _measure_spans(labels, (axis,))
    total_spans = _measure_spans(labels, tuple(range(labels.dim())))
    if any(span > 0 and 2 * span >= total_span for span, total_span in zip(spans, total_spans, strict=True)):
        return False
    sorted_labels = labels.movedim(axis, -1).sort().values
    is_repeat = (sorted_labels.diff() == 0) & is_position(sorted_labels[..., 1:])
    return bool(is_repeat.any()) or not any(spans)


def _infer_map_layout(shape: tuple[int, ...], position_axes: list[int], planes: Tensor) -> Layout | None:
    """Return the layout if only y varies along one position axis, and only x along the other."""
    if len(position_axes) != 2 or varies_along(planes, 0):
        return None
    plane = planes[0]
    variation = []  # for each axis, whether y varies along it and whether x does
    for axis in (0, 1):
        y_span, x_span = _measure_spans(plane, (axis,))
        variation.append([y_span > 0, x_span > 0])
    if sorted(variation) != [[False, True], [True, False]] or bool((plane == CLASS_TOKEN).any()):
        return None
    is_transposed = variation[0] == [False, True]
    y_axis, x_axis = reversed(position_axes) if is_transposed else position_axes
    grid_indices = torch.arange(plane.numel()).view(plane.shape)
    if is_transposed:
        plane = plane.T
        grid_indices = grid_indices.T
    for axis in (0, 1):
        is_valid_step = is_position(plane).unfold(axis, 2, 1).all(-1)
        if plane.diff(dim=axis)[is_valid_step].sign().sum() < 0:
            grid_indices = grid_indices.flip(axis)
    return Layout(shape, _assign_roles(shape, {y_axis: "y", x_axis: "x"}), grid_indices=grid_indices)


def _infer_token_layout(shape: tuple[int, ...], position_axes: list[int], planes: Tensor) -> Layout | None:
    """Return the layout if each patch occurs once, and the same tokens are patches in every image."""
    token_labels = planes.flatten(1)
    is_patch = is_position(token_labels)
    if varies_along(is_patch, 0):
        return None
    patch_indices = is_patch[0].nonzero().flatten()
    patch_labels = token_labels[0, patch_indices]
    if len(patch_labels.unique()) != len(patch_labels) or len(patch_labels) == 0:
        return None
    grid_indices = None
    grid_shape = [len(coordinate.unique()) for coordinate in decode_positions(patch_labels)]
    if math.prod(grid_shape) == len(patch_labels) and not varies_along(token_labels, 0):
        grid_indices = patch_indices[patch_labels.argsort()].view(grid_shape)
    return Layout(
        shape,
        _assign_roles(shape, dict.fromkeys(position_axes, "token")),
        patch_indices=None if bool(is_patch.all()) else tuple(patch_indices.tolist()),
        grid_indices=grid_indices,
        class_token_index=_find_class_token(token_labels[0]),
    )


def _find_class_token(token_labels: Tensor) -> int | None:
    """Return the index of the first token that the model names a class token, or else of its only special token."""
    named_indices = (token_labels == CLASS_TOKEN).nonzero().flatten().tolist()
    if named_indices:
        return named_indices[0]
    special_indices = (~is_position(token_labels)).nonzero().flatten().tolist()
    if len(special_indices) == 1 and token_labels[special_indices[0]] != REGISTER_TOKEN:
        return special_indices[0]
    return None
