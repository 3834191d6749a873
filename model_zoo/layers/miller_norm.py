"""Divisive normalization over a sliding window of channels (Miller, Chung & Miller 2022)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from .pixelwise import apply_pixelwise

# The largest |j|/λ, far outside the window. Larger values would give subnormal numbers, which are slow.
MAX_SCALED_DISTANCE = 20
# Has no effect on a 1 × 1 filter, but makes single-threaded PyTorch select its faster convolution.
DILATION = 2


def miller_norm(drive: Tensor, alpha: Tensor, beta: Tensor, k: Tensor, decay: Tensor) -> Tensor:
    """Compute y_c² / (k·(1 + α/λ · Σ_j y_{c+j}² e^{−|j|/λ}))^β, with the sum over |j| ≤ 4λ.

    Args:
        drive: y, of shape (batch, channels, height, width). The channel axis is zero-padded.
        alpha: α, the scalar weight of the pool.
        beta: β, the scalar exponent.
        k: The scalar lower bound of the pool.
        decay: λ, the scalar decay length in channels.
    """
    channel_indices = torch.arange(drive.shape[1], device=drive.device)
    distance = (channel_indices[:, None] - channel_indices).abs()
    scaled_distance = (distance / decay).clamp_max(MAX_SCALED_DISTANCE)
    is_in_window = distance <= (4 * decay).round()
    window = torch.exp(-scaled_distance) * is_in_window
    weights = window * (k * alpha / decay)
    return apply_pixelwise(_normalize_rows, drive, weights, k, -beta, derivative=_compute_gradients)


def _normalize_rows(rows: Tensor, weights: Tensor, k: Tensor, exponent: Tensor) -> Tensor:
    """Compute rows² · (k + rows² @ weights.T)^exponent for `rows` of shape (pixels, channels)."""
    energy = rows * rows
    pool = _pool_channels(energy, weights, k)
    return energy * (pool.log2() * exponent).exp2()  # takes half the time of `pow`


def _compute_gradients(
    grad_output: Tensor, rows: Tensor, weights: Tensor, k: Tensor, exponent: Tensor
) -> tuple[Tensor, ...]:
    """Return the gradient of each argument of `_normalize_rows`."""
    energy = rows * rows
    pool = _pool_channels(energy, weights, k)
    log_pool = pool.log2()
    grad_numerator = (log_pool * exponent).exp2_().mul_(grad_output)
    grad_log_scale = grad_numerator * energy
    grad_exponent = math.log(2) * torch.vdot(grad_log_scale.flatten(), log_pool.flatten())
    # This omits the factor `exponent`, which is cheaper to apply to the results.
    grad_pool = grad_log_scale.div_(pool)
    filter_shape = (*weights.shape, 1, 1)
    grad_filters = conv2d_weight(_view_as_map(energy), filter_shape, _view_as_map(grad_pool), dilation=DILATION)
    grad_energy = grad_numerator.add_(_pool_channels(grad_pool, exponent * weights.T))
    grad_rows = grad_energy.mul_(rows).mul_(2)
    return grad_rows, exponent * grad_filters.flatten(1), exponent * grad_pool.sum(), grad_exponent


def _view_as_map(rows: Tensor) -> Tensor:
    """View (pixels, channels) as a feature map of shape (1, channels, 1, pixels)."""
    return rows[None, None].permute(0, 3, 1, 2)


def _pool_channels(rows: Tensor, weights: Tensor, offset: Tensor | None = None) -> Tensor:
    """Compute offset + rows @ weights.T as a convolution, which is twice as fast on some CPUs."""
    bias = None if offset is None else offset.expand(len(weights))
    pooled = functional.conv2d(_view_as_map(rows), weights[..., None, None], bias, dilation=DILATION)
    return pooled.permute(0, 2, 3, 1).reshape(rows.shape)


class MillerNorm2d(nn.Module):
    """Apply `miller_norm`, and learn its α, β, k and λ as logarithms, which keeps them positive.

    Args:
        channels: The number of input channels.
        decay: The initial λ, in channels. The authors use 20 on ImageNet.
    """

    def __init__(self, channels: int, decay: float = 2.0) -> None:
        super().__init__()
        self.channels = channels
        self.initial_decay = decay
        self.log_scalars = nn.Parameter(torch.empty(4))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Restore the initial λ, and set α, β and k to 1."""
        with torch.no_grad():
            self.log_scalars.copy_(torch.tensor([1.0, 1.0, 1.0, self.initial_decay]).log())

    def forward(self, drive: Tensor) -> Tensor:
        """Normalize `drive` of shape (batch, channels, height, width)."""
        dtype = torch.promote_types(drive.dtype, torch.float32)
        alpha, beta, k, decay = self.log_scalars.to(dtype).exp().unbind()
        return miller_norm(drive, alpha, beta, k, decay)

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        return str(self.channels)
