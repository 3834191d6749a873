"""A reader for image sets that have a directory for each class, on disk or in an archive."""

from functools import partial
from pathlib import Path

import torch

from striate.model_zoo.datasets.classes import read_annotated_classes
from striate.model_zoo.datasets.labelled import LabelledDataset, LabelledFiles
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.archives import FileSource
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageFile, is_image, sort_naturally

MAX_IN_MEMORY_BYTES = 4 << 30  # a larger set is decoded batch by batch
TEST_SPLITS = ("test", "val", "valid", "validation")  # the first of these that has labels is used


def read_class_directories(
    path: Path, preprocessing: Preprocessing, crop: bool = False
) -> tuple[LabelledDataset, LabelledDataset | None]:
    """Return the training set and any test set, from `train/<class>/…` and `test/<class>/…`, or from `<class>/…`.

    Args:
        path: A directory, zip file or tar file.
        preprocessing: Resizes each image.
        crop: Whether training uses random crops, which need the full-size files.
    """
    source = FileSource(path)
    splits = _assign_classes(source)
    classes = sorted(set(splits["train"].values()))
    if len(classes) < 2:
        raise StriateError(
            f"{path} must contain at least 2 classes; got {len(classes)}. "
            "Put each class in its own directory, optionally inside train/."
        )
    test_split = next((splits[name] for name in TEST_SPLITS if splits[name]), {})
    unknown_classes = sorted(set(test_split.values()) - set(classes))
    if unknown_classes:
        raise StriateError(
            f"{path} has test classes with no training images: {', '.join(unknown_classes[:5])}. "
            "Add training images, or remove those classes."
        )
    class_indices = {name: index for index, name in enumerate(classes)}

    def build_dataset(split: dict[str, str], preload: bool) -> LabelledDataset:
        files = [ImageFile(name, partial(source.read, name)) for name in split]
        labels = torch.tensor([class_indices[class_name] for class_name in split.values()])
        dataset = LabelledFiles(files, labels, classes, preprocessing)
        byte_count = len(dataset) * 3 * preprocessing.size**2
        if preload and byte_count <= MAX_IN_MEMORY_BYTES:
            return dataset.load_into_memory()
        return dataset

    training_set = build_dataset(splits["train"], preload=not crop)
    test_set = build_dataset(test_split, preload=True) if test_split else None
    return training_set, test_set


def _assign_classes(source: FileSource) -> dict[str, dict[str, str]]:
    """Return the class name of each labelled image, by split and then by file name."""
    names = list(source.iter_names())
    annotations = read_annotated_classes(source, names)
    splits: dict[str, dict[str, str]] = {split_name: {} for split_name in ("train", *TEST_SPLITS)}
    outside_splits = {}
    for name in sort_naturally(filter(is_image, names)):
        directories = name.split("/")[:-1]
        split_depths = [depth for depth, directory in enumerate(directories) if directory.lower() in splits]
        if not split_depths:
            if directories:
                outside_splits[name] = directories[-1]
            continue
        split_name, *subdirectories = directories[split_depths[0] :]
        split = splits[split_name.lower()]
        if name in annotations:
            split[name] = annotations[name]
        elif subdirectories not in ([], ["images"]):  # Tiny ImageNet's test/images/ has no labels
            split[name] = subdirectories[0]
    if not splits["train"]:
        splits["train"] = outside_splits
    return splits
