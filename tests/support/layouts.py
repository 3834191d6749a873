"""Models whose activation shapes do not reveal the roles of their axes."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import striate

PREPROCESSING = striate.Preprocessing(32)


class FunctionModule(nn.Module):
    """A module that calls `function`."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, maps):
        return self.function(maps)


def create_cube_model(*steps):
    """Return a model whose layer "0" is an 8 × 8 × 8 map, followed by `steps`."""
    torch.manual_seed(0)
    modules = [step if isinstance(step, nn.Module) else FunctionModule(step) for step in steps]
    return striate.Model(nn.Sequential(nn.Conv2d(3, 8, 4, 4), *modules), PREPROCESSING, 4)


def partition_windows(maps):
    """Fold the four 4 × 4 windows of (batch, 8, 8, 8) maps into the batch, as (4 · batch, 16 tokens, 8 channels)."""
    return maps.reshape(-1, 8, 2, 4, 2, 4).permute(0, 2, 4, 3, 5, 1).reshape(-1, 16, 8)


SHUFFLED_INDICES = torch.randperm(64, generator=torch.Generator().manual_seed(0))


# Each function moves the elements of (batch, 8, 8, 8) maps without changing their values.
REARRANGEMENTS = {
    "tokens": lambda maps: maps.flatten(2).mT,
    "channels before tokens": lambda maps: maps.flatten(2),
    "sequence first": lambda maps: maps.flatten(2).permute(2, 0, 1),
    "column-major tokens": lambda maps: maps.mT.flatten(2).mT,
    "shuffled tokens": lambda maps: maps.flatten(2)[..., SHUFFLED_INDICES],
    "rolled tokens": lambda maps: maps.roll((3, 1), (2, 3)).flatten(2),
    "mirrored map": lambda maps: maps.flip(3),
    "rotated map": lambda maps: maps.rot90(1, (2, 3)),
    "windows in the batch": partition_windows,
    "padded tokens": lambda maps: functional.pad(maps.flatten(2), (0, 17)),
    "heads": lambda maps: maps.reshape(-1, 2, 4, 64).mT,
    "einsum": lambda maps: torch.einsum("bchw,cd->bwdh", maps, torch.eye(8)),
    "unfold": lambda maps: functional.unfold(maps, 1),
    "unfold and fold": lambda maps: functional.fold(functional.unfold(maps, 2, stride=2), 8, 2, stride=2),
    "assignment": lambda maps: torch.zeros_like(maps).copy_(maps.movedim(1, 3)),
    "rows in a loop": lambda maps: torch.stack([maps[:, :, row] for row in range(8)], 3),
    "Fourier filter": lambda maps: torch.fft.irfft2(torch.fft.rfft2(maps)).movedim(1, 3),
    "complex view": lambda maps: torch.view_as_real(torch.complex(maps, maps))[..., 0].movedim(1, 2),
    "NumPy": lambda maps: torch.from_numpy(np.moveaxis(maps.numpy(), 1, 3).copy()),
    "inference mode": torch.inference_mode()(lambda maps: functional.linear(maps.flatten(2).mT, torch.eye(8))),
}
