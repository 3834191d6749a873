"""Small models with known behaviour."""

import numpy as np
import torch
from torch import nn

import striate


def create_tiny_network(seed=0):
    """Return a seeded two-layer convolutional classifier for 32 px images."""
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Conv2d(3, 6, 5, 2, 2),
        nn.ReLU(inplace=True),
        nn.Conv2d(6, 8, 3, 2, 1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(8 * 64, 10),
    ).eval()


def create_tiny_model(seed=0, degrees=4.0):
    """Return the tiny network as a `Model` with a field of view of `degrees`."""
    return striate.Model(create_tiny_network(seed), striate.Preprocessing(32), degrees, name=f"tiny{seed}")


def create_imagenet_classifier():
    """Return a small random model with 1,000 outputs, whose argmax varies between images."""
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 8, 5, 2), nn.Flatten(), nn.LayerNorm(8 * 14 * 14), nn.Linear(8 * 14 * 14, 1000)
    )
    network[3].weight.data *= 5
    return striate.Model(network.eval(), striate.Preprocessing(32), 8)


def make_gabor(angle, frequency=0.2, phase=0.0, width=2.0, size=13):
    """Return a square Gabor filter.

    `angle` is in degrees anticlockwise from horizontal stripes, and `frequency` is in cycles per pixel.
    """
    y, x = np.indices((size, size)) - size // 2
    across = y * np.cos(np.radians(angle)) + x * np.sin(np.radians(angle))
    envelope = np.exp(-(y**2 + x**2) / (2 * width**2))
    carrier = np.cos(2 * np.pi * frequency * across + np.radians(phase))
    return envelope * carrier


def create_filter_model(rgb, *later_modules, std=(1.0, 1.0, 1.0), size=33, degrees=2.0):
    """Return a model that applies the (filters, 3, size, size) weights `rgb` to pixel values less mid-grey."""
    weights = torch.tensor(np.array(rgb) * np.array(std)[:, None, None]).float()
    conv = nn.Conv2d(3, len(weights), weights.shape[-1], padding="same", bias=False)
    conv.weight.data = weights
    return striate.Model(
        nn.Sequential(conv, *later_modules), striate.Preprocessing(size, (128 / 255,) * 3, std), degrees
    )


class ColourReader(nn.Module):
    """A classifier that predicts `outputs[c]` for the strongest colour c in a corner, which a centre crop removes."""

    def __init__(self, outputs, count, patch):
        super().__init__()
        self.outputs = torch.tensor(outputs)
        self.count = count
        self.patch = patch
        self.bias = nn.Parameter(torch.zeros(3))

    def forward(self, images):
        colours = images[..., : self.patch, : self.patch].mean((2, 3)) + self.bias
        return nn.functional.one_hot(self.outputs[colours.argmax(1)], self.count).float()


def create_colour_reader(size=224, outputs=(0, 281, 999), class_count=1000, patch_size=8, bias=0.0):
    """Return a `ColourReader` as a `Model` with unnormalized input."""
    module = ColourReader(outputs, class_count, patch_size)
    module.bias.data[0] = bias
    return striate.Model(
        module, striate.Preprocessing(size, (0.0,) * 3, (1.0,) * 3), name=f"reader {patch_size} {bias}"
    )
