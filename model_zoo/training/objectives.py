"""The training objectives: their interface, classification of labelled images, and slowness over movies."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional
from typing_extensions import override

from striate.model_zoo.datasets.cifar import CIFAR_ARCHIVES, read_cifar
from striate.model_zoo.datasets.class_directories import read_class_directories
from striate.model_zoo.datasets.labelled import LabelledDataset, LabelledImages, move_to_device_if_small
from striate.model_zoo.datasets.mnist import load_mnist
from striate.model_zoo.datasets.movies import (
    FOREST_PHOTOGRAPH,
    MovieSampler,
    create_digit_sampler,
    create_sliding_sampler,
    read_photographs,
    tile_digits,
)
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.training.batches import (
    check_batch_size,
    iter_training_batches,
    split_evaluation_batches,
    use_precision,
)
from striate.model_zoo.training.distributed import Replicas
from striate.model_zoo.training.recipe import Recipe
from striate.model_zoo.training.slowness import SlowDecorrelatedLoss, compute_slowness_and_diversity
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.model_zoo.utils.progress import track_progress
from striate.model_zoo.utils.storage import Json
from striate.model_zoo.utils.transfers import copy_to_device

MIN_TOP5_CLASS_COUNT = 100
STEPS_PER_MOVIE_BATCH = 50  # the movies for this many steps are sampled at once, which amortizes the call's overhead
VALIDATION_MOVIE_COUNT = 2000
VALIDATION_BATCH_SIZE = 250  # movies
VALIDATION_SEED = 2**40  # no epoch has this seed
MOVIE_IMAGE_SETS = {
    "mixed-movies": ("mnist", "photographs"),
    "mnist-movies": ("mnist",),
    "photo-movies": ("photographs",),
}


class Objective(nn.Module, ABC):
    """The data, loss and validation of one training run. Its `state_dict` is saved for resuming.

    Attributes:
        classes: The class names, if the network is trained to classify.
        images_seen: The names of the data sets whose images influence the weights.
        labels_seen: The names of the data sets whose labels influence the weights.
        steps_per_epoch: The number of losses that `iter_losses` yields.
    """

    classes: list[str]
    images_seen: list[str]
    labels_seen: list[str]
    steps_per_epoch: int

    def __init__(self, recipe: Recipe, preprocessing: Preprocessing, replicas: Replicas) -> None:
        super().__init__()
        self.recipe = recipe
        self.preprocessing = preprocessing
        self.replicas = replicas

    def get_architecture_arguments(self) -> Json:
        """Return the arguments of the architecture's constructor that the data determine."""
        return {"classes": len(self.classes)} if self.classes and not self.recipe.uses_script else {}

    def prepare(self, module: nn.Module) -> None:
        """Do any setup that needs the network, before its optimizer is created."""

    @abstractmethod
    def iter_losses(self, module: nn.Module, generator: Generator) -> Iterator[Tensor]:
        """Yield the loss of each step of one epoch.

        To keep an accelerator busy, read no value from it, and send tensors to it with `copy_to_device`.
        """

    @abstractmethod
    def validate(self, module: nn.Module) -> dict[str, float]:
        """Return the metrics of `module` on the validation data."""

    @abstractmethod
    def get_selection_metric(self, metrics: dict[str, float]) -> float:
        """Return the value by which an epoch's `metrics` are ranked. The weights with the highest are saved."""

    def compute_final_metrics(self, module: nn.Module) -> dict[str, float]:
        """Return the metrics that the checkpoint records."""
        return self.validate(module)

    def _standardize_pixels(self, pixels: Tensor) -> Tensor:
        return self.preprocessing.standardize(copy_to_device(pixels, self.replicas.device))


class Classification(Objective):
    """Cross-entropy on a training set, from which a fixed validation split is held out."""

    def __init__(self, recipe: Recipe, source: Path | None, preprocessing: Preprocessing, replicas: Replicas) -> None:
        super().__init__(recipe, preprocessing, replicas)
        dataset, test_set = _load_labelled_images(recipe, source, preprocessing)
        # The split does not depend on the recipe's seed, so that runs are compared on the same images.
        order = torch.randperm(len(dataset), generator=Generator().manual_seed(0))
        validation_count = max(1, round(recipe.validation_fraction * len(dataset)))
        self.training_set = move_to_device_if_small(dataset.select_images(order[validation_count:]), replicas.device)
        self.validation_set = move_to_device_if_small(dataset.select_images(order[:validation_count]), replicas.device)
        self.test_set = test_set  # it is read once, so it stays on the host
        check_batch_size(recipe, len(self.training_set))
        self.classes = dataset.classes
        self.images_seen = [recipe.data]
        self.labels_seen = [recipe.data]
        self.steps_per_epoch = len(self.training_set) // recipe.batch_size

    @override
    def iter_losses(self, module: nn.Module, generator: Generator) -> Iterator[Tensor]:
        device = self.replicas.device
        crop_seed = generator.initial_seed()
        batches = iter_training_batches(self.training_set, self.recipe, self.replicas, generator, crop_seed)
        for indices, pixels in batches:
            with use_precision(self.recipe, device):
                logits = module(self._standardize_pixels(pixels))
            labels = copy_to_device(self.training_set.labels[indices], device)
            yield functional.cross_entropy(logits.float(), labels)

    @override
    def validate(self, module: nn.Module) -> dict[str, float]:
        return self._measure_accuracy(module, self.validation_set, "validation")

    @override
    def get_selection_metric(self, metrics: dict[str, float]) -> float:
        return metrics["validation_accuracy"]

    @override
    def compute_final_metrics(self, module: nn.Module) -> dict[str, float]:
        metrics = self.validate(module)
        if self.test_set:
            metrics |= self._measure_accuracy(module, self.test_set, "test")
        return metrics

    @torch.no_grad()
    def _measure_accuracy(self, module: nn.Module, dataset: LabelledDataset, split_name: str) -> dict[str, float]:
        """Return the top-1 accuracy and, with at least `MIN_TOP5_CLASS_COUNT` classes, the top-5 accuracy."""
        batches = split_evaluation_batches(len(dataset), self.recipe)[self.replicas.rank :: self.replicas.world_size]
        device = self.replicas.device
        rank_count = min(5, len(self.classes))
        hits_by_rank = torch.zeros(rank_count, dtype=torch.int64, device=device)
        pixel_batches = dataset.iter_batches(batches, device=device)
        for indices, pixels in zip(track_progress(batches, "Testing"), pixel_batches, strict=True):
            logits = module(self._standardize_pixels(pixels))
            labels = copy_to_device(dataset.labels[indices], device)
            hits_by_rank += (logits.topk(rank_count).indices == labels[:, None]).sum(0)
        hit_counts = self.replicas.reduce_sum(hits_by_rank).tolist()
        metrics = {f"{split_name}_accuracy": hit_counts[0] / len(dataset)}
        if len(self.classes) >= MIN_TOP5_CLASS_COUNT:
            metrics[f"{split_name}_top5"] = sum(hit_counts) / len(dataset)
        return metrics


def _load_labelled_images(
    recipe: Recipe, source: Path | None, preprocessing: Preprocessing
) -> tuple[LabelledDataset, LabelledDataset | None]:
    """Return the training set and any test set in `source`, or else those of the public data that `recipe` names."""
    if source is None:
        if recipe.data == "mnist":
            return load_mnist("train"), load_mnist("test")
        if recipe.data not in CIFAR_ARCHIVES:
            raise StriateError(
                f"The recipe {recipe.name} requires `data`: a directory, zip or tar with a directory for each class."
            )
        source = CIFAR_ARCHIVES[recipe.data].fetch()
    training_set, test_set = read_cifar(source) or read_class_directories(source, preprocessing, recipe.crop)
    if isinstance(training_set, LabelledImages) and (recipe.crop or training_set.pixels.shape[1] != recipe.size):
        raise StriateError(
            f"{source} contains CIFAR, which is not resized or cropped; got size={recipe.size}, crop={recipe.crop}. "
            "Set size=32 and crop=false."
        )
    return training_set, test_set


class Slowness(Objective):
    """`SlowDecorrelatedLoss` on a layer's output, with newly sampled movies at every step."""

    def __init__(self, recipe: Recipe, source: Path | None, preprocessing: Preprocessing, replicas: Replicas) -> None:
        super().__init__(recipe, preprocessing, replicas)
        if replicas.world_size > 1:
            raise StriateError(
                "The slowness loss correlates features over an entire batch, and so requires a single process; "
                f"got {replicas.world_size}. Run it without torchrun."
            )
        self.sampler = _create_movie_sampler(recipe, source)
        self.classes = []
        self.images_seen = list(MOVIE_IMAGE_SETS[recipe.data])
        self.labels_seen = []
        self.steps_per_epoch = recipe.steps_per_epoch

    @override
    def prepare(self, module: nn.Module) -> None:
        with torch.no_grad():
            feature_count = self._extract_features(module, self._sample_movies(1, Generator())).shape[2]
        self.criterion = SlowDecorrelatedLoss(feature_count, self.recipe.alpha).to(self.replicas.device)

    @override
    def iter_losses(self, module: nn.Module, generator: Generator) -> Iterator[Tensor]:
        for first_step in range(0, self.steps_per_epoch, STEPS_PER_MOVIE_BATCH):
            step_count = min(STEPS_PER_MOVIE_BATCH, self.steps_per_epoch - first_step)
            movies = self._sample_movies(step_count * self.recipe.batch_size, generator)
            for batch in movies.split(self.recipe.batch_size):
                with use_precision(self.recipe, self.replicas.device):
                    features = self._extract_features(module, batch)
                yield self.criterion(features.float())

    @override
    def validate(self, module: nn.Module) -> dict[str, float]:
        with torch.no_grad():
            movies = self._sample_movies(VALIDATION_MOVIE_COUNT, Generator().manual_seed(VALIDATION_SEED))
            batches = movies.split(VALIDATION_BATCH_SIZE)
            features = torch.cat([self._extract_features(module, batch) for batch in batches])
        slowness, diversity = compute_slowness_and_diversity(features)
        return {"slowness": slowness, "diversity": diversity}

    @override
    def get_selection_metric(self, metrics: dict[str, float]) -> float:
        return metrics["epoch"]  # the paper keeps the last weights

    def _sample_movies(self, movie_count: int, generator: Generator) -> Tensor:
        """Sample standardized movies of shape (movies, frames, channels, size, size)."""
        frames = copy_to_device(self.sampler(movie_count, generator), self.replicas.device)
        channel_count = len(self.preprocessing.mean)
        return self._standardize_pixels(frames.expand(*frames.shape[:-1], channel_count))

    def _extract_features(self, module: nn.Module, movies: Tensor) -> Tensor:
        """Return the output of the recipe's layer without its border, as (movies, frames, features, …)."""
        layers = dict(module.named_modules())
        if self.recipe.layer not in layers:
            raise make_unknown_name_error("layer", self.recipe.layer, layers)
        outputs: list[Tensor] = []
        with layers[self.recipe.layer].register_forward_hook(lambda _module, _inputs, output: outputs.append(output)):
            module(movies.flatten(0, 1))
        features = outputs[-1]
        if border := self.recipe.border:
            if features.dim() != 4 or 2 * border >= min(features.shape[2:]):
                raise StriateError(
                    "`border` must be less than half the height and width of a feature map; "
                    f"got {border} for a layer of shape {tuple(features.shape[1:])}."
                )
            features = features[..., border:-border, border:-border]
        return features.unflatten(0, movies.shape[:2])


def _create_movie_sampler(recipe: Recipe, source: Path | None) -> MovieSampler:
    """Return the sampler for `recipe.data`, which takes any photographs from `source`."""
    if recipe.data == "mnist-movies":
        return create_digit_sampler(load_mnist("train").pixels)
    if source is None and recipe.data == "photo-movies":
        raise StriateError(f"The recipe {recipe.name} requires `data`: a photograph, or a directory or zip of them.")
    photographs = read_photographs(source or FOREST_PHOTOGRAPH.fetch())
    if recipe.data == "mixed-movies":
        photographs.append(tile_digits(load_mnist("train").pixels))
    return create_sliding_sampler(photographs, recipe.size)
