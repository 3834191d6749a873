"""A reader for MNIST's four gzipped idx files."""

import gzip
from pathlib import Path

import torch
from torch import Tensor

from striate.model_zoo.datasets.labelled import LabelledImages
from striate.model_zoo.datasets.mnist_files import MNIST_FILES

DIGIT_CLASSES = [str(digit) for digit in range(10)]
IMAGE_HEADER_BYTES = 16
LABEL_HEADER_BYTES = 8


def load_mnist(split: str) -> LabelledImages:
    """Return the split "train" or "test" in its published order, and download it if necessary."""
    image_file, label_file = MNIST_FILES[split]
    return read_mnist(image_file.fetch(), label_file.fetch())


def read_mnist(image_path: Path, label_path: Path) -> LabelledImages:
    """Read one split. Its pixels have shape (images, 28, 28, 1)."""
    pixels = _read_gzipped_bytes(image_path)[IMAGE_HEADER_BYTES:].view(-1, 28, 28, 1)
    labels = _read_gzipped_bytes(label_path)[LABEL_HEADER_BYTES:].long()
    return LabelledImages(pixels, labels, DIGIT_CLASSES)


def _read_gzipped_bytes(path: Path) -> Tensor:
    content = gzip.decompress(path.read_bytes())
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
