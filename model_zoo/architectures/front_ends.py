"""The stages of a cortical front end. The feature map of each population has a quarter of the image's width."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers import ComplexCell2d
from ..layers.v1_population import PIXELS_PER_DEGREE, STRIDE, compute_luminance


def build_gabor_pairs(size: int, periods: Tensor, angles: Tensor, widths: Tensor, lengths: Tensor) -> Tensor:
    """Return zero-mean quadrature pairs of Gabor filters, as a complex tensor of shape (cells, size, size).

    Args:
        size: The height and width of each filter, in pixels.
        periods: The period of each carrier in pixels, (cells,).
        angles: The direction of each carrier in radians, (cells,).
        widths: The standard deviation of each envelope across the stripes, in periods, (cells,).
        lengths: The standard deviation of each envelope along the stripes, in periods, (cells,).
    """
    periods, angles, widths, lengths = (values[:, None, None] for values in (periods, angles, widths, lengths))
    offsets = torch.arange(size) - size // 2
    y, x = torch.meshgrid(offsets, offsets, indexing="ij")
    u = (x * angles.cos() + y * angles.sin()) / periods
    v = (y * angles.cos() - x * angles.sin()) / periods
    envelope = torch.exp(-((u / widths) ** 2 + (v / lengths) ** 2) / 2)
    envelope = envelope / envelope.sum((1, 2), keepdim=True)
    pairs = torch.polar(envelope, 2 * math.pi * u)
    return pairs - envelope * pairs.sum((1, 2), keepdim=True)


class Optics(nn.Module):
    """A fixed low-pass filter that halves the amplitude at `cutoff` cycles per pixel.

    Its roll-off is steep, like that of a Butterworth filter of order 4 applied twice, because training would learn to
    invert a Gaussian.
    """

    KERNEL_RADIUS = 3
    FFT_SIZE = 32

    kernel: Tensor

    def __init__(self, cutoff: float) -> None:
        super().__init__()
        self.cutoff = cutoff
        frequency = torch.hypot(torch.fft.fftfreq(self.FFT_SIZE)[:, None], torch.fft.rfftfreq(self.FFT_SIZE))
        transfer_function = 1 / (1 + (frequency / cutoff) ** 8)
        point_spread = torch.fft.irfft2(transfer_function).roll((self.KERNEL_RADIUS,) * 2, (0, 1))
        kernel_size = 2 * self.KERNEL_RADIUS + 1
        kernel = point_spread[:kernel_size, :kernel_size]
        self.register_buffer("kernel", (kernel / kernel.sum()).repeat(3, 1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Blur `images` of shape (batch, 3, height, width), and keep their size."""
        return functional.conv2d(images, self.kernel, padding=self.KERNEL_RADIUS, groups=3)


class LuminanceCells(nn.Module):
    """Simple or complex cells with Gabor filters of 8 orientations. Responses grow as the square root of contrast."""

    PERIODS_PX = (5, 9, 16)
    ORIENTATION_COUNT = 8
    KERNEL_SIZE = 17
    ENVELOPE_STDS = (0.45, 0.56)  # across and along the stripes, in periods
    THRESHOLD = 0.01  # below this amplitude the response is linear, so that faint noise is not amplified

    def __init__(self, complex_cells: bool) -> None:
        super().__init__()
        angles = [math.pi * index / self.ORIENTATION_COUNT for index in range(self.ORIENTATION_COUNT)]
        tunings = itertools.product(self.PERIODS_PX, angles)
        parameters = torch.tensor([(period, angle, *self.ENVELOPE_STDS) for period, angle in tunings])
        pairs = build_gabor_pairs(self.KERNEL_SIZE, *parameters.T)[:, None]
        self.filters: ComplexCell2d | nn.Conv2d
        if complex_cells:
            self.filters = ComplexCell2d(1, len(pairs), self.KERNEL_SIZE, STRIDE, kind="energy", zero_mean=True)
            weights = torch.cat([pairs.real, pairs.imag])
        else:
            self.filters = nn.Conv2d(1, len(pairs), self.KERNEL_SIZE, STRIDE, self.KERNEL_SIZE // 2, bias=False)
            weights = pairs.imag
        self.filters.weight.data.copy_(weights)

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, 3, height, width) to rates of shape (batch, 24, height / 4, width / 4)."""
        amplitude = self.filters(compute_luminance(images)).relu()
        return amplitude * (self.THRESHOLD**2 + amplitude * amplitude).rsqrt().sqrt()


class GaborBank(nn.Module):
    """A control front end: fixed simple and complex cells with random tuning, like VOneNet's but without noise."""

    CELLS_PER_COLOUR = 64  # half of them are simple cells
    KERNEL_SIZE = 25

    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        cell_count = 3 * self.CELLS_PER_COLOUR
        # In cycles per degree, centred on the macaque's median.
        frequencies = (2.8 * 2 ** torch.randn(cell_count)).clamp(0.5, 11.2)
        widths, lengths = 0.1 * 8 ** torch.rand(2, cell_count).sort(0).values
        angles = math.pi * torch.rand(cell_count)
        pairs = build_gabor_pairs(self.KERNEL_SIZE, PIXELS_PER_DEGREE / frequencies, angles, widths, lengths)
        phases = 2 * math.pi * torch.rand(cell_count)
        pairs = pairs * torch.polar(1 / pairs.abs().sum((1, 2)), phases)[:, None, None]
        simple_pairs, complex_pairs = pairs.unflatten(0, (3, 2, -1)).unbind(1)
        filters = torch.cat([simple_pairs.real, complex_pairs.real, complex_pairs.imag], 1)
        self.register_buffer("filters", filters.flatten(0, 1)[:, None])

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, 3, height, width) to rates of shape (batch, 192, height / 4, width / 4)."""
        drive = functional.conv2d(images, self.filters, stride=STRIDE, padding=self.KERNEL_SIZE // 2, groups=3)
        simple, even, odd = drive.unflatten(1, (3, 3, -1)).unbind(2)
        simple_rates = simple.relu()
        complex_rates = torch.hypot(even, odd) / math.sqrt(2)
        return torch.cat([simple_rates, complex_rates], 1).flatten(1, 2)


class V1(nn.Module):
    """Parallel populations, whose outputs are scaled, concatenated and normalized.

    Args:
        populations: The module of each population, and its relative share of the layer's variance, by name.
    """

    gains: Tensor

    def __init__(self, populations: dict[str, tuple[nn.Module, float]]) -> None:
        super().__init__()
        self.names = list(populations)
        self.shares = [share for _, share in populations.values()]
        for name, (population, _) in populations.items():
            self.add_module(name, population)
        self.divnorm: nn.Module = nn.Identity()
        self.register_buffer("gains", torch.ones(len(populations)))

    def _compute_responses(self, images: Tensor) -> list[Tensor]:
        return [self.get_submodule(name)(images) for name in self.names]

    @torch.no_grad()
    def calibrate(self, images: Tensor) -> None:
        """Set `gains` so that, on `images`, each population has its share of the variance."""
        responses = self._compute_responses(images)
        cell_count = sum(response.shape[1] for response in responses)
        variance_per_share = cell_count / sum(self.shares)  # gives a mean variance of 1 per cell
        for gain, share, response in zip(self.gains, self.shares, responses, strict=True):
            variance = response.var((0, 2, 3)).sum()
            gain.copy_((share * variance_per_share / (variance + 1e-6)).sqrt())

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, 3, height, width) to rates of shape (batch, cells, height / 4, width / 4)."""
        responses = self._compute_responses(images)
        scaled = [response.movedim(1, -1) * gain for response, gain in zip(responses, self.gains, strict=True)]
        return self.divnorm(torch.cat(scaled, -1).movedim(-1, 1))


class ScaledMix(nn.Conv2d):
    """A convolution that divides each input channel by its standard deviation, so that one learning rate suits all."""

    spread: Tensor

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__(in_channels, out_channels, kernel_size)
        self.register_buffer("spread", torch.ones(in_channels, 1, 1))

    @torch.no_grad()
    def calibrate(self, rates: Tensor) -> None:
        """Estimate each channel's standard deviation from `rates` of shape (batch, in_channels, height, width)."""
        std = rates.std((0, 2, 3))
        self.spread.copy_((std + 0.01 * std.mean())[:, None, None])

    def forward(self, rates: Tensor) -> Tensor:
        """Map (batch, in_channels, height, width) to (batch, out_channels, height, width)."""
        # The outputs are small differences between large rates, which half precision would lose.
        with torch.autocast(rates.device.type, enabled=False):
            return functional.conv2d(rates, self.weight / self.spread, self.bias)
