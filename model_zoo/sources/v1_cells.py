"""The model `v1_cells`: the fixed V1 cells of the `cortex` flagships, without a network after them."""

from collections import OrderedDict
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.model_zoo.sources.base import ModelSource

if TYPE_CHECKING:
    from torch import nn

    from striate.model_zoo.model import Model

V1_CELLS = "v1_cells"
CELL_LAYER = "cells"
FIELD_OF_VIEW_DEGREES = 8.0  # with the default input of 224 pixels, this is the cells' own resolution


class V1CellSource(ModelSource):
    """The source of the single model named `V1_CELLS`. It needs no weights file."""

    name = V1_CELLS
    form = V1_CELLS
    only_layer = CELL_LAYER

    @override
    def matches_name(self, name: str) -> bool:
        return name == V1_CELLS

    @override
    def load(self, name: str) -> "Model":
        from striate.model_zoo.model import Model

        return Model(
            build_cells(),
            field_of_view=FIELD_OF_VIEW_DEGREES,
            name=name,
            definition=V1_CELLS,
            files={},
            rebuild=build_cells,
        )

    @override
    def get_citations(self, name: str) -> list[str]:
        return ["striate", "adelson1985", "carandini2012", "marques2021"]


def build_cells(shuffle_seed: int | None = None) -> "nn.Module":
    """Build a network whose only layer is `V1Cells`.

    Args:
        shuffle_seed: The seed of an untrained control. The cells have no learned weights to redraw, so the control
            permutes the weights within each filter. That keeps a filter's mean and norm, and removes its tuning.
    """
    import torch

    from striate.model_zoo.layers.v1_cells import FLAGSHIP_SEEDS, V1Cells

    cells = V1Cells()
    network = torch.nn.Sequential(OrderedDict({CELL_LAYER: cells}))
    # The filters' last bits depend on the processor, so the seeds stand for them in the hash of the weights.
    network.register_buffer("group_seeds", torch.tensor(FLAGSHIP_SEEDS))
    if shuffle_seed is not None:
        network.register_buffer("shuffle_seed", torch.tensor(shuffle_seed))
        generator = torch.Generator().manual_seed(shuffle_seed)
        for weights in cells.filters.flatten(1):
            weights.copy_(weights[torch.randperm(len(weights), generator=generator)])
    return network.eval()
