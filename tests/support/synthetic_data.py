"""Seeded images and responses with a known answer."""

import numpy as np
import torch
from PIL import Image

import striate
from tests.support.models import create_tiny_network


def make_textures(image_count, size=32, seed=0):
    """Return smooth random images of shape (images, size, size, 3)."""
    coarse = np.random.default_rng(seed).integers(0, 256, (image_count, 5, 5, 3), dtype=np.uint8)
    return np.stack([np.asarray(Image.fromarray(grid).resize((size, size), Image.BICUBIC)) for grid in coarse])


def simulate_trials(images, unit_count=6, repeat_count=4, noise=0.5, depth=2, seed=0):
    """Return (images, units, repeats) noisy linear readouts of the tiny network's first `depth` modules."""
    generator = np.random.default_rng(seed)
    inputs = torch.stack([striate.Preprocessing(32)(Image.fromarray(image)) for image in images])
    with torch.no_grad():
        features = create_tiny_network()[:depth](inputs).flatten(1).numpy()
    signal = features @ generator.normal(size=(features.shape[1], unit_count))
    signal = (signal - signal.mean(0)) / signal.std(0)
    return signal[..., None] + noise * generator.normal(size=(len(images), unit_count, repeat_count))


def save_images(images, directory, pattern="{}.png"):
    """Save `images` under 1-based file names, and return the names."""
    directory.mkdir(parents=True, exist_ok=True)
    names = [pattern.format(number) for number in range(1, len(images) + 1)]
    for image, name in zip(images, names, strict=True):
        Image.fromarray(image).save(directory / name)
    return names


def make_tinted_images(colour, image_count, size=224):
    """Return images in which channel `colour` dominates only the top left corner."""
    images = np.random.default_rng(colour).integers(90, 110, (image_count, size, size, 3), dtype=np.uint8)
    images[..., (colour + 1) % 3] += 25
    images[:, :12, :12, colour] += 90
    return images
