"""A pretrained network of any architecture, with low-rank adapters, behind the `cortex_v2` front end."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .cortex_decoder import CELL_REGIONS, CELLS_TUNED_ON, build_cortex_front_end
from .input_size import set_input_size
from .low_rank import ADAPTER_PARAMETER_NAMES, insert_adapters
from .pretrained import build_base_network


class AdaptedRetrofit(nn.Module):
    """The V1 cells and their decoder, followed by the whole of `base`. Only the adapters are trained.

    Args:
        base: The pretrained network, which gets its adapters in place.
        size: The side length of its input, in pixels.
        mean: The per-channel mean with which its input is standardized.
        std: The per-channel standard deviation with which its input is standardized.
        rank: The rank of each adapter.
        front_end: If false, `base` takes the image directly, as a control for the effect of training.
        is_base_on_hub: If false, a checkpoint stores the weights of `base` too.
    """

    # The data that informed the choice of training views (docs/studies/flagships.md), by a benchmark's topic.
    striate_tuned_on = {
        "Geirhos2021 edge": "on this benchmark",
        "Geirhos2021 silhouette": "on this benchmark",
        "corruptions": "on these kinds of corruption, with other images",
    }

    def __init__(
        self,
        base: nn.Module,
        size: int = 224,
        mean: Sequence[float] = (0.485, 0.456, 0.406),
        std: Sequence[float] = (0.229, 0.224, 0.225),
        rank: int = 12,
        front_end: bool = True,
        is_base_on_hub: bool = True,
    ) -> None:
        super().__init__()
        if rank < 1:
            raise ValueError(f"`rank` must be positive; got {rank}")
        self.front_end = build_cortex_front_end(mean, std) if front_end else nn.Identity()
        if front_end:
            self.striate_regions = CELL_REGIONS
            self.striate_tuned_on = self.striate_tuned_on | CELLS_TUNED_ON
        self.base = base
        self.is_base_on_hub = is_base_on_hub
        insert_adapters(base.eval(), torch.zeros(1, len(mean), size, size), rank)

    def forward(self, images: Tensor) -> Any:
        """Map `images` of shape (batch, 3, height, width) to the output of `base`."""
        height, width = images.shape[2:]
        decoded_images = self.front_end(images)[..., :height, :width]  # the cells pad to a multiple of their stride
        # The copy has the memory format of `images`, since a base that calls `view` accepts only one.
        return self.base(torch.empty_like(images).copy_(decoded_images))

    def set_input_size(self, img_size: tuple[int, int]) -> None:
        """Make `base` accept square inputs of another size. The signature is that of timm's transformers."""
        set_input_size(self.base, img_size[0])

    def is_borrowed(self, key: str) -> bool:
        """Return whether the `state_dict` entry `key` comes unchanged from the hub, and so is not stored."""
        return self.is_base_on_hub and key.startswith("base.") and not key.endswith(ADAPTER_PARAMETER_NAMES)


def adapted_retrofit(base: str, pretrained: bool = False, **settings: Any) -> nn.Module:
    """Build the network that `base` names as an `AdaptedRetrofit`, whose other arguments are `settings`."""
    return AdaptedRetrofit(build_base_network(base, pretrained), **settings)
