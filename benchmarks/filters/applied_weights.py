"""The weights that a layer applies, which may differ from its `weight` parameter."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from striate.model_zoo.layers import ComplexCell2d

PROBE_KERNEL_WIDTHS = 3  # the probe's side length, in kernel widths, so that its central unit meets no padding
RELATIVE_TOLERANCE = 1e-3  # of the norm of all filters


def read_applied_weights(layer: Any) -> Tensor:
    """Return the weights with which `layer` filters its input, in the shape of its `weight`."""
    if isinstance(layer, ComplexCell2d):
        return layer.compute_effective_weight()
    # A subclass may standardize its weights, mask them, or add a low-rank update.
    is_custom_convolution = isinstance(layer, nn.Conv2d) and type(layer) is not nn.Conv2d
    if is_custom_convolution and layer.groups == 1 and set(layer.dilation) == {1}:
        return _measure_filters(layer)
    return layer.weight


def _measure_filters(layer: nn.Conv2d) -> Tensor:
    """Return the gradient of each channel's central unit by the input, or `weight` if no kernel describes the layer."""
    size = PROBE_KERNEL_WIDTHS * max(*layer.kernel_size, *layer.stride)
    shape = 2, layer.out_channels, layer.in_channels, size, size
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(layer.weight)
    gradients, other_gradients = (_compute_central_gradients(layer, probes) for probes in noise)
    is_linear = (gradients - other_gradients).float().norm() <= RELATIVE_TOLERANCE * gradients.float().norm()
    corner = _locate_kernel(gradients, layer.weight) if is_linear else None
    if corner is None:
        return layer.weight
    top, left = corner
    height, width = layer.kernel_size
    return gradients[..., top : top + height, left : left + width]


def _locate_kernel(gradients: Tensor, weight: Tensor) -> tuple[int, int] | None:
    """Return the (top, left) corner of the window with the shape of `weight` that holds all of `gradients`, if any."""
    gradients, weight = (tensor.detach().to("cpu", torch.float64) for tensor in (gradients, weight))
    # Energy, because cuDNN's FFT and Winograd algorithms leave rounding errors outside the kernel.
    energy = gradients.square().sum((0, 1))
    window_energy = functional.avg_pool2d(energy[None], weight.shape[2:], 1, divisor_override=1)[0]
    is_complete = window_energy >= (1 - RELATIVE_TOLERANCE**2) * energy.sum()
    height, width = weight.shape[2:]

    def compute_alignment(corner: tuple[int, int]) -> float:
        top, left = corner
        return float((gradients[..., top : top + height, left : left + width] * weight).sum())

    # Several windows hold a filter whose border is masked.
    return max(map(tuple, is_complete.nonzero().tolist()), key=compute_alignment, default=None)


@torch.enable_grad()
def _compute_central_gradients(layer: nn.Conv2d, probes: Tensor) -> Tensor:
    """Return the gradient of channel i's central unit by probe i, as (out_channels, in_channels, size, size)."""
    inputs = probes.clone().requires_grad_()
    outputs = layer.forward(inputs)  # without the hooks that record the layer
    central_units = outputs[..., outputs.shape[2] // 2, outputs.shape[3] // 2]
    (gradients,) = torch.autograd.grad(central_units.diagonal().sum(), inputs)
    return gradients
