"""The objective of a retrofit: distillation of a pretrained network into a copy with a front end, without labels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional
from typing_extensions import override

from striate.model_zoo.architectures.front_ends import LuminanceCells
from striate.model_zoo.architectures.retrofit import Retrofit, chain_modules
from striate.model_zoo.checkpoint import load_pretrained_base
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.training.batches import split_evaluation_batches, use_precision
from striate.model_zoo.training.calibration import calibrate_retrofit
from striate.model_zoo.training.distributed import Replicas
from striate.model_zoo.training.objectives import Objective
from striate.model_zoo.training.photographs import iter_step_batches, load_calibration_pixels, split_photographs
from striate.model_zoo.training.recipe import Recipe

CROP_SIZE_PX = 128  # costs a third as much as 224, and crops seldom need upscaling, which would blur them


class Distillation(Objective):
    """The relative squared error of the last trained feature map. The later layers of the network never run."""

    teacher: nn.Module

    def __init__(self, recipe: Recipe, source: Path | None, preprocessing: Preprocessing, replicas: Replicas) -> None:
        super().__init__(recipe, preprocessing, replicas)
        crop_preprocessing = replace(preprocessing, size=min(recipe.size, CROP_SIZE_PX))
        self.training_set, self.validation_set = split_photographs(recipe, source, crop_preprocessing, preprocessing)
        self.classes = []
        self.images_seen = ["imagenet", "unlabelled"]
        self.labels_seen = ["imagenet"]
        self.steps_per_epoch = recipe.steps_per_epoch

    @override
    def prepare(self, module: nn.Module) -> None:
        """Load the teacher, freeze the parameters of `module` that are not trained, and calibrate the others."""
        assert isinstance(module, Retrofit)
        base = load_pretrained_base(self.recipe.model["base"]).eval()
        base.to(self.replicas.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # Assigned through `vars`, so that it stays out of the saved `state_dict`.
        vars(self)["teacher"] = chain_modules(base, [*module.stem, *module.adapted])

        module.requires_grad_(False)
        student = module.chain_trained_modules().requires_grad_()
        for submodule in student.modules():
            if isinstance(submodule, LuminanceCells):  # training changes them by only 2%, and costs a backward pass
                submodule.requires_grad_(False)

        pixels = load_calibration_pixels(self.training_set)
        calibrate_retrofit(module, base, self._standardize_pixels(pixels))

    @override
    def iter_losses(self, module: nn.Module, generator: Generator) -> Iterator[Tensor]:
        module.eval()  # batch norms keep the statistics of the base's much larger training set
        for pixels in iter_step_batches(self.training_set, self.recipe, self.replicas, generator):
            yield self._compute_loss(module, pixels)

    @override
    def validate(self, module: nn.Module) -> dict[str, float]:
        assert isinstance(module, Retrofit)
        student = module.chain_trained_modules()
        batches = split_evaluation_batches(len(self.validation_set), self.recipe)
        with torch.no_grad():
            pixel_batches = self.validation_set.iter_batches(batches, device=self.replicas.device)
            total_loss = sum(self._compute_loss(student, pixels) * len(pixels) for pixels in pixel_batches)
        return {"validation_loss": float(total_loss) / len(self.validation_set)}

    @override
    def get_selection_metric(self, metrics: dict[str, float]) -> float:
        return -metrics["validation_loss"]

    def _compute_loss(self, student: nn.Module, pixels: Tensor) -> Tensor:
        images = self._standardize_pixels(pixels)
        with use_precision(self.recipe, self.replicas.device):
            with torch.no_grad():
                target = self.teacher(images).float()
            return functional.mse_loss(student(images).float(), target) / target.square().mean()
