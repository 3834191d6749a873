"""`ModelOptions`: a user's overrides of a model, from which the handles to score are created."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from striate.model_zoo.sources import ModelLike, resolve_model
from striate.model_zoo.sources.overrides import ModelOverrides
from striate.model_zoo.state_dicts import list_checkpoints
from striate.model_zoo.utils.errors import StriateError
from striate.scoring.model_handle import ModelHandle

if TYPE_CHECKING:
    from striate.model_zoo.model import Preprocess


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The options that apply to every model of one call. None keeps the model's default.

    Attributes:
        weights: A weights file, or a directory or glob pattern of a training run's checkpoints.
        size: The input's width in pixels.
        pool: "mean" averages each layer over its positions, and "cls" takes its class token.
        name: The display name of a module in memory.
        preprocess: Converts one RGB PIL image to one input.
        untrained: The seed of the random weights that replace the model's.
        field_of_view: The width of the model's input in degrees.
        device: cpu, cuda, cuda:N or mps.
    """

    weights: str | Path | None = None
    size: int | None = None
    pool: str | None = None
    name: str | None = None
    preprocess: "Preprocess | None" = field(default=None, repr=False)
    untrained: int | None = None
    field_of_view: float | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        """Reject options that contradict each other."""
        if self.size and self.preprocess is not None:
            raise StriateError(f"`size` and `preprocess` both set the input; got `size={self.size}`. Pass only one.")

    def create_handles(self, models: Sequence[ModelLike]) -> list[ModelHandle]:
        """Return a handle for each of `models`, or for each checkpoint in `weights`.

        All checkpoints of a training run use the layer map of the last.
        """
        if len(models) != 1 and (self.weights or self.name):
            keyword = "weights" if self.weights else "name"
            raise StriateError(
                f"`{keyword}` applies to one model; got {len(models)}. Name each of several models as MODEL+FILE."
            )
        if not self.weights:
            return [self._create_handle(model, None, self.name) for model in models]

        checkpoint_paths = list_checkpoints(self.weights)
        handles = []
        for path in checkpoint_paths:
            name = f"{self.name}+{path}" if self.name and len(checkpoint_paths) > 1 else self.name
            handles.append(self._create_handle(models[0], path, name))
        for handle in handles[:-1]:
            handle.layer_map_owner = handles[-1]
        return handles

    def create_handle(self, model: ModelLike) -> ModelHandle:
        """Return the handle of `model`. `weights` must be a single checkpoint."""
        handle, *other_checkpoints = self.create_handles([model])
        if other_checkpoints:
            raise StriateError(
                f"`weights` must name one checkpoint; {self.weights} names {len(other_checkpoints) + 1}."
            )
        return handle

    def _create_handle(self, model: ModelLike, weights_path: Path | None, name: str | None) -> ModelHandle:
        overrides = ModelOverrides(weights_path, self.size, self.pool)
        return ModelHandle(
            _apply_overrides(model, overrides, name),
            preprocess=self.preprocess,
            untrained=self.untrained,
            field_of_view=self.field_of_view,
            device=self.device,
        )


def _apply_overrides(model: ModelLike, overrides: ModelOverrides, name: str | None) -> ModelLike:
    """Return `model` with `overrides` and `name`. A model's name yields another name, so nothing is loaded."""
    if isinstance(model, str | os.PathLike):
        if name is not None:
            raise StriateError(f"`name` applies only to a module in memory; got the named model {model}. Omit `name`.")
        return overrides.format_name(os.fspath(model))
    if not overrides and name is None:
        return model
    overridden_model = overrides.apply(resolve_model(model))
    return replace(overridden_model, name=name or overridden_model.name)
