"""The V1 cells of the `cortex` flagships, as a layer for images of any resolution."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .v1_population import PIXELS_PER_DEGREE, TUNED_ON, Population

# The setting `cells` of the recipe resnet50_cortex.
FLAGSHIP_SEEDS = (
    28, 29, 37, 52, 69, 89, 150, 202, 256, 305, 310, 319, 363, 390, 425, 442, 471, 529, 532, 533, 539, 546, 574,
    585, 832, 901, 951, 1021, 1083, 1103, 1126, 1139, 1166, 1178, 1201, 1259, 1283, 1310, 1317, 1323, 1346, 1359,
    1470, 1578, 1659, 1759, 1795, 1800, 1856, 1868, 1896, 1908, 1944, 1973, 1997, 2122, 2521, 2574, 2705, 2727,
    2840, 2844, 2930, 2937,
)  # fmt: skip
# With fewer lobes, or with bicubic interpolation, the cells that prefer 11 cycles per degree would lose contrast.
LANCZOS_LOBES = 8


def compute_resampling_matrix(images: Tensor, axis: int, scale: float) -> Tensor:
    """Return the antialiased Lanczos matrix (output length, input length) that magnifies `axis` about its centre."""
    input_length = images.shape[axis]
    output_length = max(1, round(input_length * scale))
    input_positions = torch.arange(input_length, device=images.device) - (input_length - 1) / 2
    output_positions = (torch.arange(output_length, device=images.device) - (output_length - 1) / 2) / scale
    distance = (output_positions[:, None] - input_positions) * min(1, scale)  # in pixels of the coarser grid
    weights = distance.sinc() * (distance / LANCZOS_LOBES).sinc() * (distance.abs() < LANCZOS_LOBES)
    return (weights / weights.sum(1, keepdim=True)).to(images.dtype)


class V1Cells(Population):
    """192 simple and complex cells with surround suppression, followed by 12 colour-opponent cells. None is learned.

    The cells are defined in degrees. Images are resampled to 28 pixels per degree, so the output has 7 positions per
    degree at any input resolution. Rates are in spikes per second. `Population` gives their equation.

    Args:
        pixels_per_degree: The resolution of the input: its width in pixels, divided by its field of view in degrees.
        mean: The per-channel mean with which the input was standardized, on a scale of 0–1. One value stands for grey
            images. The defaults of `mean` and `std` are ImageNet's, as in `striate.Preprocessing`.
        std: The per-channel standard deviation with which the input was standardized.
        complex_cells: If false, no cell has a phase-invariant Gabor term.
        divnorm: If false, no cell has surround suppression.
    """

    striate_tuned_on = TUNED_ON

    def __init__(
        self,
        pixels_per_degree: float = PIXELS_PER_DEGREE,
        *,
        mean: Sequence[float] = (0.485, 0.456, 0.406),
        std: Sequence[float] = (0.229, 0.224, 0.225),
        complex_cells: bool = True,
        divnorm: bool = True,
    ) -> None:
        if not 0 < pixels_per_degree < math.inf:
            raise ValueError(f"`pixels_per_degree` must be positive and finite; got {pixels_per_degree}.")
        if len(mean) != len(std) or len(mean) not in (1, 3):
            raise ValueError(f"`mean` and `std` must both have 1 value or both have 3; got {mean} and {std}.")
        super().__init__(FLAGSHIP_SEEDS, mean, std, complex_cells, divnorm)
        self.pixels_per_degree = pixels_per_degree
        self.in_channels = len(mean)
        self.out_channels = len(self.pooling) + len(self.colour_filters)

    def forward(self, images: Tensor) -> Tensor:
        """Map standardized images (batch, `in_channels`, height, width) to rates (batch, 204, rows, columns)."""
        return super().forward(self._convert_images(images))

    def striate_forward_window(self, images: Tensor, rows: slice, columns: slice) -> Tensor:
        """Return `forward(images)[..., rows, columns]`, computing only those positions."""
        return super().striate_forward_window(self._convert_images(images), rows, columns)

    def _convert_images(self, images: Tensor) -> Tensor:
        """Return `images` with three channels, at `PIXELS_PER_DEGREE`."""
        if images.dim() != 4 or images.shape[1] != self.in_channels:
            raise ValueError(
                f"`images` must have shape (batch, {self.in_channels}, height, width), with a channel for each value "
                f"of `mean`; got {tuple(images.shape)}."
            )
        if self.pixels_per_degree != PIXELS_PER_DEGREE:
            images = self._resample_images(images.to(self.filters.dtype))
        return images.expand(-1, 3, -1, -1)

    def _resample_images(self, images: Tensor) -> Tensor:
        scale = PIXELS_PER_DEGREE / self.pixels_per_degree
        vertical_matrix = compute_resampling_matrix(images, 2, scale)
        horizontal_matrix = compute_resampling_matrix(images, 3, scale)
        with torch.autocast(images.device.type, enabled=False):
            return vertical_matrix @ images @ horizontal_matrix.T

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        return f"{self.in_channels}, {self.out_channels}, pixels_per_degree={self.pixels_per_degree:g}"
