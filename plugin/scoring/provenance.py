"""Cache keys, result ids, and the construction of the two records that the result store keeps."""

import datetime
import os
from pathlib import Path

from striate.benchmarks.base import Benchmark
from striate.benchmarks.catalogue import get_family
from striate.benchmarks.measurement import Measurement, Note, convert_to_json
from striate.benchmarks.metrics import METRICS
from striate.benchmarks.result_schema import (
    DisplayGeometry,
    MeasurementDetails,
    MeasurementProvenance,
    OptionalDetails,
    RequestProvenance,
    has_nested_selection,
)
from striate.benchmarks.results import LayerChoice
from striate.model_zoo.utils.errors import StriateError
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.versions import get_package_versions, hash_defining_package
from striate.scoring.layer_resolution import ResolvedLayer
from striate.scoring.model_handle import ModelHandle
from striate.store.input_files import fingerprint_inputs
from striate.store.records import ID_DIGITS, MeasurementRecord, RequestRecord, compute_request_key

POOLING_DESCRIPTIONS = {"mean": "its mean over positions", "cls": "its class token"}
SPLIT_SEED = 1  # Brain-Score's


def compute_cache_key(handle: ModelHandle, benchmark: Benchmark, resolved_layer: ResolvedLayer) -> str:
    """Return a hash of the model, the data, the protocol and all the code involved.

    The key is random if any of those cannot be hashed, so that it never matches a cached measurement.
    """
    if not benchmark.is_cacheable:
        return os.urandom(32).hex()
    components: list[object] = [get_family(benchmark), benchmark.loader]
    if benchmark.metric:
        components.append(METRICS[benchmark.metric].function)
    if handle.source:
        components.append(handle.source)
    code_hashes = {hash_defining_package(component) for component in components if hasattr(component, "__module__")}
    return hash_json(
        handle.identify().reuse_key,
        sorted(code_hashes),
        benchmark.content_hash,
        resolved_layer.layer,
        resolved_layer.degrees,
    )


def build_measurement_record(
    measurement: Measurement, handle: ModelHandle, benchmark: Benchmark, resolved_layer: ResolvedLayer, cache_key: str
) -> MeasurementRecord:
    """Add the shared details and the provenance to `measurement`, and convert it to JSON's types."""
    if None in convert_to_json([measurement.score, measurement.raw]):
        raise StriateError(
            f"{benchmark.id} gave no finite score for {handle.name}; got score={measurement.score}, "
            f"raw={measurement.raw}. Check the layer's activations."
        )
    identity = handle.identify()
    family = get_family(benchmark)
    geometry = _compute_display_geometry(measurement, identity.input_size, resolved_layer.degrees)
    shared_details: MeasurementDetails = {
        "family": family.name,
        "region": benchmark.region,
        "species": benchmark.species,
        "method": family.presenter.get_method_label(benchmark),
        "formula": str(family.presenter.get_formula(benchmark, has_ceiling=measurement.ceiling is not None)),
        **geometry,
    }
    details = {**shared_details, **measurement.details}
    seeds = {"training": identity.training_seed, "splits": SPLIT_SEED, "resampling": 0}
    if "seed" in benchmark.settings:
        seeds["corruptions"] = benchmark.settings["seed"]
    readout_revision = handle.get_readout_revision(measurement.layer, details)
    provenance: MeasurementProvenance = {
        "id": _compute_result_id(measurement, handle, benchmark, resolved_layer.degrees, cache_key, readout_revision),
        "cache_key": cache_key,
        "model_key": identity.key,
        "weights_sha256": identity.weights_hash,
        "structure_sha256": identity.structure_hash,
        "code_sha256": identity.code_hash,
        "prompts_sha256": identity.prompts_hash,
        "readout_revision": readout_revision,
        "preprocessing": identity.preprocessing,
        "revision": identity.revision,
        "untrained_seed": handle.untrained,
        "seeds": seeds,
        "data_sha256": benchmark.data_hashes,
        "settings": benchmark.settings | {"metric": benchmark.metric, "min_reliability": benchmark.min_reliability},
        "device": None if handle.is_black_box else handle.load_runner().device.type,
        "packages": get_package_versions(),
        "date": datetime.date.today().isoformat(),
        **geometry,
    }
    return MeasurementRecord(
        version=benchmark.version,
        layer=measurement.layer,
        score=float(measurement.score),
        raw=float(measurement.raw),
        ceiling=convert_to_json(measurement.ceiling),
        error=convert_to_json(measurement.error),
        interval=convert_to_json(measurement.interval),
        details=convert_to_json(details),
        notes=list(measurement.notes),
        provenance=convert_to_json(provenance),
    )


def _compute_display_geometry(measurement: Measurement, input_size: int | None, degrees: float) -> DisplayGeometry:
    """Return the geometry of an input that is `input_size` pixels and `degrees` wide. It is empty at 0 degrees."""
    if not degrees:
        return {}
    nominal_resolution = input_size / degrees if input_size else None
    # The measured resolution is higher than the nominal one if the preprocessing crops.
    pixels_per_degree = measurement.get_details(OptionalDetails).get("pixels_per_degree", nominal_resolution)
    return {"field_of_view": degrees, "pixels_per_degree": pixels_per_degree}


def _compute_result_id(
    measurement: Measurement,
    handle: ModelHandle,
    benchmark: Benchmark,
    degrees: float,
    cache_key: str,
    readout_revision: str | None,
) -> str:
    """Hash what determines the numbers. Unlike the cache key, the id excludes package versions and striate's code.

    Ids are cited in papers, so the hashed values and their order must not change.
    """
    identity = handle.identify()
    model_components = [identity.weights_hash, identity.structure_hash, identity.preprocessing]
    if identity.code_hash or handle.untrained is not None:  # the weights alone do not identify the network
        model_components.append(identity.key)
    if identity.unhashable_reasons or not benchmark.is_cacheable:  # a repeat might measure something else
        model_components.append(cache_key)
    if identity.prompts_hash and measurement.layer in (None, "logits"):
        model_components.append(identity.prompts_hash)
    if readout_revision:
        model_components.append(readout_revision)

    is_nested = has_nested_selection(measurement.details)
    components = [model_components, benchmark.content_hash, measurement.layer, is_nested, degrees]
    details = measurement.get_details(OptionalDetails)
    if benchmark.source_hashes and "statistics_version" in details:  # a user's data have no benchmark version to raise
        components.append(details["statistics_version"])
    return hash_json(*components)[:ID_DIGITS]


def build_request_record(handle: ModelHandle, benchmark: Benchmark, resolved_layer: ResolvedLayer) -> RequestRecord:
    """Build the record of the names, options and input files with which a score is requested."""
    arguments = {name: _serialize_argument(value) for name, value in benchmark.arguments.items()}
    user_layer = resolved_layer.layer if resolved_layer.choice == LayerChoice.GIVEN else None
    provenance: RequestProvenance = {
        "model_source": handle.source_name if handle.preprocess is None else None,
        "benchmark": benchmark.catalogue_name,
        "arguments": arguments,
        "layer_chosen_on": resolved_layer.selection_benchmark,
        "given_field_of_view": handle.field_of_view,
        "citations": {"model": handle.citations, "benchmark": list(benchmark.citations)},
    }
    return RequestRecord(
        model=handle.name,
        benchmark=benchmark.id,
        layer_choice=resolved_layer.choice,
        notes=[*resolved_layer.notes, *benchmark.notes, *_list_model_notes(handle, benchmark)],
        provenance=provenance,
        question=compute_request_key(
            benchmark.id, arguments, benchmark.data_hashes, user_layer, resolved_layer.degrees
        ),
        input_files=fingerprint_inputs(arguments),
        working_directory=str(Path.cwd()) if arguments else None,
    )


def _list_model_notes(handle: ModelHandle, benchmark: Benchmark) -> list[Note]:
    """Return the notes on the model's tuning, pooling and caching that apply to `benchmark`."""
    identity = handle.identify()
    notes = []
    tuning_descriptions = [identity.tuned_on[topic] for topic in benchmark.topics if topic in identity.tuned_on]
    if tuning_descriptions:
        notes.append(Note(f"The model's design was tuned {tuning_descriptions[-1]}."))  # the most specific topic
    if identity.pool and benchmark.region:
        notes.append(Note(f"Each layer was read as {POOLING_DESCRIPTIONS[identity.pool]}."))
    if identity.unhashable_reasons:
        text = f"striate cannot hash {identity.unhashable_reasons[0]}, so this model is measured again each time."
        notes.append(Note(text, in_methods=False))
    return notes


def _serialize_argument(value: object) -> object:
    """Return an option's `value` as a JSON scalar or a flat list, or None for data that were passed in memory."""
    if isinstance(value, list | tuple | range):
        items = [_serialize_argument(item) for item in value]
        is_flat = all(item is not None and not isinstance(item, list) for item in items)
        return items if is_flat else None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float) else None
