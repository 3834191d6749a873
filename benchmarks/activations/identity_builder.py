"""Computation of a loaded model's `ModelIdentity`."""

from dataclasses import asdict
from pathlib import Path
from typing import Protocol

from striate.benchmarks.activations.candidate_layers import select_candidate_layers
from striate.benchmarks.activations.format_2_readout import is_pooled_as_before, pool_layers_by_shape
from striate.benchmarks.activations.hooks import Layer
from striate.benchmarks.activations.model_identity import ModelIdentity
from striate.benchmarks.activations.tracing import OUTPUT_LAYER_NAME
from striate.benchmarks.measurement import convert_to_json
from striate.model_zoo.architectures.hub_networks import HubProcessor
from striate.model_zoo.fingerprint import Fingerprint, compute_fingerprint, list_library_files
from striate.model_zoo.model import Model
from striate.model_zoo.preprocessing import Preprocessing
from striate.model_zoo.utils.hashing import hash_files, hash_json
from striate.model_zoo.utils.module_snapshot import preserve_state


class TracedModel(Protocol):
    """The attributes of `ModelRunner` that determine a model's identity. They are documented there."""

    model: Model
    layers: dict[str, Layer]
    unpooled_layers: dict[str, Layer]
    input_size: int
    first_filter_width: int | None
    inherited_training_modes: list[str]
    opened_files: set[Path]


def compute_identity(runner: TracedModel) -> ModelIdentity:
    """Hash the weights, code, preprocessing and layers that the model has now."""
    model = runner.model
    fingerprints: dict[str, Fingerprint] = {}
    weights_hash = model.weights_hash
    if model.definition is None:
        with preserve_state(model.module):  # `state_dict` runs the module's hooks
            fingerprints["module"] = compute_fingerprint(model.module, model.module.state_dict(keep_vars=True).values())
    preprocessing = {"size": runner.input_size}
    if type(model.preprocess) is Preprocessing:
        preprocessing = convert_to_json(asdict(model.preprocess))
    elif type(model.preprocess) is HubProcessor:
        preprocessing |= model.preprocess.settings
    else:
        fingerprints["preprocess"] = compute_fingerprint(model.preprocess)
    if runner.inherited_training_modes:
        fingerprints["training_modes"] = compute_fingerprint(runner.inherited_training_modes)
    code_hash = None
    if fingerprints:
        file_hashes = sorted(map(str, hash_files(runner.opened_files).values()))
        digests = {name: fingerprint.digest for name, fingerprint in fingerprints.items()}
        code_hash = hash_json(digests, file_hashes)
    unhashable_reasons = []
    for fingerprint in fingerprints.values():
        unhashable_reasons.extend(fingerprint.unhashable_reasons)
    metadata = model.blueprint
    # The training history decides which benchmarks accept the model, and what they say about it.
    history: object = model.classes
    if metadata:
        history = [metadata.classes, metadata.images_seen, metadata.labels_seen, metadata.seed]
    structure_hash = _hash_structure(runner)
    repooled_layers, has_repooled_candidates = _compare_pooling_with_format_2(runner)
    return ModelIdentity(
        key=hash_json(weights_hash, structure_hash, preprocessing, model.definition, code_hash, history),
        unhashable_reasons=unhashable_reasons,
        weights_hash=weights_hash,
        structure_hash=structure_hash,
        code_hash=code_hash,
        prompts_hash=getattr(model.module, "striate_prompts_hash", None),
        library_hashes=hash_files(sorted(list_library_files(model.module))),
        preprocessing=preprocessing,
        input_size=runner.input_size,
        revision=model.revision,
        pool=model.pool,
        repooled_layers=repooled_layers,
        has_repooled_candidates=has_repooled_candidates,
        own_field_of_view=model.field_of_view,
        output_count=runner.layers[OUTPUT_LAYER_NAME].feature_count if OUTPUT_LAYER_NAME in runner.layers else None,
        first_filter_width=runner.first_filter_width,
        labels_seen=metadata.labels_seen if metadata else None,
        training_seed=metadata.seed if metadata else None,
        built_in_regions=getattr(model.module, "striate_regions", {}),
        tuned_on=_collect_tuned_topics(model),
        fitted_data_hashes=getattr(model.module, "striate_fitted_data_hashes", []),
    )


def _collect_tuned_topics(model: Model) -> dict[str, str]:
    """Return how the design of the network, or of any layer in it, was tuned on each topic of benchmarks."""
    descriptions: dict[str, str] = {}
    for module in model.module.modules():
        descriptions |= getattr(module, "striate_tuned_on", {})
    return descriptions


def _hash_structure(runner: TracedModel) -> str:
    """Hash the names, types and shapes of the layers, and the pooling mode."""
    model = runner.model
    layers = runner.unpooled_layers
    if model.pool:
        layers = pool_layers_by_shape(model.module, layers, model.pool)
    layers_hash = hash_json([(layer.name, layer.kind, layer.shape) for layer in layers.values()])
    if model.pool:  # the class token and the mean token have the same shape
        return hash_json(layers_hash, model.pool)
    return layers_hash


def _compare_pooling_with_format_2(runner: TracedModel) -> tuple[list[str], bool]:
    """Return the layers that format 2 pooled differently, and whether that affects the candidate layers."""
    model = runner.model
    if not model.pool:
        return [], False
    old_layers = pool_layers_by_shape(model.module, runner.unpooled_layers, model.pool)
    repooled_layers = []
    for name, layer in runner.unpooled_layers.items():
        if not is_pooled_as_before(layer.shape, old_layers.get(name), runner.layers.get(name)):
            repooled_layers.append(name)
    candidate_layers = select_candidate_layers(model.module, runner.layers)
    has_same_candidates = select_candidate_layers(model.module, old_layers) == candidate_layers
    return repooled_layers, not (has_same_candidates and set(repooled_layers).isdisjoint(candidate_layers))
