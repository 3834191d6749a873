"""A fixed population of V1 cells, whose tuning is distributed like the macaque's. Rates are in spikes per second.

Cells come in groups of three that share their filters. A seed determines a group, so a population is a list of seeds,
and checkpoints store that list. Any change to the random draws, or to their order, would change released models.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .surround_norm import compute_blur_matrices

STRIDE = 4
PIXELS_PER_DEGREE = 224 / 8
FILTER_SIZE_PX = 28  # the height and width of a filter, in pixels
FILTER_CENTRE_PX = 13
CELLS_PER_GROUP = 3
SURROUND_WIDTHS = (1.0, 2.0, 3.5, 6.0, 9.0, 13.0)  # standard deviations, in positions of the feature map
MEDIAN_PEAK_RATE = 33.8
MEDIAN_SPONTANEOUS_RATE = 0.82
COLOUR_RATE = 100.0  # the response to a patch of one pure colour
MIN_ENERGY = 1e-30  # keeps the gradient of a square root finite, and is too small to change a rate
# The topics of the benchmarks that the flagships' seeds were selected on.
TUNED_ON = {
    "V1 tuning": "on the published distributions that this benchmark compares with",
    "V1 tuning: schiller1976": "on other published distributions, with this study's held out",
}


def compute_luminance(images: Tensor) -> Tensor:
    """Average the channels of (batch, 3, height, width) into (batch, 1, height, width)."""
    return (images[:, :1] + images[:, 1:2] + images[:, 2:]) / 3


def _draw_log_uniform(rng: np.random.RandomState, low: float, high: float, size: int | None = None) -> np.ndarray:
    return np.exp(rng.uniform(math.log(low), math.log(high), size))


def _compute_peak_gain(kernel: np.ndarray) -> float:
    return np.abs(np.fft.fft2(kernel, (64, 64))).max()


def _draw_filters(rng: np.random.RandomState) -> np.ndarray:
    """Draw an even Gabor, an odd Gabor and a ring filter of one frequency, each with a peak gain of 1.

    Returns:
        An array of shape (3, size, size).
    """
    cycles_per_degree = np.clip(2.8 * 2 ** rng.normal(0, 1.3), 0.4, 11)
    period = PIXELS_PER_DEGREE / cycles_per_degree
    angle = rng.uniform(0, math.pi)
    # The envelope's standard deviations across and along the stripes, in pixels.
    width = period * _draw_log_uniform(rng, 0.15, 0.8)
    length = width * _draw_log_uniform(rng, 0.8, 3)
    width, length = np.clip([width, length], 0.8, 10)

    y, x = np.indices((FILTER_SIZE_PX, FILTER_SIZE_PX)) - FILTER_CENTRE_PX
    u = x * math.cos(angle) + y * math.sin(angle)
    v = y * math.cos(angle) - x * math.sin(angle)
    envelope = np.exp(-((u / width) ** 2 + (v / length) ** 2) / 2)
    pair = envelope * np.exp(2j * math.pi * u / period)
    if rng.uniform() > 0.1:  # the remaining groups also respond to the local luminance
        pair -= envelope * pair.sum() / envelope.sum()

    radius = np.hypot(u, v)
    ring_envelope = np.exp(-((radius / width) ** 2) / 2)
    ring = ring_envelope * torch.special.bessel_j0(torch.from_numpy(2 * math.pi * radius / period)).numpy()
    ring -= ring_envelope * ring.sum() / ring_envelope.sum()
    pair_gain = _compute_peak_gain(pair)
    return np.stack([2 * pair.real / pair_gain, 2 * pair.imag / pair_gain, ring / _compute_peak_gain(ring)])


def _draw_cell_parameters(rng: np.random.RandomState) -> dict[str, np.ndarray]:
    """Draw the parameters of one group's cells, each of shape (cells per group,)."""
    cell_count = CELLS_PER_GROUP
    is_complex = rng.uniform(size=cell_count) < 0.55
    is_broadly_tuned = rng.uniform(size=cell_count) < 0.55
    # The phase-invariant fraction of the drive. A negative value is a threshold, which sharpens a simple cell.
    energy = np.where(is_complex, rng.uniform(0.5, 1, cell_count), rng.uniform(-0.5, 0.3, cell_count))
    phase = 2 * math.pi * (rng.uniform() + np.arange(cell_count) / cell_count)
    unoriented = is_broadly_tuned * _draw_log_uniform(rng, 0.05, 1.5, cell_count)
    short_range = _draw_log_uniform(rng, 0.003, 0.1, cell_count)
    long_range = _draw_log_uniform(rng, 0.5, 5, cell_count)
    return {
        "phase": phase,
        "energy": energy,
        "unoriented": unoriented,
        "linear_range": np.where(energy > 0.8, short_range, long_range),
        "suppression": _draw_log_uniform(rng, 0.05, 15, cell_count),
        "surround_index": rng.randint(len(SURROUND_WIDTHS), size=cell_count),
        "peak_rate": MEDIAN_PEAK_RATE * np.exp(rng.normal(0.1, 0.7, cell_count)),
        "spontaneous_rate": MEDIAN_SPONTANEOUS_RATE * np.exp(rng.normal(0, 1.2, cell_count)),
    }


def _build_colour_filters() -> np.ndarray:
    """Return on and off red–green and yellow–blue filters for a position's mean and two slopes, as (12, 3, 4, 4)."""
    y, x = (np.indices((STRIDE, STRIDE)) - (STRIDE - 1) / 2) / 2
    spatial_profiles = np.stack([np.ones_like(y), y, x]) * COLOUR_RATE / STRIDE**2
    opponent_axes = np.array([[2, -2, 0], [-2, 2, 0], [1, 1, -2], [-1, -1, 2]]) / 4
    return np.einsum("ac,syx->ascyx", opponent_axes, spatial_profiles).reshape(-1, 3, STRIDE, STRIDE)


class Population(nn.Module):
    """The luminance cells of each group, followed by 12 colour-opponent cells.

    A luminance cell's rate is spontaneous rate + gain · x / (√(linear range + x) · (1 + suppression · P²)).
    x is the rectified sum of a Gabor's output, its pair's amplitude and a ring filter's amplitude. P is the variance of
    the luminance within the cell's surround, scaled to 1 for a full-contrast grating that fills it.

    Args:
        seeds: The seed of each group.
        mean: The per-channel mean with which the input was standardized.
        std: The per-channel standard deviation with which the input was standardized.
        complex_cells: If false, no cell has a phase-invariant Gabor term.
        divnorm: If false, no cell has surround suppression.
    """

    filters: Tensor
    colour_filters: Tensor
    weights: Tensor
    pooling: Tensor
    constants: Tensor
    widths: Tensor
    scaling: Tensor

    def __init__(
        self,
        seeds: Sequence[int],
        mean: Sequence[float],
        std: Sequence[float],
        complex_cells: bool = True,
        divnorm: bool = True,
    ) -> None:
        super().__init__()
        rngs = [np.random.RandomState(seed) for seed in seeds]
        filters = np.stack([_draw_filters(rng) for rng in rngs], axis=1)
        groups = [_draw_cell_parameters(rng) for rng in rngs]
        parameters = {}  # each of shape (cells per group, groups)
        for name in groups[0]:
            parameters[name] = np.stack([group[name] for group in groups], axis=1)
        if not complex_cells:
            parameters["energy"] = parameters["energy"].clip(max=0)
        if not divnorm:
            parameters["suppression"] = np.zeros_like(parameters["suppression"])

        energy = parameters["energy"]
        unoriented = parameters["unoriented"]
        linear_range = parameters["linear_range"]
        linear_fraction = 1 - energy.clip(0)
        even_weight = linear_fraction * np.cos(parameters["phase"])
        odd_weight = linear_fraction * np.sin(parameters["phase"])
        # Approximately the mean drive from the optimal grating.
        peak_drive = np.maximum(energy, (1 + energy.clip(max=0)) / math.pi) + 0.6 * unoriented
        gain = parameters["peak_rate"] * np.sqrt(linear_range + peak_drive) / peak_drive
        surround_one_hot = np.eye(len(SURROUND_WIDTHS))[parameters["surround_index"].ravel()]
        buffers = {
            "filters": filters.reshape(-1, 1, FILTER_SIZE_PX, FILTER_SIZE_PX),
            "colour_filters": _build_colour_filters(),
            "weights": np.stack([even_weight, odd_weight, energy, unoriented]),
            "pooling": surround_one_hot * parameters["suppression"].reshape(-1, 1),
            "constants": np.stack([linear_range, gain, parameters["spontaneous_rate"]]).reshape(3, -1),
            "widths": np.array(SURROUND_WIDTHS),
            "scaling": np.array([2 * np.array(std), 2 * np.array(mean) - 256 / 255])[..., None, None],
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(values).float(), persistent=False)

    def rescale_and_pad(self, images: Tensor) -> Tensor:
        """Map standardized `images` to [−1, 1], with 0 at the screen's grey, and pad them to a multiple of `STRIDE`."""
        scale, offset = self.scaling[0], self.scaling[1]
        # In the channels-last format, broadcasting over three channels would not vectorize.
        pixels = torch.addcmul(offset, images.to(scale.dtype).contiguous(), scale)
        bottom_padding = -images.shape[2] % STRIDE
        right_padding = -images.shape[3] % STRIDE
        if right_padding or bottom_padding:
            return functional.pad(pixels, (0, right_padding, 0, bottom_padding), "replicate")
        return pixels

    def compute_contrasts(self, blocks: Tensor, rows: slice = slice(None), columns: slice = slice(None)) -> Tensor:
        """Return P for each surround, as (batch, height, width, surrounds).

        Args:
            blocks: The luminance with a channel for each pixel of a position, (batch, `STRIDE`², height, width).
            rows: The rows of the result to compute.
            columns: The columns of the result to compute.
        """
        moments = torch.stack([blocks.mean(1), (blocks * blocks).mean(1)])[:, :, None]
        vertical_blur = compute_blur_matrices(blocks.shape[2], self.widths)[:, rows]
        horizontal_blur = compute_blur_matrices(blocks.shape[3], self.widths)[:, columns]
        mean, mean_square = vertical_blur @ moments @ horizontal_blur.mT
        return (2 * (mean_square - mean * mean)).clamp_min(0).movedim(1, -1)

    def compute_rates(self, filter_outputs: Tensor, contrasts: Tensor) -> Tensor:
        """Map `filter_outputs` (…, filters) and `contrasts` (…, surrounds) to the luminance cells' rates (…, cells)."""
        even, odd, ring = filter_outputs.unflatten(-1, (3, 1, -1)).unbind(-3)
        amplitude = torch.addcmul(even * even, odd, odd).clamp_min_(MIN_ENERGY).sqrt()
        drive = even * self.weights[0]
        for term, weight in zip((odd, amplitude, ring.abs()), self.weights[1:], strict=True):
            drive.addcmul_(term, weight)
        drive = drive.flatten(-2).relu_()
        linear_range, gain, spontaneous_rate = self.constants
        denominator = functional.linear(contrasts * contrasts, self.pooling, torch.ones_like(gain))
        denominator.mul_((drive + linear_range).sqrt_())
        return torch.addcmul(spontaneous_rate, drive / denominator, gain)

    def forward(self, images: Tensor) -> Tensor:
        """Map standardized images (batch, 3, height, width) to rates of shape (batch, cells, height / 4, width / 4)."""
        with torch.autocast(images.device.type, enabled=False):
            pixels = self.rescale_and_pad(images)
            blocks = functional.pixel_unshuffle(compute_luminance(pixels), STRIDE)
            return self._compute_maps(pixels, blocks, self.compute_contrasts(blocks), "same")

    def striate_forward_window(self, images: Tensor, rows: slice, columns: slice) -> Tensor:
        """Return `forward(images)[..., rows, columns]`, computing only those positions.

        The surrounds span the whole image, so a crop of `images` would give other rates. Each slice needs a
        non-negative start and stop.
        """
        with torch.autocast(images.device.type, enabled=False):
            pixels = self.rescale_and_pad(images)
            blocks = functional.pixel_unshuffle(compute_luminance(pixels), STRIDE)
            contrasts = self.compute_contrasts(blocks, rows, columns)
            margin = FILTER_SIZE_PX // STRIDE // 2
            block_rows, block_columns = (slice(axis.start, axis.stop + 2 * margin) for axis in (rows, columns))
            window_blocks = functional.pad(blocks, [margin] * 4)[..., block_rows, block_columns]
            pixel_rows, pixel_columns = (slice(axis.start * STRIDE, axis.stop * STRIDE) for axis in (rows, columns))
            return self._compute_maps(pixels[..., pixel_rows, pixel_columns], window_blocks, contrasts, "valid")

    def _compute_maps(self, pixels: Tensor, blocks: Tensor, contrasts: Tensor, padding: str) -> Tensor:
        """Return all cells' rates (batch, cells, height, width). `padding` applies to the convolution of `blocks`."""
        # With each position's pixels as channels, the convolution is several times faster.
        filters = functional.pixel_unshuffle(self.filters, STRIDE)
        channels_last = blocks.contiguous(memory_format=torch.channels_last)
        filter_outputs = functional.conv2d(channels_last, filters, padding=padding)
        luminance_rates = self.compute_rates(filter_outputs.movedim(1, -1), contrasts)
        colour_rates = functional.conv2d(pixels, self.colour_filters, stride=STRIDE).relu()
        return torch.cat([luminance_rates, colour_rates.movedim(1, -1)], -1).movedim(-1, 1)
