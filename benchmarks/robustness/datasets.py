"""The datasets, and the selection of images and variants from the user's clean images and options."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from striate.benchmarks.measurement import Note
from striate.benchmarks.robustness.corruptions.constants import (
    CORRUPTION_FAMILIES,
    CORRUPTIONS,
    EXTRA_CORRUPTIONS,
    SEVERITIES,
    STANDARD_CORRUPTIONS,
)
from striate.model_zoo.datasets.classes import (
    CIFAR_10_CLASSES,
    CIFAR_100_CLASSES,
    SYNSET_PATTERN,
    read_annotated_classes,
)
from striate.model_zoo.utils.archives import FileSource
from striate.model_zoo.utils.errors import IncompatibleModelError, StriateError, make_unknown_name_error, wrap_errors
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.images import ImageFile, is_image
from striate.model_zoo.utils.progress import track_progress

Variant = tuple[str, int]  # a corruption and a severity
VariantFilter = str | int | Iterable[str | int] | None  # corruptions or severities: a list, or comma-separated text
CLEAN: Variant = ("clean", 0)
IMAGENET_RESIZE_PX = 256  # of the shorter side, before the central crop
EVALUATION_SPLITS = ("val", "valid", "validation", "test")


@dataclass(frozen=True)
class DatasetSpec:
    """The test set that a benchmark corrupts.

    Attributes:
        size_px: The images' side length.
        test_image_count: The number of images in the full test set.
        classes: The class names, or None for ImageNet's synsets.
    """

    size_px: int
    test_image_count: int
    classes: list[str] | None

    def infer_class(self, path: str) -> str | None:
        """Return the class that names the parent directory or, for synsets, the innermost directory or the file."""
        directories = path.lower().split("/")[:-1]
        if self.classes:
            return directories[-1] if directories and directories[-1] in self.classes else None
        for text in [*reversed(directories), path.lower()]:
            if match := SYNSET_PATTERN.search(text):
                return match[0]
        return None


DATASETS = {
    "ImageNet": DatasetSpec(224, 50_000, None),
    "ImageNet-299": DatasetSpec(299, 50_000, None),
    "TinyImageNet": DatasetSpec(64, 10_000, None),
    "CIFAR-10": DatasetSpec(32, 10_000, CIFAR_10_CLASSES),
    "CIFAR-100": DatasetSpec(32, 10_000, CIFAR_100_CLASSES),
}


@dataclass(frozen=True)
class ImageVariantSource:
    """One stored variant of every image, clean or corrupted.

    Attributes:
        read_bytes: Returns the stored bytes of the image at an index, for hashing.
        load_pixels: Returns that image as (size, size, 3) uint8.
    """

    read_bytes: Callable[[int], bytes]
    load_pixels: Callable[[int], np.ndarray]


@dataclass(frozen=True)
class ImageSelection:
    """The images and variants that a run covers.

    Attributes:
        names: The name of every image in the user's files.
        labels: Their (images,) class names.
        image_indices: The indices of the selected images.
        variants: The corrupted variants.
        stored_variants: The variants that exist as files. Any other is generated from the clean one.
        notes: Notes on how the files were interpreted.
    """

    names: Sequence[str]
    labels: np.ndarray
    image_indices: np.ndarray
    variants: list[Variant]
    stored_variants: dict[Variant, ImageVariantSource]
    notes: list[Note]

    def compute_content_hash(self) -> str:
        """Return the SHA-256 of the selected images' labels and stored bytes, and of the variants."""
        # Published result ids depend on the empty list in this hash.
        digest = hashlib.sha256(hash_json(self.labels[self.image_indices].tolist(), self.variants, []).encode())
        for index in track_progress(self.image_indices, "Hashing images"):
            for source in self.stored_variants.values():
                digest.update(source.read_bytes(index))
        return digest.hexdigest()

    def load_pixels(self, variant: Variant, indices: np.ndarray) -> np.ndarray:
        """Return the (images, size, size, 3) uint8 pixels of a stored `variant`."""
        return np.stack([self.stored_variants[variant].load_pixels(index) for index in indices])

    def sample_images(self, limit: int | None, seed: int) -> "ImageSelection":
        """Return a copy with a seeded sample of `limit` images, or with all if `limit` is None.

        Classes are sampled round-robin, so their counts differ by at most one until a class is exhausted.
        """
        if limit is None:
            return self
        if limit < 2:
            raise StriateError(f"`limit`, the number of images, must be at least 2; got {limit}.")
        shuffled_indices = np.random.RandomState(seed).permutation(self.image_indices)
        _, class_indices = np.unique(self.labels[shuffled_indices], return_inverse=True)
        class_order = class_indices.argsort(kind="stable")
        sorted_classes = class_indices[class_order]
        rank_in_class = np.empty_like(class_indices)
        rank_in_class[class_order] = np.arange(len(class_indices)) - sorted_classes.searchsorted(sorted_classes)
        sample = shuffled_indices[rank_in_class.argsort(kind="stable")[:limit]]
        return replace(self, image_indices=np.sort(sample))


def select_variants(corruptions: VariantFilter, severities: VariantFilter) -> list[Variant]:
    """Return the variants that the two options select, in the published order. None selects all.

    Args:
        corruptions: Names of corruptions, or of groups such as "noise", "standard" and "extra".
        severities: Severities such as "3", or ranges such as "1-3".
    """
    selected_corruptions = _parse_corruptions(corruptions)
    selected_severities = _parse_severities(severities)
    return [(corruption, severity) for corruption in selected_corruptions for severity in selected_severities]


def _split_tokens(values: VariantFilter) -> list[str]:
    """Return the lower-case tokens of `values`, split at commas, semicolons and whitespace."""
    items = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    text = " ".join(map(str, items))
    return re.findall(r"[^,;\s]+", text.lower())


def _parse_corruptions(corruptions: VariantFilter) -> list[str]:
    groups = CORRUPTION_FAMILIES | {"standard": STANDARD_CORRUPTIONS, "extra": EXTRA_CORRUPTIONS, "all": CORRUPTIONS}
    groups |= {name: (name,) for name in CORRUPTIONS}
    selected: set[str] = set()
    for token in _split_tokens(corruptions or "all"):
        group_name = token.replace("-", "_")
        if group_name not in groups:
            raise make_unknown_name_error("corruption", token, groups)
        selected.update(groups[group_name])
    return [name for name in CORRUPTIONS if name in selected]


def _parse_severities(severities: VariantFilter) -> list[int]:
    if severities is None:
        return list(SEVERITIES)
    selected: set[int] = set()
    for token in _split_tokens(severities) or [""]:
        if not re.fullmatch("[1-5](-[1-5])?", token) or token[0] > token[-1]:
            raise StriateError(f"`severities` must be from 1 to 5, as in 1,3,5 or 2-4; got '{token}'.")
        selected.update(range(int(token[0]), int(token[-1]) + 1))
    return sorted(selected)


def _decode_image(file: ImageFile, size_px: int, allow_resize: bool) -> np.ndarray:
    """Return `file` as (size_px, size_px, 3) uint8. At 224 pixels, resizing includes ImageNet's central crop."""
    image = file.open().convert("RGB")
    if image.size == (size_px, size_px):
        return np.asarray(image)
    if not allow_resize:
        is_larger_release = size_px == 224 and image.size == (299, 299)
        fix = "For that release, use ImageNet-C-299." if is_larger_release else "Pass the matching files as `images`."
        raise IncompatibleModelError(
            f"{file.name} is {image.width} × {image.height}, and this benchmark's images are {size_px} × {size_px}. "
            f"{fix}"
        )
    if size_px != 224:
        return np.asarray(image.resize((size_px, size_px), Image.Resampling.BILINEAR))
    width, height = (int(IMAGENET_RESIZE_PX * length / min(image.size)) for length in image.size)
    left = round((width - size_px) / 2)
    top = round((height - size_px) / 2)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized.crop((left, top, left + size_px, top + size_px)))


def create_file_variant(
    files: FileSource, names: Sequence[str], size_px: int, allow_resize: bool, prefix: str = ""
) -> ImageVariantSource:
    """Return the variant whose image at each index is the file `prefix` + `names[index]` of `files`."""

    def read_bytes(index: int) -> bytes:
        with wrap_errors(f"Cannot read the image {prefix}{names[index]}", "Every corruption needs the same images."):
            return files.read(prefix + names[index])

    def load_pixels(index: int) -> np.ndarray:
        file = ImageFile(prefix + names[index], partial(read_bytes, index))
        return _decode_image(file, size_px, allow_resize)

    return ImageVariantSource(read_bytes, load_pixels)


def get_root_prefix(path: Path) -> str:
    """Return "name/" if `path` is a directory, since its own name may be a class or a corruption, and otherwise ""."""
    return f"{path.resolve().name}/" if path.is_dir() else ""


def find_variant_directory(file_name: str) -> tuple[Variant, str] | None:
    """Return the variant and the prefix up to corruption/severity/, or None if `file_name` has no such part."""
    parts = file_name.split("/")
    for index, part in enumerate(parts[:-2]):
        corruption = part.lower()
        severity = parts[index + 1]
        if corruption in CORRUPTIONS and severity in map(str, SEVERITIES):
            return (corruption, int(severity)), "/".join(parts[: index + 2]) + "/"
    return None


def read_clean_images(
    path: Path, dataset: DatasetSpec, variants: list[Variant], require_labels: bool = True
) -> ImageSelection:
    """Read clean images from directories named by class. Of a whole dataset, only the evaluation split is used.

    Args:
        path: A directory, zip or tar.
        dataset: The dataset that the images belong to.
        variants: The variants to generate from the images.
        require_labels: Raise an error if an image's class is unknown.
    """
    files = FileSource(path)
    file_names = sorted(files.iter_names())
    annotations = read_annotated_classes(files, file_names)
    root_prefix = get_root_prefix(path)
    labels_by_name = {
        name: annotations.get(name) or dataset.infer_class(root_prefix + name) for name in filter(is_image, file_names)
    }
    labels_by_name, notes = _select_evaluation_split(labels_by_name)
    names = list(labels_by_name)
    if not names:
        raise StriateError(f"{path} holds no images. Pass a directory, a zip or a tar with a directory for each class.")
    corrupted_name = next(filter(find_variant_directory, names), None)
    if corrupted_name:
        raise StriateError(
            f"{corrupted_name} is corrupted already. Pass clean images, or remove '-regenerated' from the benchmark."
        )
    unlabelled_name = next((name for name in names if labels_by_name[name] is None), None)
    if require_labels and unlabelled_name:
        example_class = dataset.classes[0] if dataset.classes else "n01440764"
        raise StriateError(
            f"The class of {unlabelled_name} is unknown. Put each image in a directory named for its class, such as "
            f"{example_class}, or check that the benchmark matches these images."
        )
    # Scoring CIFAR requires its own 32 × 32 images.
    allow_resize = dataset.size_px != 32 or not require_labels
    stored = {CLEAN: create_file_variant(files, names, dataset.size_px, allow_resize)}
    labels = np.array([str(label) for label in labels_by_name.values()])
    return ImageSelection(names, labels, np.arange(len(names)), variants, stored, notes)


def _select_evaluation_split(labels_by_name: dict[str, str | None]) -> tuple[dict[str, str | None], list[Note]]:
    """Return the images of the first labelled split in `EVALUATION_SPLITS`, or else all images, and notes."""
    for split in EVALUATION_SPLITS:
        split_labels = {name: label for name, label in labels_by_name.items() if split in name.lower().split("/")[:-1]}
        if not any(split_labels.values()):
            continue
        notes = []
        if len(split_labels) < len(labels_by_name):
            notes.append(Note(f"Only the images under {split}/ were used.", in_methods=False))
        return split_labels, notes
    return labels_by_name, []
