"""A pretrained network whose stem is replaced by a cortical front end."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..layers import DivisiveNorm2d, SurroundNorm2d
from ..layers.v1_population import STRIDE, TUNED_ON, Population
from .front_ends import V1, GaborBank, LuminanceCells, Optics, ScaledMix
from .pretrained import build_base_network
from .stem_search import PROBE_SIZE_PX, Step, find_early_steps

INVERSE_GOLDEN_RATIO = 0.618


@dataclass(frozen=True)
class FrontEndConfig:
    """The settings of a front end, which docs/flagships.md explains."""

    optics: float = 0.0
    gabor_bank: bool = False
    complex_share: float = 0.0
    simple_share: float = 0.0
    divnorm: str = "none"
    group_size: int = 8
    surrounds: Sequence[float] = (2.0, 10.0)
    exponent: float = 0.4
    later_divnorm: Sequence[int] = ()
    trained_to_stride: int = 8
    # With `cells`, the V1 stage is a single `Population`.
    cells: Sequence[int] = ()
    complex_cells: bool = True
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)

    def __post_init__(self) -> None:
        """Validate the settings."""
        if not 0 <= self.optics <= 0.5:
            raise ValueError(f"`optics` must be from 0 to 0.5 cycles per pixel; got {self.optics}")
        if min(self.complex_share, self.simple_share) < 0:
            raise ValueError(
                "`complex_share` and `simple_share` must be non-negative; "
                f"got {self.complex_share} and {self.simple_share}"
            )
        if self.group_size < 1:
            raise ValueError(f"`group_size` must be positive; got {self.group_size}")
        if self.divnorm not in ("surround", "grouped", "none"):
            raise ValueError(f"`divnorm` must be 'surround', 'grouped' or 'none'; got {self.divnorm!r}")
        if self.cells and (self.gabor_bank or self.complex_share or self.simple_share or self.divnorm == "grouped"):
            raise ValueError(
                "`cells` cannot be combined with `gabor_bank`, `complex_share`, `simple_share` or divnorm='grouped'"
            )
        if self.cells and len(self.mean) != 3:
            raise ValueError(f"`cells` requires RGB images, and so 3 values in `mean`; got {self.mean}")


class Retrofit(nn.Module):
    """A front end, followed by `base` without its stem. Only the front end and the adapted steps are trained.

    Attributes:
        stem: The paths of the submodules of `base` that the front end replaces.
        adapted: The paths of the submodules after the stem, up to `trained_to_stride`.
    """

    # The data that the design search used (docs/flagships.md), by the topic that a benchmark declares.
    striate_tuned_on = {
        "V1 tuning": "on this benchmark",
        "CoenCagli2015": "on half of these images, with the public set's neurons",
        "corruptions": "on these kinds of corruption, with other images",
    }

    def __init__(self, base: nn.Module, config: FrontEndConfig) -> None:
        super().__init__()
        stem_steps, adapted_steps = _split_at_stem(find_early_steps(base.eval(), config.trained_to_stride))
        self.stem = [step.name for step in stem_steps]
        self.adapted = [step.name for step in adapted_steps]
        stem_modules = [base.get_submodule(name) for name in self.stem]
        self.front_end = _build_front_end(stem_modules, stem_steps[-1].channel_count, config)
        if config.cells:
            self.striate_regions = {"V1": "front_end.v1"}
            self.striate_tuned_on = self.striate_tuned_on | TUNED_ON
        self.base = base
        for name in self.stem:
            base.set_submodule(name, nn.Identity())
        _insert_later_divnorm(base, adapted_steps, config.later_divnorm)

    def forward(self, images: Tensor) -> Tensor:
        """Map `images` of shape (batch, 3, height, width) to the output of `base`."""
        return self.base(self.front_end(images))

    def chain_trained_modules(self) -> nn.Sequential:
        """Return the front end and the adapted steps as one network, which shares their parameters."""
        return nn.Sequential(self.front_end, *chain_modules(self.base, self.adapted))

    def is_borrowed(self, key: str) -> bool:
        """Return whether the `state_dict` entry `key` comes unchanged from the base, and so is not stored."""
        adapted_prefixes = [f"base.{name}." for name in self.adapted]
        return not key.startswith(("front_end.", *adapted_prefixes))


def chain_modules(network: nn.Module, names: list[str]) -> nn.Sequential:
    """Return the submodules of `network` at the paths `names` as one `Sequential`."""
    return nn.Sequential(*map(network.get_submodule, names))


def retrofit(base: str, pretrained: bool = False, **settings: Any) -> nn.Module:
    """Build the network that `base` names with a front end. `settings` are the fields of `FrontEndConfig`."""
    return Retrofit(build_base_network(base, pretrained), FrontEndConfig(**settings))


def _split_at_stem(steps: list[Step]) -> tuple[list[Step], list[Step]]:
    """Split `steps` after the first one whose stride is that of the front end."""
    strides = [step.stride for step in steps]
    if STRIDE not in strides[:-1]:
        raise ValueError(
            f"`base` has no stem that ends in a feature map of stride {STRIDE}, followed by further layers. "
            "Use a convolutional network such as a ResNet or a ConvNeXt"
        )
    stem_length = strides.index(STRIDE) + 1
    return steps[:stem_length], steps[stem_length:]


def _insert_later_divnorm(base: nn.Module, adapted_steps: list[Step], strides: Sequence[int]) -> None:
    """Insert a `SurroundNorm2d` into `base` after the last adapted step of each of `strides`."""
    last_steps = {step.stride: step for step in adapted_steps}
    if not set(strides) <= last_steps.keys():
        trained_strides = [round(stride) for stride in last_steps]
        raise ValueError(f"`later_divnorm` must be a subset of the trained strides {trained_strides}; got {strides}")
    for stride in strides:
        step = last_steps[stride]
        stages = OrderedDict(block=base.get_submodule(step.name), divnorm=SurroundNorm2d(step.channel_count))
        base.set_submodule(step.name, nn.Sequential(stages))


def _build_front_end(stem: list[nn.Module], out_channels: int, config: FrontEndConfig) -> nn.Sequential:
    """Return the stages that replace `stem`. Like the stem, they output `out_channels` channels."""
    stages: OrderedDict[str, nn.Module] = OrderedDict()
    if config.optics:
        stages["optics"] = Optics(config.optics)
    if config.cells:
        # A few minutes of training cannot adapt a network to the loss of its stem, so the rates are mixed into an
        # image-shaped input for the stem.
        stages["v1"] = Population(config.cells, config.mean, config.std, config.complex_cells, config.divnorm != "none")
        stages["mix"] = ScaledMix(_count_output_channels(stages["v1"]), 3 * STRIDE**2, 1)
        stages["unfold"] = nn.PixelShuffle(STRIDE)
        stages["stem"] = nn.Sequential(*stem)
    else:
        stages["v1"] = _build_parallel_populations(stem, config)
        stages["mix"] = nn.Conv2d(_count_output_channels(stages["v1"]), out_channels, 1)
        if any(isinstance(module, nn.ReLU) for module in stem):
            stages["relu"] = nn.ReLU(inplace=True)
    return nn.Sequential(stages)


@torch.no_grad()
def _count_output_channels(v1: nn.Module) -> int:
    return v1(torch.zeros(1, 3, PROBE_SIZE_PX, PROBE_SIZE_PX)).shape[1]


def _build_parallel_populations(stem: list[nn.Module], config: FrontEndConfig) -> V1:
    """Return a `V1` stage of the stem, or a Gabor bank, in parallel with complex and simple cells."""
    populations: dict[str, tuple[nn.Module, float]] = {}
    if config.gabor_bank:
        populations["gabors"] = (GaborBank(), 1)
    else:
        populations["stem"] = (nn.Sequential(*stem), 1)
    # Both are built even if their share is 0, since later weights depend on the random numbers that they draw.
    complex_cells = LuminanceCells(complex_cells=True)
    simple_cells = LuminanceCells(complex_cells=False)
    if config.complex_share:
        populations["complex"] = (complex_cells, config.complex_share)
    if config.simple_share:
        populations["simple"] = (simple_cells, config.simple_share)
    v1 = V1(populations)

    channel_count = _count_output_channels(v1)
    if config.divnorm == "surround":
        # A golden-ratio sequence covers the range of widths evenly, within each population too.
        min_width, max_width = config.surrounds
        group_indices = range(channel_count // config.group_size)
        widths = [min_width * (max_width / min_width) ** (INVERSE_GOLDEN_RATIO * index % 1) for index in group_indices]
        v1.divnorm = SurroundNorm2d(channel_count, config.group_size, widths, config.exponent)
    elif config.divnorm == "grouped":
        v1.divnorm = DivisiveNorm2d(channel_count, config.group_size, sigma=math.sqrt(config.group_size))
    return v1
