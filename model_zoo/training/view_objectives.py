"""The two objectives of the `cortex_v2` front end, which train on restyled and shrunk views of photographs."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional
from typing_extensions import override

from striate.model_zoo.architectures.cortex_decoder import RateDecoder
from striate.model_zoo.architectures.low_rank import ADAPTER_PARAMETER_NAMES
from striate.model_zoo.catalogue import ZOO_DIRECTORY
from striate.model_zoo.checkpoint import load_checkpoint, load_pretrained_base
from striate.model_zoo.datasets.labelled import LabelledDataset, move_to_device_if_small
from striate.model_zoo.model import Model
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.sources import resolve_model
from striate.model_zoo.training.batches import split_evaluation_batches, use_precision
from striate.model_zoo.training.distributed import Replicas
from striate.model_zoo.training.objectives import VALIDATION_SEED, Objective
from striate.model_zoo.training.photographs import iter_step_batches, load_calibration_pixels, split_photographs
from striate.model_zoo.training.recipe import Recipe
from striate.model_zoo.training.views import create_student_views, crop_randomly
from striate.model_zoo.utils.checkpoint_header import is_script_architecture
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.storage import Json
from striate.model_zoo.utils.transfers import copy_to_device

DECODER_PATH = ZOO_DIRECTORY / "weights" / "cortex_decoder.safetensors"  # from the recipe cortex_decoder
IMAGENET_HUB_PREFIXES = ("timm:", "torchvision:")
DECODED_SIZE_RATIO = 1.25  # training images are decoded larger than the input, so that few crops are enlarged
MAX_DECODED_BYTES = 2 << 30  # a larger training set is decoded again in each pass
MIN_SQUARED_ERROR = 1e-4  # keeps the gradient of the root finite for a blank image
# The entries of a transformers model's output, in order of preference.
OUTPUT_KEYS = ("logits", "pooler_output", "last_hidden_state")


class ViewObjective(Objective):
    """A loss on pairs of a photograph and a random view of it."""

    training_set: LabelledDataset

    def __init__(self, recipe: Recipe, source: Path | None, preprocessing: Preprocessing, replicas: Replicas) -> None:
        super().__init__(recipe, preprocessing, replicas)
        if len(recipe.mean) != 3:
            raise StriateError(f"The recipe {recipe.name} requires RGB images, and so 3 values in `mean`.")
        enlarged = preprocessing.at_size(round(DECODED_SIZE_RATIO * recipe.size))
        training_files, self.validation_set = split_photographs(recipe, source, enlarged, preprocessing)
        self.training_set = training_files
        if not recipe.crop and 3 * enlarged.size**2 * len(training_files) <= MAX_DECODED_BYTES:
            self.training_set = move_to_device_if_small(training_files.load_into_memory(), replicas.device)
        self.mean, self.std = torch.tensor([recipe.mean, recipe.std], device=replicas.device)[..., None, None]
        self.classes = []
        self.images_seen = ["unlabelled"]
        self.labels_seen = []
        self.steps_per_epoch = recipe.steps_per_epoch

    @override
    def get_architecture_arguments(self) -> Json:
        return {"mean": list(self.recipe.mean), "std": list(self.recipe.std)}

    @abstractmethod
    def iter_view_losses(self, module: nn.Module, images: Tensor, *view_batches: Tensor) -> Iterator[Tensor]:
        """Yield the mean loss of each batch of views of `images`. All are standardized, (batch, 3, size, size)."""

    @override
    def iter_losses(self, module: nn.Module, generator: Generator) -> Iterator[Tensor]:
        module.eval()  # batch norms keep the statistics of the base's much larger training set
        view_generator = Generator().manual_seed(generator.initial_seed() + VALIDATION_SEED * (self.replicas.rank + 1))
        for pixels in iter_step_batches(self.training_set, self.recipe, self.replicas, generator):
            images = crop_randomly(self._scale_pixels(pixels), self.recipe.size, view_generator)
            views = create_student_views(images, view_generator)
            yield from self.iter_view_losses(module, self._standardize_images(images), self._standardize_images(views))

    @override
    @torch.no_grad()
    def validate(self, module: nn.Module) -> dict[str, float]:
        generator = Generator().manual_seed(VALIDATION_SEED)
        batches = split_evaluation_batches(len(self.validation_set), self.recipe)
        loss_sums = []
        for pixels in self.validation_set.iter_batches(batches, device=self.replicas.device):
            scaled_images = self._scale_pixels(pixels)
            images = self._standardize_images(scaled_images)
            views = self._standardize_images(create_student_views(scaled_images, generator))
            losses = list(self.iter_view_losses(module, images, views, images))
            loss_sums.append(len(pixels) * torch.stack(losses))
        view_loss, clean_loss = (torch.stack(loss_sums).sum(0) / len(self.validation_set)).tolist()
        return {"validation_loss": view_loss, "clean_validation_loss": clean_loss}

    @override
    def get_selection_metric(self, metrics: dict[str, float]) -> float:
        return -metrics["validation_loss"] - metrics["clean_validation_loss"]

    def _scale_pixels(self, pixels: Tensor) -> Tensor:
        """Convert uint8 (batch, height, width, 3) to (batch, 3, height, width) in 0–1, on the training device."""
        return copy_to_device(pixels, self.replicas.device).movedim(-1, 1) / 255

    def _standardize_images(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class Reconstruction(ViewObjective):
    """The root-mean-square error with which the decoder estimates each view from the cells' rates."""

    @override
    def prepare(self, module: nn.Module) -> None:
        """Scale the decoder's input to the cells' responses, unless it starts from trained weights."""
        if self.recipe.start_from:
            return
        pixels = load_calibration_pixels(self.training_set)
        decoder = module.get_submodule("front_end.decoder")
        assert isinstance(decoder, RateDecoder)
        decoder.calibrate(module.get_submodule("front_end.v1")(self._standardize_pixels(pixels)))

    @override
    def iter_view_losses(self, module: nn.Module, images: Tensor, *view_batches: Tensor) -> Iterator[Tensor]:
        for views in view_batches:
            estimates = module(views)[..., : self.recipe.size, : self.recipe.size]
            squared_errors = (estimates - views).square().mean((1, 2, 3))
            yield (squared_errors + MIN_SQUARED_ERROR).sqrt().mean()


class CrossViewDistillation(ViewObjective):
    """The distance from the retrofit's output for a view to the base's output for the clean, full-size image."""

    teacher: nn.Module

    def __init__(self, recipe: Recipe, source: Path | None, preprocessing: Preprocessing, replicas: Replicas) -> None:
        super().__init__(recipe, source, preprocessing, replicas)
        base_name = str(recipe.model.get("base"))
        base = _load_base_model(base_name)
        # Channels-last is faster, but a user's network may call `view`, which fails in that format.
        memory_format = torch.contiguous_format if base.script else torch.channels_last
        # Assigned through `vars`, so that it stays out of the saved `state_dict`.
        vars(self)["teacher"] = base.module.eval().to(replicas.device, memory_format=memory_format)  # type: ignore[call-overload]
        self.classes = base.class_names or []
        # As in classification, "folder" stands for data of which nothing is known.
        base_data = "imagenet" if base_name.startswith(IMAGENET_HUB_PREFIXES) else "folder"
        self.images_seen = [base_data, "unlabelled"]
        self.labels_seen = [base_data]

    @override
    def get_architecture_arguments(self) -> Json:
        return super().get_architecture_arguments() | {"size": self.recipe.size}

    @override
    def prepare(self, module: nn.Module) -> None:
        """Load the shipped decoder, unless the recipe starts from other weights, and freeze all but the adapters."""
        if self.recipe.model.get("front_end", True) and not self.recipe.start_from:
            decoder_network, _ = load_checkpoint(DECODER_PATH)
            module.get_submodule("front_end").load_state_dict(decoder_network.get_submodule("front_end").state_dict())
        for name, parameter in module.named_parameters():
            parameter.requires_grad_(name.endswith(ADAPTER_PARAMETER_NAMES))
        if not any(parameter.requires_grad for parameter in module.parameters()):
            base_name = self.recipe.model["base"]
            raise StriateError(f"`base` must have a linear layer or convolution before its head; {base_name} has none.")

    @override
    def iter_view_losses(self, module: nn.Module, images: Tensor, *view_batches: Tensor) -> Iterator[Tensor]:
        with torch.no_grad(), use_precision(self.recipe, self.replicas.device):
            targets = _select_output(self.teacher(images.contiguous()))
        for views in view_batches:
            with use_precision(self.recipe, self.replicas.device):
                outputs = _select_output(module(views))
            yield compute_output_distance(outputs, targets)


def compute_output_distance(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return KL(softmax(targets) ‖ softmax(outputs)) plus the squared error relative to the variance of `targets`.

    The first term weights the likely classes, and the second preserves the whole representation. Both arguments have
    the shape (batch, features).
    """
    divergence = functional.kl_div(
        outputs.log_softmax(1), targets.log_softmax(1), reduction="batchmean", log_target=True
    )
    target_variance = targets.var(1, correction=0).mean()
    return divergence + functional.mse_loss(outputs, targets) / target_variance


def _select_output(output: Any) -> Tensor:
    """Return the logits in a network's `output`, or else its first tensor, as float32 (batch, features)."""
    while not isinstance(output, Tensor):
        if isinstance(output, Mapping):
            output = output[next(key for key in (*OUTPUT_KEYS, *output) if key in output)]
        else:
            output = output[0]
    return output.flatten(1).float()


def _load_base_model(name: str) -> Model:
    """Load an unmodified copy of the base. Only the sources of transformers and of scripts know class names."""
    if name.startswith("hf:") or is_script_architecture(name):
        return resolve_model(name)
    return Model(load_pretrained_base(name))
