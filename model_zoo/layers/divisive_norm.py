"""Divisive normalization (DN) within fixed groups of channels."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from .fusion import call_fused, should_fuse
from .pixelwise import (
    apply_pixelwise,
    differentiate_with_autograd,
    promote_to_float32,
    reshape_to_maps,
    reshape_to_rows,
)

# Keeps the denominator positive if training drives σ to 0.
DENOMINATOR_FLOOR = 1e-12


def default_group_size(channels: int, p: float = 0.5) -> int:
    """Return the group size 2^⌊p·log₂ channels⌋.

    Args:
        channels: The number of channels in the layer.
        p: An exponent from 0, which normalizes each channel separately, to 1, which pools them all.
    """
    return 2 ** int(p * math.log2(channels))


def _sum_last_axis(values: Tensor) -> Tensor:
    if torch.compiler.is_compiling():  # a compiler fuses `sum` with the neighbouring operations
        return values.sum(-1)
    # On a short axis, a product with ones takes half the time of `sum`.
    return values @ values.new_ones(values.shape[-1])


def normalize_groups(drive: Tensor, gain: Tensor, sigma: Tensor) -> Tensor:
    """Compute γ·y² / (σ² + Σ y²) over the last axis of `drive`. `gain` and `sigma` broadcast over the other axes."""
    energy = drive * drive
    denominator = sigma.square() + DENOMINATOR_FLOOR + _sum_last_axis(energy)
    return energy * (gain / denominator)[..., None]


def _differentiate_groups(grad_output: Tensor, groups: Tensor, gain: Tensor, sigma: Tensor) -> tuple[Tensor, ...]:
    """Differentiate `normalize_groups` at each pixel of `groups`, whose shape is (pixels, groups, group size).

    Returns:
        The gradient of `groups`, and the (pixels, groups) terms that `_sum_parameter_gradients` takes.
    """
    energy = groups * groups
    inverse_pool = _sum_last_axis(energy).add_(sigma.square() + DENOMINATOR_FLOOR).reciprocal_()
    grad_gain = _sum_last_axis(energy.mul_(grad_output)).mul_(inverse_pool)
    # `slope` and `grad_pool` include the factor 2 from the derivatives of y² and σ².
    slope = inverse_pool * (2 * gain)
    grad_pool = -slope * grad_gain
    grad_groups = torch.mul(grad_output, slope[..., None], out=energy)
    grad_groups.add_(grad_pool[..., None]).mul_(groups)
    return grad_groups, grad_gain, grad_pool


def _sum_parameter_gradients(grad_gain: Tensor, grad_pool: Tensor, gain: Tensor, sigma: Tensor) -> tuple[Tensor, ...]:
    """Return the gradients of `gain` and `sigma`, from the terms that `_differentiate_groups` gives for each pixel."""
    return grad_gain.sum_to_size(gain.shape), sigma * grad_pool.sum_to_size(sigma.shape)


def _normalize_in_float32(groups: Tensor, gain: Tensor, sigma: Tensor) -> Tensor:
    return normalize_groups(*promote_to_float32(groups, gain, sigma)).to(groups.dtype)


def _differentiate_in_float32(grad_output: Tensor, groups: Tensor, gain: Tensor, sigma: Tensor) -> tuple[Tensor, ...]:
    grad_groups, grad_gain, grad_pool = _differentiate_groups(*promote_to_float32(grad_output, groups, gain, sigma))
    return grad_groups.to(groups.dtype), grad_gain, grad_pool


class _FusedNormalization(torch.autograd.Function):
    """`normalize_groups` with one fused kernel for each pass. It saves only its inputs."""

    @staticmethod
    def forward(context: Any, groups: Tensor, gain: Tensor, sigma: Tensor) -> Tensor:
        """Normalize `groups` of shape (pixels, groups, group size)."""
        context.formula = normalize_groups
        context.save_for_backward(groups, gain, sigma)
        return call_fused(_normalize_in_float32, groups, gain, sigma)

    @staticmethod
    def backward(context: Any, grad_output: Tensor) -> tuple[Tensor, ...]:
        """Return the gradient of each argument of `forward`."""
        if torch.is_grad_enabled():  # the result will itself be differentiated, which a compiled kernel cannot be
            return differentiate_with_autograd(context, grad_output)
        groups, gain, sigma = context.saved_tensors
        grad_groups, grad_gain, grad_pool = call_fused(_differentiate_in_float32, grad_output, groups, gain, sigma)
        # The sums over pixels are not compiled: their parallelization would be fixed by the first layer's size.
        return grad_groups, *_sum_parameter_gradients(grad_gain, grad_pool, gain, sigma)


def divisive_norm(drive: Tensor, gain: Tensor, sigma: Tensor, group_size: int, training: bool = False) -> Tensor:
    """Compute γ·y² / (σ² + Σ y²), with the sum over a channel's group at one pixel.

    Args:
        drive: y, of shape (batch, channels, height, width).
        gain: γ, of shape (groups,), or (1,) if all groups share it.
        sigma: σ, of the same shape as `gain`.
        group_size: The number of consecutive channels in a group.
        training: Whether the call is a training step, for which large maps on CUDA use compiled kernels.
    """
    if training and should_fuse(drive):
        groups = reshape_to_rows(drive).unflatten(1, (-1, group_size))
        return reshape_to_maps(_FusedNormalization.apply(groups, gain, sigma), drive)

    def evaluate_rows(rows: Tensor, gain: Tensor, sigma: Tensor) -> Tensor:
        groups = rows.unflatten(1, (-1, group_size))
        return normalize_groups(groups, gain, sigma).flatten(1)

    def compute_gradients(grad_output: Tensor, rows: Tensor, gain: Tensor, sigma: Tensor) -> tuple[Tensor, ...]:
        grad_output = grad_output.unflatten(1, (-1, group_size))
        groups = rows.unflatten(1, (-1, group_size))
        grad_groups, grad_gain, grad_pool = _differentiate_groups(grad_output, groups, gain, sigma)
        return grad_groups.flatten(1), *_sum_parameter_gradients(grad_gain, grad_pool, gain, sigma)

    return apply_pixelwise(evaluate_rows, drive, gain, sigma, derivative=compute_gradients)


def recurrent_divisive_norm(drive: Tensor, gain: Tensor, sigma: Tensor, group_size: int, steps: int) -> Tensor:
    """Integrate Heeger's feedback circuit for `steps` time constants. The other arguments are `divisive_norm`'s.

    The output is R = y²·(γ − G) / σ², where dG/dt = Σ R − G and G starts at 0. In the steady state G = Σ R, and solving
    for R gives `divisive_norm`. The Euler steps are implicit, and therefore stable for any drive.
    """

    def evaluate_rows(rows: Tensor, gain: Tensor, sigma: Tensor) -> Tensor:
        energy = (rows * rows).unflatten(1, (-1, group_size))
        variance = sigma.square() + DENOMINATOR_FLOOR
        # The state is (γ − G) / σ², which avoids cancellation as G approaches γ.
        scale = gain / variance
        damping = 2 * variance + _sum_last_axis(energy)
        for _ in range(steps):
            scale = (variance * scale + gain) / damping
        return (energy * scale[..., None]).flatten(1)

    return apply_pixelwise(evaluate_rows, drive, gain, sigma)


def check_group_size(channel_count: int, group_size: int) -> None:
    """Raise `ValueError` unless `group_size` is a positive divisor of `channel_count`."""
    if group_size < 1 or channel_count % group_size:
        divisors = [str(size) for size in range(1, channel_count + 1) if channel_count % size == 0]
        raise ValueError(
            f"`group_size` must divide the {channel_count} channels; got {group_size}. "
            f"Use one of {', '.join(divisors)}."
        )


class DivisiveNorm2d(nn.Module):
    """Normalize each channel by the energy of its group of consecutive channels. See `divisive_norm`.

    Args:
        channels: The number of input channels.
        group_size: A divisor of `channels`. Defaults to `default_group_size(channels)`.
        gain: The initial γ of each group. Use a lower value if no batch norm follows the layer.
        sigma: The initial σ of each group.
        shared: Whether all groups learn one γ and one σ.
    """

    def __init__(
        self, channels: int, group_size: int | None = None, gain: float = 10.0, sigma: float = 0.1, shared: bool = False
    ) -> None:
        super().__init__()
        if group_size is None:
            group_size = default_group_size(channels)
        check_group_size(channels, group_size)
        self.channels = channels
        self.group_size = group_size
        self.initial_gain = gain
        self.initial_sigma = sigma
        parameter_count = 1 if shared else channels // group_size
        self.gain = nn.Parameter(torch.empty(parameter_count))
        self.sigma = nn.Parameter(torch.empty(parameter_count))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Restore the initial γ and σ."""
        nn.init.constant_(self.gain, self.initial_gain)
        nn.init.constant_(self.sigma, self.initial_sigma)

    def forward(self, drive: Tensor) -> Tensor:
        """Normalize `drive` of shape (batch, channels, height, width)."""
        if drive.dim() != 4 or drive.shape[1] != self.channels:
            raise ValueError(
                f"`drive` must have shape (batch, {self.channels}, height, width); got {tuple(drive.shape)}."
            )
        return self._normalize_drive(drive)

    def _normalize_drive(self, drive: Tensor) -> Tensor:
        return divisive_norm(drive, self.gain, self.sigma, self.group_size, self.training)

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        return f"{self.channels}, group_size={self.group_size}"


class LogGainDivisiveNorm2d(DivisiveNorm2d):
    """A `DivisiveNorm2d` whose parameter `gain` holds log γ, as in the code released with the paper."""

    def reset_parameters(self) -> None:
        """Restore the initial log γ and σ."""
        super().reset_parameters()
        nn.init.constant_(self.gain, math.log(self.initial_gain))

    def _normalize_drive(self, drive: Tensor) -> Tensor:
        return divisive_norm(drive, self.gain.exp(), self.sigma, self.group_size, self.training)


class RecurrentDivisiveNorm2d(DivisiveNorm2d):
    """Converge to the output of `DivisiveNorm2d` by feedback.

    Each step at least halves the distance to that output, and convergence is faster for strong drives.

    Args:
        channels: The number of input channels.
        group_size: A divisor of `channels`. Defaults to `default_group_size(channels)`.
        steps: The number of time constants to integrate.
        **settings: The other arguments of `DivisiveNorm2d`.
    """

    def __init__(self, channels: int, group_size: int | None = None, steps: int = 4, **settings: Any) -> None:
        super().__init__(channels, group_size, **settings)
        self.steps = steps

    def _normalize_drive(self, drive: Tensor) -> Tensor:
        return recurrent_divisive_norm(drive, self.gain, self.sigma, self.group_size, self.steps)

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        return f"{super().extra_repr()}, steps={self.steps}"
