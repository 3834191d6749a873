"""The `cortex_v2` front end: the fixed V1 cells, and a decoder that estimates the image from their rates alone."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..layers.v1_cells import V1Cells
from ..layers.v1_population import STRIDE

DECODER_WIDTH = 96
MAX_GATE = 6.0
OUTPUT_INITIAL_SCALE = 0.1
MIN_RELATIVE_SCALE = 0.01
SCREEN_GREY = 128 / 255
CELL_REGIONS = {"V1": "front_end.v1"}
CELLS_TUNED_ON = {"CoenCagli2015": "on half of these images, with the public set's neurons"}


class GatedBlock(nn.Module):
    """A residual 3 × 3 convolution with a multiplicative gate, which lets it undo divisive normalization."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.gate = nn.Conv2d(width, width, 1)
        self.projection = nn.Conv2d(width, width, 1, bias=False)
        nn.init.zeros_(self.projection.weight)

    def forward(self, features: Tensor) -> Tensor:
        """Map (batch, width, rows, columns) to the same shape."""
        gate = functional.silu(self.gate(features) + 1).clamp(max=MAX_GATE)
        return features + self.projection(self.conv(features) * gate)


class RateDecoder(nn.Module):
    """Estimate the image from the cells' rates.

    Only the gates have biases, so the resting rates decode to exactly the screen's grey, with no grid.

    Args:
        resting_rates: Each cell's response to the screen's grey, (cells, 1, 1).
        mean: The per-channel mean with which the output is standardized, (3, 1, 1).
        std: The per-channel standard deviation with which the output is standardized, (3, 1, 1).
    """

    resting_rates: Tensor
    rate_scales: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, resting_rates: Tensor, mean: Tensor, std: Tensor) -> None:
        super().__init__()
        self.register_buffer("resting_rates", resting_rates, persistent=False)
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("std", std, persistent=False)
        self.register_buffer("rate_scales", torch.ones_like(resting_rates))
        cell_count = len(resting_rates)
        self.linear = nn.Conv2d(cell_count, DECODER_WIDTH, 1, bias=False)
        self.gated = nn.Conv2d(cell_count, DECODER_WIDTH, 1, bias=False)
        self.gate = nn.Conv2d(cell_count, DECODER_WIDTH, 1)
        # With no container of blocks, a layer search takes the decoder as one candidate.
        self.block1, self.block2, self.block3, self.block4 = (GatedBlock(DECODER_WIDTH) for _ in range(4))
        self.output = nn.Conv2d(DECODER_WIDTH, 3 * STRIDE**2, 3, padding=1, bias=False)
        self.output.weight.data *= OUTPUT_INITIAL_SCALE

    @torch.no_grad()
    def calibrate(self, rates: Tensor) -> None:
        """Set `rate_scales` to the root mean square of each cell's evoked rate in (batch, cells, rows, columns)."""
        root_mean_squares = (rates - self.resting_rates).square().mean((0, 2, 3)).sqrt()
        floor = MIN_RELATIVE_SCALE * root_mean_squares.mean()  # grey photographs do not drive the colour cells
        self.rate_scales.copy_(root_mean_squares.clamp(min=floor)[:, None, None])

    def forward(self, rates: Tensor) -> Tensor:
        """Map (batch, cells, rows, columns) to standardized images of shape (batch, 3, 4 × rows, 4 × columns)."""
        # The pixels are small differences between large rates, which half precision would lose.
        with torch.autocast(rates.device.type, enabled=False):
            evoked_rates = (rates - self.resting_rates) / self.rate_scales
            features = self.linear(evoked_rates) + self.gated(evoked_rates) * self.gate(evoked_rates).tanh()
            for block in (self.block1, self.block2, self.block3, self.block4):
                features = block(features)
            contrast = functional.pixel_shuffle(self.output(features), STRIDE)
        pixels = (SCREEN_GREY + contrast / 2).clamp(0, 1)
        return (pixels - self.mean) / self.std


def build_cortex_front_end(mean: Sequence[float], std: Sequence[float]) -> nn.Sequential:
    """Return the cells and their decoder, whose input and output are images standardized with `mean` and `std`."""
    if len(mean) != 3:
        raise ValueError(f"The front end requires RGB images, and so 3 values in `mean`; got {mean}")
    cells = V1Cells(mean=mean, std=std)
    channel_means, channel_stds = torch.tensor([mean, std], dtype=torch.float32)[..., None, None]
    grey_image = ((SCREEN_GREY - channel_means) / channel_stds).expand(1, -1, STRIDE, STRIDE)
    resting_rates = cells(grey_image)[0].contiguous()
    return nn.Sequential(OrderedDict(v1=cells, decoder=RateDecoder(resting_rates, channel_means, channel_stds)))


def cortex_decoder(mean: Sequence[float] = (0.5,) * 3, std: Sequence[float] = (0.5,) * 3) -> nn.Module:
    """Build the front end alone, with the `state_dict` keys that it has in a retrofit."""
    network = nn.Sequential(OrderedDict(front_end=build_cortex_front_end(mean, std)))
    vars(network).update(striate_regions=CELL_REGIONS, striate_tuned_on=CELLS_TUNED_ON)
    return network
