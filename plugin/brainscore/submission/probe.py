"""A check that a network gives the activations that it gave when it was exported.

Equal weights do not imply an equal network, because another version of a library can connect them differently.
Exported plugins contain a copy of this module, so it imports nothing from striate.
"""

import contextlib
import importlib.metadata
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

SKETCH_LENGTH = 16


def create_probe_image() -> Image.Image:
    """Return a fixed RGB image of smoothed noise."""
    # NumPy guarantees that RandomState's stream never changes.
    pixels = np.random.RandomState(0).randint(0, 256, (48, 60, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize((320, 256), Image.Resampling.BILINEAR)


def compute_sketch(activations: np.ndarray) -> np.ndarray:
    """Return a count sketch of `activations`: `SKETCH_LENGTH` sums with fixed random signs, which cover every unit.

    The distance between two sketches estimates the Euclidean distance between their activations.
    """
    signs = 2.0 * np.random.RandomState(0).randint(0, 2, activations.size, dtype=np.uint8) - 1
    return np.bincount(np.arange(activations.size) % SKETCH_LENGTH, signs * activations.ravel(), SKETCH_LENGTH)


def verify_activations(activations: Mapping[str, np.ndarray], reference: Mapping[str, Any]) -> None:
    """Raise `ValueError` at the first layer whose response to the probe image is not the exported one.

    Args:
        activations: Each layer's activations, by its name.
        reference: The "sketches" by layer name, and the "tolerance" on their relative Euclidean distance.
    """
    tolerance = reference["tolerance"]
    for layer_name, expected in reference["sketches"].items():
        distance = np.linalg.norm(compute_sketch(activations[layer_name]) - expected)
        scale = max(float(np.linalg.norm(expected)), np.finfo(np.float32).eps)
        if not distance <= tolerance * scale:  # also for NaN
            raise ValueError(
                f"This is not the exported network: the probe image's activations at {layer_name} differ by "
                f"{distance / scale:.1%}, and the tolerance is {tolerance:.1%}."
            )


@contextlib.contextmanager
def report_version_differences(exported_versions: Mapping[str, str]) -> Iterator[None]:
    """Add a note to any exception in the block, for each distribution whose version is not the exported one."""
    try:
        yield
    except Exception as error:
        for name, exported_version in exported_versions.items():
            installed_version = get_installed_version(name)
            if installed_version != exported_version:
                error.add_note(f"Exported with {name} {exported_version}; installed: {installed_version}.")
        raise


def get_installed_version(distribution: str) -> str | None:
    """Return the version of `distribution` without a build label such as +cpu, or None if it is not installed."""
    try:
        return importlib.metadata.version(distribution).partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return None
