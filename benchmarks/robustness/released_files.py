"""Readers of the released corruptions: ImageNet-C's directories and CIFAR-C's arrays."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import numpy as np

from striate.benchmarks.measurement import Note
from striate.benchmarks.robustness.corruptions.constants import CORRUPTIONS, SEVERITIES
from striate.benchmarks.robustness.datasets import (
    CLEAN,
    DatasetSpec,
    ImageSelection,
    ImageVariantSource,
    Variant,
    create_file_variant,
    find_variant_directory,
    get_root_prefix,
    read_clean_images,
)
from striate.model_zoo.datasets.classes import CIFAR_10_CLASSES
from striate.model_zoo.utils.archives import FileSource
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import is_image


@dataclass
class _ReleaseIndex:
    """The contents of a release.

    Attributes:
        prefixes: The directory of each requested variant that was found.
        image_counts: The number of images in each of those.
        image_names: The images of the first such directory, relative to it.
        array_names: The name of each .npy file, by its lower-case stem.
    """

    prefixes: dict[Variant, str] = field(default_factory=dict)
    image_counts: Counter[Variant] = field(default_factory=Counter)
    image_names: list[str] = field(default_factory=list)
    array_names: dict[str, str] = field(default_factory=dict)


def read_released_images(
    path: Path, dataset: DatasetSpec, variants: list[Variant], clean_path: Path | None, require_all: bool
) -> ImageSelection:
    """Read the released corruptions at `path`.

    Args:
        path: A directory, zip or tar.
        dataset: The dataset that was corrupted.
        variants: The requested variants.
        clean_path: The location of the clean images, if the user has them.
        require_all: Raise an error if one of `variants` is missing. Otherwise, the run covers those that exist.
    """
    files = FileSource(path)
    index = _index_release(files, path, variants)
    if index.prefixes:
        selection = _read_directories(files, index, dataset, variants)
    elif dataset.classes and "labels" in index.array_names:
        selection = _read_cifar_arrays(files, index.array_names, dataset.classes, variants)
    else:
        layout = "<corruption>.npy with labels.npy" if dataset.classes else "<corruption>/<severity>/<synset>/"
        raise StriateError(f"{path} has no {layout} to score. For clean images, add '-regenerated' to the benchmark.")
    missing_variants = [variant for variant in variants if variant not in selection.stored_variants]
    if missing_variants and (require_all or not selection.stored_variants):
        corruption, severity = missing_variants[0]
        raise StriateError(f"{path} has no {corruption} at severity {severity}. Change `corruptions` or `severities`.")
    if clean_path is None:
        return selection
    return _add_clean_variant(selection, read_clean_images(clean_path, dataset, []))


def _index_release(files: FileSource, path: Path, variants: list[Variant]) -> _ReleaseIndex:
    """List the arrays, and the directories of `variants`, in one pass over the file names."""
    index = _ReleaseIndex()
    root_prefix = get_root_prefix(path)
    for name in files.iter_names():
        if name.lower().endswith(".npy"):
            index.array_names[PurePosixPath(name).stem.lower()] = name
            continue
        location = find_variant_directory(root_prefix + name)
        if not is_image(name) or location is None or location[0] not in variants:
            continue
        variant, prefix = location
        prefix = prefix.removeprefix(root_prefix)
        first_prefix = index.prefixes.setdefault(variant, prefix)
        if prefix != first_prefix:
            raise StriateError(f"{path} has both {first_prefix} and {prefix}. Pass a directory with one release.")
        index.image_counts[variant] += 1
        if variant == next(iter(index.prefixes)):
            index.image_names.append(name.removeprefix(prefix))
    return index


def _read_directories(
    files: FileSource, index: _ReleaseIndex, dataset: DatasetSpec, variants: list[Variant]
) -> ImageSelection:
    """Read a release that has a corruption/severity/ directory for each variant."""
    image_counts = index.image_counts
    smallest = min(image_counts, key=image_counts.__getitem__)
    largest = max(image_counts, key=image_counts.__getitem__)
    if image_counts[smallest] != image_counts[largest]:
        raise StriateError(
            f"{index.prefixes[smallest]} has {image_counts[smallest]} images and {index.prefixes[largest]} has "
            f"{image_counts[largest]}; the counts must be equal. Extract the archives again."
        )
    names = sorted(index.image_names)
    labels = [dataset.infer_class(name) for name in names]
    if None in labels:
        raise StriateError(
            f"The class of {names[labels.index(None)]} is unknown. Check that the benchmark matches these images."
        )
    stored = {}
    for variant in variants:
        if variant in index.prefixes:
            prefix = index.prefixes[variant]
            stored[variant] = create_file_variant(files, names, dataset.size_px, allow_resize=False, prefix=prefix)
    return ImageSelection(names, np.array(labels), np.arange(len(names)), list(stored), stored, [])


def _read_cifar_arrays(
    files: FileSource, array_names: dict[str, str], classes: list[str], variants: list[Variant]
) -> ImageSelection:
    """Read CIFAR-C, where each corruption's array concatenates the five severities. Images are named by index."""
    arrays = {name: files.read_array(array_names[name]) for name in CORRUPTIONS if name in array_names}
    class_indices = np.asarray(files.read_array(array_names["labels"])).ravel().astype(int)
    image_count = len(next(iter(arrays.values()), ())) // len(SEVERITIES)
    row_count = len(SEVERITIES) * image_count
    has_valid_label_count = len(class_indices) in (image_count, row_count)
    for name, array in arrays.items():
        if array.shape != (row_count, 32, 32, 3) or array.dtype != np.uint8 or not has_valid_label_count:
            raise StriateError(
                f"{array_names[name]} is {array.dtype} {array.shape}, with {len(class_indices)} labels. CIFAR-C has "
                "five severities of uint8 32 × 32 × 3 images, and a label for each. Download the files again."
            )
    if arrays and (class_indices.reshape(-1, image_count) != class_indices[:image_count]).any():
        raise StriateError(f"{array_names['labels']} differs between severities, so these are not CIFAR-C's files.")
    _check_label_range(class_indices, classes)
    stored = {}
    for corruption, severity in variants:
        if corruption in arrays:
            stored[corruption, severity] = _create_array_variant(arrays[corruption][(severity - 1) * image_count :])
    labels = np.array(classes)[class_indices[:image_count]]
    names = [str(index) for index in range(len(labels))]
    return ImageSelection(names, labels, np.arange(len(names)), list(stored), stored, [])


def _check_label_range(class_indices: np.ndarray, classes: list[str]) -> None:
    """Raise an error if `class_indices` are out of range, or belong to the other CIFAR dataset."""
    min_index = class_indices.min()
    max_index = class_indices.max()
    is_other_dataset = (max_index < len(CIFAR_10_CLASSES)) != (classes == CIFAR_10_CLASSES)
    if min_index < 0 or max_index >= len(classes) or is_other_dataset:
        raise StriateError(
            f"The labels run from {min_index} to {max_index}, and this benchmark has {len(classes)} classes. "
            "Choose CIFAR-10-C or CIFAR-100-C to match the files."
        )


def _create_array_variant(images: np.ndarray) -> ImageVariantSource:
    return ImageVariantSource(lambda index: images[index].tobytes(), images.__getitem__)


def _add_clean_variant(released: ImageSelection, clean: ImageSelection) -> ImageSelection:
    """Pair each released image with the clean one of the same class and name. CIFAR-C's are paired by class only."""
    is_unnamed = released.names[0] == "0"

    def build_pairing_key(name: str, label: str) -> tuple[str, str]:
        return label, "" if is_unnamed else PurePosixPath(name).stem

    unpaired_indices = defaultdict(list)
    for index, (name, label) in enumerate(zip(clean.names, clean.labels, strict=True)):
        unpaired_indices[build_pairing_key(name, label)].append(index)
    clean_indices = []
    for name, label in zip(released.names, released.labels, strict=True):
        matches = unpaired_indices[build_pairing_key(name, label)]
        if not matches:
            raise StriateError(f"`clean_images` lacks the image {name} of the class {label}. Pass the whole test set.")
        clean_indices.append(matches.pop())
    clean_source = clean.stored_variants[CLEAN]
    paired_source = ImageVariantSource(
        lambda index: clean_source.read_bytes(clean_indices[index]),
        lambda index: clean_source.load_pixels(clean_indices[index]),
    )
    notes = [Note("Clean images are paired with corrupted ones by class only.")] if is_unnamed else []
    return replace(released, stored_variants={CLEAN: paired_source} | released.stored_variants, notes=notes)
