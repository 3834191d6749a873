"""A reader for the official CIFAR-10 and CIFAR-100 archives, packed or extracted, in the binary or Python version."""

import io
import pickle
import re
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from typing_extensions import override

from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES, CIFAR_100_CLASSES
from striate.model_zoo.datasets.labelled import LabelledImages
from striate.model_zoo.utils.archives import MAX_FILE_BYTES
from striate.model_zoo.utils.downloads import DataFile
from striate.model_zoo.utils.errors import StriateError, wrap_errors

BATCH_NAME_PATTERN = re.compile(r"(data_batch_\d|test_batch|train|test)(\.bin)?")
IMAGE_BYTES = 3 * 32 * 32


def _describe_archive(class_count: int, md5_digest: str) -> DataFile:
    file_name = f"cifar-{class_count}-python.tar.gz"
    return DataFile(f"cifar/{file_name}", f"md5:{md5_digest}", f"https://www.cs.toronto.edu/~kriz/{file_name}")


CIFAR_ARCHIVES = {
    "cifar10": _describe_archive(10, "c58f30108f718f92721af3b95e74349a"),
    "cifar100": _describe_archive(100, "eb9058c3a382ffc7106e4002c42a8d85"),
}


def read_cifar(source: Path) -> tuple[LabelledImages, LabelledImages] | None:
    """Return the training and test sets in a directory or tar file, or None if `source` has no CIFAR batch files."""
    with wrap_errors(f"Cannot read {source} as CIFAR", "Download the archive again."):
        batches = _read_directory(source) if source.is_dir() else _read_archive(source)
        if not batches:
            return None
        is_cifar_100 = any(name.startswith("train") for name in batches)
        expected_count = 2 if is_cifar_100 else 6
        if len(batches) != expected_count:
            raise ValueError(f"expected {expected_count} batch files; got {', '.join(sorted(batches))}")
        training_batches = {name: content for name, content in batches.items() if "test" not in name}
        test_batches = {name: content for name, content in batches.items() if "test" in name}
        return _decode_split(training_batches, is_cifar_100), _decode_split(test_batches, is_cifar_100)


def _read_directory(directory: Path) -> dict[str, bytes]:
    """Return the content of each batch file in `directory`, or in its cifar-* subdirectory, by file name."""
    paths = [*directory.glob("*"), *directory.glob("cifar-*/*")]
    batch_paths = [path for path in paths if path.is_file() and BATCH_NAME_PATTERN.fullmatch(path.name)]
    if len({path.parent for path in batch_paths}) > 1:
        raise StriateError(f"{directory} contains several CIFAR data sets. Pass the directory of one.")
    return {path.name: path.read_bytes() for path in batch_paths}


def _read_archive(path: Path) -> dict[str, bytes]:
    """Return the content of each batch file in a gzipped tar file, by file name. Other file types have none."""
    if not path.name.lower().endswith((".tar.gz", ".tgz")):
        return {}
    batches = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = Path(member.name).name
            if BATCH_NAME_PATTERN.fullmatch(name) and (file := archive.extractfile(member)):
                batches[name] = file.read(MAX_FILE_BYTES)
    return batches


def _decode_split(batches: dict[str, bytes], is_cifar_100: bool) -> LabelledImages:
    """Decode `batches`, and concatenate them in the order of their names."""
    decoded = [_decode_batch(name, batches[name], is_cifar_100) for name in sorted(batches)]
    pixel_arrays, label_arrays = zip(*decoded, strict=True)
    channels_first = torch.from_numpy(np.concatenate(pixel_arrays)).view(-1, 3, 32, 32)
    labels = torch.from_numpy(np.concatenate(label_arrays)).long()
    return LabelledImages(
        channels_first.movedim(1, -1).contiguous(), labels, CIFAR_100_CLASSES if is_cifar_100 else CIFAR_10_CLASSES
    )


def _decode_batch(name: str, content: bytes, is_cifar_100: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return one batch file's pixels, of shape (images, 3072), and labels, of shape (images,)."""
    if name.endswith(".bin"):
        # A record starts with its labels, of which the fine label is the last.
        label_bytes = 2 if is_cifar_100 else 1
        records = np.frombuffer(content, np.uint8).reshape(-1, label_bytes + IMAGE_BYTES)
        return records[:, label_bytes:], records[:, label_bytes - 1]
    batch = _InertUnpickler(io.BytesIO(content), encoding="bytes").load()
    labels = np.array(batch[b"fine_labels" if is_cifar_100 else b"labels"])
    pixel_bytes = batch[b"data"].state[-1]  # a pickled array's state ends with its buffer
    return np.frombuffer(pixel_bytes, np.uint8).reshape(len(labels), IMAGE_BYTES), labels


class _InertObject:
    """A placeholder for any class or function that a pickle names. It only records its state."""

    def __init__(self, *_: Any) -> None: ...

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    """An unpickler that imports and runs nothing."""

    @override
    def find_class(self, module: str, name: str) -> type:
        return _InertObject
