"""MODEL+WEIGHTS@160px@mean: a model with other weights, another input size, or pooled layers.

The overrides are part of the name, so that every command that takes a MODEL takes them too.
"""

import copy
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.model_zoo.sources.base import CITATION_NEEDED, ModelSource
from striate.model_zoo.sources.origins import fingerprint_origins
from striate.model_zoo.sources.training_metadata import apply_training_metadata, attach_trained_front_end
from striate.model_zoo.state_dicts.paths import SUFFIXES, is_checkpoint, split_selector
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error, wrap_errors
from striate.model_zoo.utils.storage import Json

if TYPE_CHECKING:
    from torch import nn

    from striate.model_zoo.model import Model
    from striate.model_zoo.state_dicts.reader import Checkpoint

POOLS = ("mean", "cls")
MIN_SIZE_PX = 8
MAX_SIZE_PX = 4096
NAME_PATTERN = re.compile(rf"(?P<stem>.+?)(@(?P<size>\d+)px)?(@(?P<pool>{'|'.join(POOLS)}))?", re.DOTALL)


@dataclass(frozen=True)
class ModelOverrides:
    """The user's overrides of a model.

    Attributes:
        weights: A checkpoint file or model directory, with an optional #KEY.
        size: The side length of the input, in pixels.
        pool: One of `POOLS`.
    """

    weights: str | Path | None = None
    size: int | None = None
    pool: str | None = None

    def __post_init__(self) -> None:
        """Validate `pool` and `size`."""
        if self.pool not in (None, *POOLS):
            raise make_unknown_name_error("pooling method", str(self.pool), POOLS)
        if self.size is not None and not MIN_SIZE_PX <= self.size <= MAX_SIZE_PX:
            raise StriateError(f"`size` must be from {MIN_SIZE_PX} to {MAX_SIZE_PX} pixels; got {self.size}.")

    def __bool__(self) -> bool:
        """Return whether any override is set."""
        return self != ModelOverrides()

    def format_name(self, name: str) -> str:
        """Return `name` with these overrides, which replace any of the same kind that it has."""
        name, existing = parse_overrides(name)
        if weights := self.weights or existing.weights:
            name += f"+{weights}"
        if size := self.size or existing.size:
            name += f"@{size}px"
        if pool := self.pool or existing.pool:
            name += f"@{pool}"
        return name

    def apply(self, model: "Model", in_place: bool = False) -> "Model":
        """Return `model` with these overrides. Its module is copied first, unless `in_place`."""
        if (self.weights or self.size) and not in_place:
            model = replace(model, module=copy.deepcopy(model.module))
        if self.weights:
            model = _load_weights(model, self.weights, self.size)
        if self.size:
            model = _resize_input(model, self.size)
        return replace(model, pool=self.pool or model.pool, name=self.format_name(model.name))


def parse_overrides(name: str) -> tuple[str, ModelOverrides]:
    """Split a MODEL name into the base model's name and its overrides."""
    match = NAME_PATTERN.fullmatch(name)
    if match is None or _is_existing_path(name):
        return name, ModelOverrides()
    stem = match["stem"]
    pool = match["pool"]
    size = int(match["size"]) if match["size"] else None
    if "+" not in stem or _is_existing_path(stem):
        return stem, ModelOverrides(None, size, pool)
    for separator in re.finditer(r"\+", stem):
        base_name = stem[: separator.start()]
        weights = stem[separator.end() :]
        if weights and is_checkpoint(weights):
            return base_name, ModelOverrides(weights, size, pool)
    weights = stem.partition("+")[2]
    path, _ = split_selector(weights)
    if weights and os.path.isdir(path):  # noqa: PTH112 (pathlib raises for a long name)
        raise StriateError(f"{path} is not a single checkpoint. Pass a training run as `weights`.")
    if path.name.lower().endswith(SUFFIXES):
        raise StriateError(f"{path} does not exist. The text after + must be a checkpoint file or directory.")
    return stem, ModelOverrides(None, size, pool)


def _is_existing_path(name: str) -> bool:
    """Return whether `name` is a file, or a directory after a source's prefix, whatever characters it holds."""
    path_after_prefix = name.partition(":")[2]
    # os.path, because pathlib raises for text that is too long to be a file name.
    is_file = os.path.isfile(os.path.expanduser(name))  # noqa: PTH111, PTH113
    return is_file or os.path.isdir(os.path.expanduser(path_after_prefix))  # noqa: PTH111, PTH112


def _load_weights(model: "Model", weights: str | Path, size: int | None) -> "Model":
    """Load `weights` into the module of `model`, in place. `size` is the input size that will be set afterwards."""
    from striate.model_zoo.architectures.heads import replace_heads
    from striate.model_zoo.state_dicts.loader import load_tensors
    from striate.model_zoo.state_dicts.reader import list_checkpoint_paths, read_checkpoint

    files = None
    if model.files is not None:
        files = {**model.files, **fingerprint_origins(list_checkpoint_paths(weights))}
    checkpoint = read_checkpoint(weights)
    model = attach_trained_front_end(model, checkpoint.path)
    _match_input_size(model, checkpoint, size)
    output_counts = load_tensors(model.module, checkpoint)
    classes = model.class_names
    if output_counts and len(classes or ()) not in output_counts.values():
        classes = None
    model = replace(
        model,
        blueprint=None,  # nothing is known of the data that these weights were trained on
        files=files,
        classes=classes,
        rebuild=_extend_rebuild(model, lambda module: replace_heads(module, output_counts)),
    )
    return apply_training_metadata(model, checkpoint.path)


def _match_input_size(model: "Model", checkpoint: "Checkpoint", size: int | None) -> None:
    """Set the module to the input size at which `checkpoint` was trained, so that its position embeddings fit."""
    from striate.model_zoo.architectures.input_size import infer_input_size
    from striate.model_zoo.state_dicts.loader import can_load

    if can_load(model.module, checkpoint):
        return
    shapes = {key: tuple(getattr(entry.value, "shape", ())) for key, entry in checkpoint.entries.items()}
    trained_size = infer_input_size(model.module, shapes)
    if size is None:
        if trained_size:
            raise StriateError(
                f"The position embedding in {checkpoint.path} is for inputs of {trained_size} pixels, which is not the "
                f"size of {model.name}. Pass `size={trained_size}`."
            )
        return
    _set_input_size(model.module, size, model.name)
    if trained_size and not can_load(model.module, checkpoint):
        _set_input_size(model.module, trained_size, model.name)


def _resize_input(model: "Model", size: int) -> "Model":
    """Return `model` for inputs of `size` pixels. Its module is modified in place."""
    if not hasattr(model.preprocess, "at_size"):
        raise StriateError(f"`size` cannot change the custom preprocessing of {model.name}. Set the size there.")
    _set_input_size(model.module, size, model.name)
    rebuild = _extend_rebuild(model, lambda module: _set_input_size(module, size, model.name))
    return replace(model, preprocess=model.preprocess.at_size(size), rebuild=rebuild)


def _set_input_size(module: "nn.Module", size: int, model_name: str) -> None:
    from striate.model_zoo.architectures.input_size import set_input_size

    with wrap_errors(f"{model_name} cannot take {size} pixels"):
        set_input_size(module, size)


def _extend_rebuild(model: "Model", modify: "Callable[[nn.Module], None]") -> "Callable[[int], nn.Module] | None":
    """Return the `rebuild` function of `model`, followed by `modify`, so that an untrained control matches it."""
    rebuild = model.rebuild
    if rebuild is None:
        return None

    def rebuild_modified(seed: int) -> "nn.Module":
        module = rebuild(seed)
        modify(module)
        return module

    return rebuild_modified


class OverriddenSource(ModelSource):
    """A wrapper of `base_source` that applies the overrides in a model's name."""

    name = "changed"

    def __init__(self, base_source: ModelSource) -> None:
        self.base_source = base_source
        self.runs_code = base_source.runs_code

    @override
    def load(self, name: str) -> "Model":
        base_name, overrides = parse_overrides(name)
        if not overrides.weights:
            return overrides.apply(self.base_source.load(base_name), in_place=True)
        model = self._load_directory(base_name, overrides.weights)
        if model is None:
            return overrides.apply(self.base_source.load_architecture(base_name), in_place=True)
        model = replace(overrides, weights=None).apply(model, in_place=True)
        return replace(model, name=overrides.format_name(base_name))

    def _load_directory(self, base_name: str, weights: str | Path) -> "Model | None":
        """Return the model as its library loads it from `weights`, or None if only the tensors can be loaded."""
        path, selector = split_selector(weights)
        if selector is not None or not path.is_dir():
            return None
        return self.base_source.load_directory(base_name, path)

    @override
    def get_citations(self, name: str) -> list[str]:
        base_name, overrides = parse_overrides(name)
        keys = self.base_source.get_citations(base_name)
        if not overrides.weights:
            return keys
        return list(dict.fromkeys([CITATION_NEEDED, *keys]))

    @override
    def get_export_settings(self, name: str, model: "Model") -> Json:
        base_name, overrides = parse_overrides(name)
        if overrides.weights:
            saved_model = self._load_directory(base_name, overrides.weights)
            base_model = saved_model or self.base_source.load_architecture(base_name)
        else:
            base_model = self.base_source.load(base_name)
        settings = self.base_source.get_export_settings(base_name, base_model)
        has_user_weights = bool(overrides.weights or settings.get("own_weights"))
        return settings | {"size": overrides.size, "own_weights": has_user_weights}
