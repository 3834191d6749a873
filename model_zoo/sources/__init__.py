"""Model sources, which resolve a MODEL name to a `Model`. Importing this package loads no torch.

To add a source, subclass `ModelSource` and list it in `SOURCES`, or register it in the entry point group
`striate.sources`.
"""

import os
from typing import TYPE_CHECKING, TypeAlias

from striate.model_zoo.catalogue import load_model_cards
from striate.model_zoo.sources.base import ModelSource
from striate.model_zoo.sources.checkpoints import CheckpointSource, ZooSource
from striate.model_zoo.sources.encoding import EncodingSource, split_encoding_name
from striate.model_zoo.sources.hubs import TimmSource, TorchvisionSource
from striate.model_zoo.sources.overrides import ModelOverrides, OverriddenSource, parse_overrides
from striate.model_zoo.sources.pixels import PixelSource
from striate.model_zoo.sources.script import ScriptSource
from striate.model_zoo.sources.script_checkpoints import ScriptCheckpointSource
from striate.model_zoo.sources.transformers_hub import TransformersSource
from striate.model_zoo.sources.v1_cells import V1CellSource
from striate.model_zoo.utils.errors import StriateError, make_unknown_name_error
from striate.model_zoo.utils.registry import Registry

if TYPE_CHECKING:
    from torch import nn

    from striate.model_zoo.model import Model

ModelLike: TypeAlias = "str | os.PathLike[str] | nn.Module | Model"

SOURCES: Registry[ModelSource] = Registry(
    "model source",
    "striate.sources",
    [
        ZooSource(),
        PixelSource(),
        V1CellSource(),
        ScriptSource(),
        TimmSource(),
        TorchvisionSource(),
        TransformersSource(),
        ScriptCheckpointSource(),
        CheckpointSource(),
    ],
)


def find_source(name: str) -> ModelSource:
    """Return the first source that matches `name`, wrapped in an `OverriddenSource` if `name` has overrides."""
    base_name, overrides = parse_overrides(name)
    unmodified_name = ModelOverrides(overrides.weights).format_name(base_name)
    if encoding_name := split_encoding_name(unmodified_name):
        if overrides.size or overrides.pool:
            raise StriateError(f"`size` and `pool` cannot change the encoding model {unmodified_name}. Fit it again.")
        return EncodingSource(runs_code=encoding_name.base is not None)
    for source in SOURCES:
        if source.matches_name(base_name):
            return OverriddenSource(source) if overrides else source
    forms = ", ".join(dict.fromkeys(source.form for source in SOURCES))
    raise make_unknown_name_error("model", base_name, load_model_cards(), f"A model is one of: {forms}.")


def requires_code_execution(name: str) -> bool:
    """Return whether loading the model `name` runs code that the name selects. False for an unknown name."""
    try:
        return find_source(name).runs_code
    except StriateError:
        return False


def resolve_model(model: ModelLike) -> "Model":
    """Return the `Model` for a name, a path or an `nn.Module`. A `Model` is returned unchanged."""
    from striate.model_zoo.model import Model, wrap_module
    from striate.model_zoo.sources.encoding.network import EncodingNetwork

    if isinstance(model, str | os.PathLike):
        name = os.fspath(model)
        return find_source(name).load(name)
    if isinstance(model, Model):
        return model
    if isinstance(model, EncodingNetwork):
        return model.to_model()
    return wrap_module(model)
