"""The preprocessing, classes and history that a user's network takes from the checkpoint that striate trained."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from striate.model_zoo.utils.checkpoint_header import is_script_checkpoint
from striate.model_zoo.utils.progress import log_status

if TYPE_CHECKING:
    from striate.model_zoo.model import Model


def has_explicit_preprocessing(model: "Model") -> bool:
    """Return whether the preprocessing of `model` differs from the one that its module would get by default."""
    from striate.model_zoo.model import wrap_module

    return model.preprocess != wrap_module(model.module).preprocess


def attach_trained_front_end(model: "Model", weights_path: Path) -> "Model":
    """Return the retrofit of `model` that `weights_path` has weights for, or `model` if it is no such checkpoint."""
    from striate.model_zoo.checkpoint import read_checkpoint_content
    from striate.model_zoo.utils.devices import fork_rng

    if not is_script_checkpoint(weights_path):
        return model
    _, metadata = read_checkpoint_content(weights_path)
    if not metadata.base:
        return model
    with fork_rng(metadata.seed):
        module = metadata.attach_front_end(model.module).eval()
    # Without `rebuild`, the untrained control is a copy of the whole retrofit with random weights.
    return replace(model, module=module, preprocess=metadata.preprocessing, rebuild=None)


def apply_training_metadata(model: "Model", weights_path: Path) -> "Model":
    """Return `model` as it was trained, if `weights_path` is the checkpoint of a file.py:function; else unchanged.

    The metadata is also attached to the module, so that the result of `load_model` keeps its preprocessing.
    """
    from striate.model_zoo.checkpoint import METADATA_ATTRIBUTE, read_checkpoint_content

    if not is_script_checkpoint(weights_path):
        return model
    _, metadata = read_checkpoint_content(weights_path)
    if model.script and model.script.function_name != str(metadata.script_name).rpartition(":")[2]:
        log_status(f"{weights_path} was trained with {metadata.script_name!r}, and is loaded into {model.name}.")
    preprocess = model.preprocess if has_explicit_preprocessing(model) else metadata.preprocessing
    vars(model.module)[METADATA_ATTRIBUTE] = metadata
    return replace(model, preprocess=preprocess, blueprint=metadata, classes=None)
