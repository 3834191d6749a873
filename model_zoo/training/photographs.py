"""The unlabelled photographs on which retrofits and their decoder are trained."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Generator, Tensor

from striate.model_zoo.datasets.labelled import LabelledDataset, LabelledFiles
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.training.batches import check_batch_size, iter_training_batches
from striate.model_zoo.training.distributed import Replicas
from striate.model_zoo.training.recipe import Recipe
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.images import ImageFile, list_images

MAX_VALIDATION_IMAGE_COUNT = 200
CALIBRATION_IMAGE_COUNT = 64


def split_images(files: list[ImageFile], recipe: Recipe) -> tuple[list[ImageFile], list[ImageFile]]:
    """Split `files` into training and validation images, independently of the seed, so that runs are comparable."""
    order = torch.randperm(len(files), generator=Generator().manual_seed(0))
    shuffled = [files[index] for index in order.tolist()]
    validation_count = max(1, round(recipe.validation_fraction * len(files)))
    validation_count = min(MAX_VALIDATION_IMAGE_COUNT, validation_count)
    return shuffled[validation_count:], shuffled[:validation_count]


def split_photographs(
    recipe: Recipe, source: Path | None, training_preprocessing: Preprocessing, validation_preprocessing: Preprocessing
) -> tuple[LabelledFiles, LabelledFiles]:
    """Return the training set and the validation set of the images in `source`."""
    if source is None:
        raise StriateError(f"The recipe {recipe.name} requires `data`: a directory, zip or tar of photographs.")
    training_files, validation_files = split_images(list_images(source), recipe)
    check_batch_size(recipe, len(training_files))
    training_set = LabelledFiles(training_files, torch.zeros(len(training_files)), [], training_preprocessing)
    validation_set = LabelledFiles(validation_files, torch.zeros(len(validation_files)), [], validation_preprocessing)
    return training_set, validation_set


def load_calibration_pixels(dataset: LabelledDataset) -> Tensor:
    """Return the uint8 pixels of the first `CALIBRATION_IMAGE_COUNT` images of `dataset`, with fixed crops."""
    indices = torch.arange(min(CALIBRATION_IMAGE_COUNT, len(dataset)))
    (pixels,) = dataset.iter_batches([indices], crop_seed=0)
    return pixels


def iter_step_batches(
    dataset: LabelledDataset, recipe: Recipe, replicas: Replicas, generator: Generator
) -> Iterator[Tensor]:
    """Yield the uint8 pixels of `steps_per_epoch` batches, so that an epoch's time does not depend on `dataset`."""
    crop_seeds = torch.randint(2**31, (recipe.steps_per_epoch,), generator=generator)
    batches = itertools.chain.from_iterable(
        iter_training_batches(dataset, recipe, replicas, generator, crop_seed) for crop_seed in crop_seeds.tolist()
    )
    for _, pixels in itertools.islice(batches, recipe.steps_per_epoch):
        yield pixels
