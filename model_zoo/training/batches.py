"""Batching and mixed precision, which the objectives share."""

from collections.abc import Iterator, Sequence

import torch
from torch import Generator, Tensor

from striate.model_zoo.datasets.labelled import LabelledDataset
from striate.model_zoo.training.distributed import Replicas
from striate.model_zoo.training.recipe import Recipe
from striate.model_zoo.utils.devices import has_fast_bfloat16
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.transfers import copy_to_device

EVALUATION_BATCH_PIXELS = 16 * 224**2


def check_batch_size(recipe: Recipe, image_count: int) -> None:
    """Raise `StriateError` if `image_count` training images are fewer than one batch."""
    if image_count < recipe.batch_size:
        raise StriateError(
            f"{image_count} training images do not fill one batch of {recipe.batch_size}. Lower `batch_size`."
        )


def iter_training_batches(
    dataset: LabelledDataset, recipe: Recipe, replicas: Replicas, generator: Generator, crop_seed: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the image indices and the augmented uint8 pixels of each full batch in one shuffled pass over `dataset`.

    The indices are on the host. The pixels, of shape (images, size, size, channels), are on `replicas.device`, and are
    flipped there. Every process draws the same batches and flips, and takes its shard of each.
    """
    shard = slice(replicas.rank, None, replicas.world_size)
    order = torch.randperm(len(dataset), generator=generator)
    batch_count = len(dataset) // recipe.batch_size
    batches = [indices[shard] for indices in order.split(recipe.batch_size)[:batch_count]]
    pixel_batches = dataset.iter_batches(batches, crop_seed if recipe.crop else None, replicas.device)
    for indices, pixels in zip(batches, pixel_batches, strict=True):
        if recipe.flip:
            is_flipped = torch.rand(recipe.batch_size, generator=generator)[shard] < 0.5
            is_flipped = copy_to_device(is_flipped, replicas.device)
            # Indexing with a mask would synchronize with the device, to count its elements.
            yield indices, torch.where(is_flipped[:, None, None, None], pixels.flip(2), pixels)
        else:
            yield indices, pixels


def split_evaluation_batches(image_count: int, recipe: Recipe) -> Sequence[Tensor]:
    """Split the indices of `image_count` images into batches of about `EVALUATION_BATCH_PIXELS` pixels."""
    batch_size = max(1, EVALUATION_BATCH_PIXELS // recipe.size**2)
    return torch.arange(image_count).split(batch_size)


def resolve_precision(recipe: Recipe, device: torch.device) -> str:
    """Return "float32" or "bfloat16", whichever `recipe` trains in on `device`."""
    if recipe.precision == "auto":
        return "bfloat16" if has_fast_bfloat16(device) else "float32"
    return recipe.precision


def use_precision(recipe: Recipe, device: torch.device) -> torch.autocast:
    """Return the autocast context for training `recipe` on `device`."""
    return torch.autocast(device.type, torch.bfloat16, enabled=resolve_precision(recipe, device) == "bfloat16")
