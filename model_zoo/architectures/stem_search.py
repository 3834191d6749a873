"""Discovery of a network's first layers, and of their strides and channel counts, by running probe images."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

PROBE_SIZE_PX = 64
CHANNELS_FIRST_SPATIAL_AXES = [2, 3]


class Step(NamedTuple):
    """A submodule, and the stride in pixels and the channel count of its output."""

    name: str
    stride: float
    channel_count: int


def find_early_steps(base: nn.Module, max_stride: int) -> list[Step]:
    """Return the consecutive submodules that an image passes through, until their stride exceeds `max_stride`.

    A checkpoint stores the weights of these steps, so the selection must not change. It assumes channels-first
    feature maps, which `check_channels_first` verifies before training.
    """
    steps = []
    for name, shape in _trace_shapes(base, PROBE_SIZE_PX):
        stride = PROBE_SIZE_PX / shape[-1]
        if stride > max_stride:
            break
        steps.append(Step(name, stride, shape[1]))
    return steps


def check_channels_first(base: nn.Module, max_stride: int) -> None:
    """Raise a `ValueError` unless the feature maps up to `max_stride` are (batch, channels, height, width)."""
    trace = _trace_shapes(base, PROBE_SIZE_PX)
    enlarged_trace = _trace_shapes(base, 2 * PROBE_SIZE_PX)
    for (name, shape), (_, enlarged_shape) in zip(trace, enlarged_trace, strict=False):
        # An axis is spatial if it grows with the input. Its length says nothing: it may equal the channel count.
        spatial_axes = [axis for axis in range(len(shape)) if shape[axis] != enlarged_shape[axis]]
        if not spatial_axes:  # global pooling
            break
        stride = PROBE_SIZE_PX / shape[spatial_axes[-1]]
        if stride > max_stride:
            break
        if spatial_axes != CHANNELS_FIRST_SPATIAL_AXES:
            raise ValueError(
                f"`base` must have channels-first feature maps up to stride {max_stride}; the output of its layer "
                f"{name} has shape {tuple(shape)}, with spatial axes {spatial_axes}. Channels-last networks such as "
                "Swin are not supported. Use a convolutional network such as a ResNet or a ConvNeXt"
            )


@torch.no_grad()
def _trace_shapes(base: nn.Module, size_px: int) -> list[tuple[str, torch.Size]]:
    """Return the path and the 4-D output shape of each submodule in the chain that starts at a square probe image."""
    trace = []
    latest_output = torch.zeros(1, 3, size_px, size_px)

    def record_shape(name: str, _module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        nonlocal latest_output
        is_feature_map = isinstance(output, Tensor) and output.dim() == 4
        if is_feature_map and inputs and inputs[0] is latest_output:
            trace.append((name, output.shape))
            latest_output = output

    # Some networks accept one input size only. The steps that ran before they rejected the probe remain valid.
    with contextlib.ExitStack() as hooks, contextlib.suppress(AssertionError, RuntimeError):
        for name in _iter_child_paths(base):
            hooks.enter_context(base.get_submodule(name).register_forward_hook(partial(record_shape, name)))
        base(latest_output)
    return trace


def _iter_child_paths(module: nn.Module, prefix: str = "") -> Iterator[str]:
    """Yield the path of each child of `module`, with each `Sequential` expanded recursively."""
    for name, child in module.named_children():
        if isinstance(child, nn.Sequential):
            yield from _iter_child_paths(child, f"{prefix}{name}.")
        else:
            yield prefix + name
