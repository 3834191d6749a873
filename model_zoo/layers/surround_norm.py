"""Contrast gain control: divisive normalization by a pool that extends over space as well as channels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .divisive_norm import check_group_size
from .pixelwise import apply_in_float32

MIN_LOG_WEIGHT = -30  # smaller weights would give subnormal numbers, which are slow


def compute_blur_matrices(size: int, widths: Tensor) -> Tensor:
    """Return a one-dimensional Gaussian blur for each standard deviation in `widths`, as (widths, size, size).

    Each row sums to 1, so that the edge of a feature map does not count as low contrast.
    """
    positions = torch.arange(size, device=widths.device)
    distance = (positions[:, None] - positions) / widths[:, None, None]
    log_weights = (-0.5 * distance * distance).clamp_min(MIN_LOG_WEIGHT)
    return log_weights.softmax(2)


class SurroundNorm2d(nn.Module):
    """Compute y · ((σ² + 1) / (σ² + P))^(β/2), where P is the mean of y² / typical over a group and a surround.

    `calibrate` sets each channel's typical energy. The gain is then near 1 on typical input, so the layer can be
    inserted into a trained network.

    Args:
        channels: The number of input channels.
        group_size: The number of consecutive channels that share a pool.
        surrounds: The standard deviation of each group's Gaussian surround, in positions of the feature map. By
            default, P covers the entire map.
        exponent: β.
        sigma: σ.
    """

    typical: Tensor
    widths: Tensor | None

    def __init__(
        self,
        channels: int,
        group_size: int = 1,
        surrounds: Sequence[float] | None = None,
        exponent: float = 0.5,
        sigma: float = 0.3,
    ) -> None:
        super().__init__()
        check_group_size(channels, group_size)
        group_count = channels // group_size
        widths = None
        if surrounds is not None:
            if len(surrounds) != group_count or not min(surrounds) > 0:
                raise ValueError(
                    f"`surrounds` must have a positive width for each of the {group_count} groups; got {surrounds}."
                )
            widths = torch.tensor(surrounds, dtype=torch.float32)
        if not sigma > 0:
            raise ValueError(f"`sigma` must be positive; got {sigma}.")
        self.group_size = group_size
        self.surrounds = surrounds
        self.exponent = exponent
        self.sigma = sigma
        self.register_buffer("typical", torch.ones(channels))
        self.register_buffer("widths", widths, persistent=False)

    @torch.no_grad()
    def calibrate(self, drive: Tensor) -> None:
        """Estimate each channel's typical energy from `drive` of shape (batch, channels, height, width)."""
        energy = drive.float().square().mean((0, 2, 3))
        # Without a floor, a nearly inactive channel would dominate its group whenever it responds.
        self.typical.copy_(energy + 0.01 * energy.mean() + 1e-6)

    def forward(self, drive: Tensor) -> Tensor:
        """Normalize `drive` of shape (batch, channels, height, width)."""
        channels_last = drive.movedim(1, -1)
        gain = apply_in_float32(self._compute_gain, channels_last, self.typical)
        return (channels_last * gain).movedim(-1, 1)

    def _compute_gain(self, drive: Tensor, typical: Tensor) -> Tensor:
        """Return the factor for each element of `drive`, whose shape is (batch, height, width, channels)."""
        group_indices = torch.arange(len(typical), device=drive.device) // self.group_size
        # (channels, groups). Matrix products with it are much faster than sums and broadcasts over a few channels.
        membership = (group_indices[:, None] == group_indices[:: self.group_size]).to(drive.dtype)
        pool_weights = membership / (self.group_size * typical[:, None])
        energy = drive * drive
        if self.widths is None:
            pool = energy.mean((1, 2), keepdim=True) @ pool_weights
        else:
            widths = self.widths.to(drive.dtype)
            vertical_blur = compute_blur_matrices(drive.shape[1], widths)
            horizontal_blur = compute_blur_matrices(drive.shape[2], widths)
            group_energy = (energy @ pool_weights).movedim(-1, 1)
            pool = (vertical_blur @ group_energy @ horizontal_blur.mT).movedim(1, -1)
        relative_pool = (self.sigma**2 + pool) / (self.sigma**2 + 1)
        group_gain = (relative_pool.log() * (-self.exponent / 2)).exp()
        return group_gain.contiguous() @ membership.T

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        settings = f"{len(self.typical)}, group_size={self.group_size}, exponent={self.exponent}, sigma={self.sigma}"
        if self.surrounds is None:
            return settings
        return f"{settings}, surrounds={min(self.surrounds):g} to {max(self.surrounds):g}"
