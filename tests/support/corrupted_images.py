"""Shared options and shortcuts of the robustness tests."""

import numpy as np
import pytest
import torch

import striate
from striate.benchmarks.robustness.corruptions.batch import ImageBatch
from striate.benchmarks.robustness.corruptions.transforms import corrupt_batch
from tests.support.environment import needs_data

SYNSETS = ("n01440764", "n02123045", "n15075141")  # ImageNet's classes 0, 281 and 999
QUICK_OPTIONS = {"corruptions": "gaussian_noise,contrast", "severities": "1,5"}
DETERMINISTIC_CORRUPTIONS = (
    "defocus_blur",
    "zoom_blur",
    "brightness",
    "contrast",
    "pixelate",
    "jpeg_compression",
    "gaussian_blur",
    "saturate",
)
CPU = torch.device("cpu")


def score_regenerated(model, images, **options):
    """Score `model` on the four variants of `QUICK_OPTIONS`, regenerated from `images`."""
    return striate.score(model, "ImageNet-C-regenerated", images=images, **QUICK_OPTIONS | options)


def corrupt_images(images, corruption, severity, size_px=224, seed=0):
    """Return (images, height, width, 3) uint8 `images`, corrupted on the CPU."""
    batch = ImageBatch(torch.from_numpy(np.array(images)), CPU)
    return corrupt_batch(batch, corruption, severity, size_px, seed).numpy()


def parametrize_corruptions(names):
    """Parametrize `corruption` over `names`. Frost needs its textures from the data directory."""
    cases = [pytest.param(name, marks=[needs_data] if name == "frost" else []) for name in names]
    return pytest.mark.parametrize("corruption", cases)
