"""Position labels: for each element of a tensor, an int32 that says which part of the image it stands for.

A label is either an image position, encoded from (y, x), or one of the four constants below. The functions here
compute the labels of an operator's result from those of its operands. `position_tracking` applies them.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

UNLABELLED = 0  # a constant, or the result of an operation that cannot be followed
GLOBAL = 1  # pooled over all positions
REGISTER_TOKEN = 2
CLASS_TOKEN = 3
FIRST_POSITION = 4
RESOLUTION = 1 << 15  # steps across the image: finer than pixels, since a network may upsample


def is_position(labels: Tensor) -> Tensor:
    """Return the mask of the labels that are image positions."""
    return labels >= FIRST_POSITION


def encode_positions(y: Tensor, x: Tensor) -> Tensor:
    """Return the labels of the coordinates `y` and `x`, which run from 0 to `RESOLUTION` − 1."""
    return y.int() * RESOLUTION + x.int() + FIRST_POSITION


def decode_positions(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the y and x coordinates of `labels`. They are meaningless where a label is not a position."""
    offsets = labels - FIRST_POSITION
    return offsets // RESOLUTION, offsets % RESOLUTION


def create_grid_labels(shape: Sequence[int], y_axis: int, x_axis: int) -> Tensor:
    """Return labels of `shape` that span the image along `y_axis` and `x_axis`."""
    coordinates = []
    for axis in (y_axis, x_axis):
        broadcast_shape = [1] * len(shape)
        broadcast_shape[axis] = shape[axis]
        steps = torch.linspace(0, RESOLUTION - 1, shape[axis], device="cpu", dtype=torch.float32)
        coordinates.append(steps.round().view(broadcast_shape))
    return encode_positions(*coordinates).expand(*shape)


def varies_along(labels: Tensor, axis: int) -> bool:
    """Return whether any two labels that are neighbours along `axis` differ."""
    if labels.shape[axis] == 1 or labels.stride(axis) == 0:
        return False
    return not torch.equal(labels, labels.narrow(axis, 0, 1).expand_as(labels))


def collapse_constant_axes(labels: Tensor) -> Tensor:
    """Return the smallest tensor that broadcasts to `labels`."""
    for axis in range(labels.dim()):
        if not varies_along(labels, axis):
            labels = labels.narrow(axis, 0, 1)
    return labels


def count_positions(labels: Tensor) -> int:
    """Return the number of distinct image positions among `labels`."""
    return int(is_position(collapse_constant_axes(labels).unique()).sum())


def merge_labels(operands: Sequence[Tensor]) -> Tensor:
    """Return the labels of an elementwise combination of `operands`, which are given oldest first.

    The operand with the most distinct positions wins, as a map does against a gate that is broadcast over it. In a
    tie the oldest wins, which in a residual block is the shortcut.
    """
    operands = [collapse_constant_axes(labels) for labels in operands]
    merged = operands[0] if len(operands) == 1 else max(operands, key=count_positions)
    for labels in operands:
        is_special_token = ~is_position(merged) & ~is_position(labels)
        merged = torch.where((merged == UNLABELLED) | is_special_token, torch.maximum(merged, labels), merged)
    return merged


def reduce_labels(labels: Tensor, axes: Iterable[int]) -> Tensor:
    """Return the labels of a sum over `axes`, which keep a length of 1.

    The first position that enters a sum represents it, as a patch's corner represents the patch.
    """
    has_pooled = False
    for axis in axes:
        if varies_along(labels, axis):
            has_pooled = True
            first_positions = labels.gather(axis, is_position(labels).byte().argmax(axis, keepdim=True))
            labels = torch.where(is_position(first_positions), first_positions, labels.amax(axis, keepdim=True))
        else:
            labels = labels.narrow(axis, 0, 1)
    return _mark_global(labels) if has_pooled else labels


def resample_labels(labels: Tensor, shape: Sequence[int], max_stride: int | None = None) -> Tensor:
    """Return labels that broadcast to `shape`, for an operator that slides a window or resizes, such as a convolution.

    Args:
        labels: The labels of its input, which has as many axes as `shape`.
        shape: The shape of its output.
        max_stride: The operator's stride, if it has one.
    """
    resized_axes = [axis for axis, length in enumerate(shape) if labels.shape[axis] != length]
    labels = collapse_constant_axes(labels)
    labels = reduce_labels(labels, [axis for axis in resized_axes if shape[axis] == 1])
    for axis in resized_axes:
        if labels.shape[axis] == 1:
            continue
        labels = _trim_padding(labels, axis)
        input_length, output_length = labels.shape[axis], shape[axis]
        if output_length > input_length:
            labels = _interpolate_labels(labels, axis, output_length)
            continue
        stride = (input_length - 1) // (output_length - 1)
        stride = min(stride, max_stride or stride)
        span = stride * (output_length - 1) + 1
        start = (input_length - span) // 2
        labels = labels.index_select(axis, torch.arange(start, start + span, stride, device="cpu"))
    return labels


def _mark_global(labels: Tensor) -> Tensor:
    """Replace positions by `GLOBAL` if pooling has left only one."""
    if count_positions(labels) > 1:
        return labels
    return labels.masked_fill(is_position(labels), GLOBAL)


def _trim_padding(labels: Tensor, axis: int) -> Tensor:
    has_position = is_position(labels).movedim(axis, 0).reshape(labels.shape[axis], -1).any(1)
    indices = has_position.nonzero().flatten().tolist()
    if not indices:
        return labels
    return labels.narrow(axis, indices[0], indices[-1] + 1 - indices[0])


def _interpolate_labels(labels: Tensor, axis: int, length: int) -> Tensor:
    """Stretch `axis` to `length`, with new positions between the old ones."""
    labels = labels.movedim(axis, -1)
    fractional_indices = torch.linspace(0, labels.shape[-1] - 1, length, device="cpu", dtype=torch.float32)
    before = labels[..., fractional_indices.floor().long()]
    after = labels[..., fractional_indices.ceil().long()]
    coordinates = []
    for start, end in zip(decode_positions(before), decode_positions(after), strict=True):
        coordinates.append(torch.lerp(start.float(), end.float(), fractional_indices.frac()).round())
    is_between_positions = is_position(before) & is_position(after)
    return torch.where(is_between_positions, encode_positions(*coordinates), before).movedim(-1, axis)
