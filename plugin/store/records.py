"""The two stored records that make up a `Result`. Their field names are the keys of the stored JSON."""

from dataclasses import dataclass, field, replace

from striate.benchmarks.catalogue import get_family
from striate.benchmarks.measurement import Note
from striate.benchmarks.result_schema import MeasurementDetails, MeasurementProvenance, RequestProvenance
from striate.benchmarks.results import LayerChoice, Result
from striate.model_zoo.utils.hashing import hash_json
from striate.model_zoo.utils.storage import Json
from striate.store.input_files import find_paths

ID_DIGITS = 12  # hexadecimal digits in a result's id


@dataclass(frozen=True, kw_only=True)
class MeasurementRecord:
    """A `Measurement` in JSON's types, with its provenance. It contains no name that the user chose."""

    version: int
    layer: str | None
    score: float
    raw: float
    ceiling: float | None
    error: float | None
    interval: list[float]
    details: MeasurementDetails  # and the family's entries
    notes: list[Note]
    provenance: MeasurementProvenance


@dataclass(frozen=True, kw_only=True)
class RequestRecord:
    """The names and paths with which a measurement was requested. One measurement may have several.

    Attributes:
        model: The model's name.
        benchmark: The benchmark's name.
        layer_choice: How the layer was selected.
        notes: The notes that depend on the request.
        provenance: The arguments with which it can be repeated.
        question: The request key. Of two requests with the same key, the later supersedes the earlier.
        input_files: The fingerprint of each file and directory among the arguments, by its real path.
        working_directory: The directory that relative paths among the arguments refer to.
    """

    model: str
    benchmark: str
    layer_choice: LayerChoice
    notes: list[Note]
    provenance: RequestProvenance
    question: str
    input_files: dict[str, str] = field(default_factory=dict)
    working_directory: str | None = None


def compute_request_key(
    benchmark_name: str, arguments: Json, data_hashes: dict[str, str], user_layer: str | None, field_of_view: float
) -> str:
    """Return a hash that is equal for requests whose results supersede each other.

    A file enters by its path and not its content, so the result of a corrected file supersedes the earlier one.
    Data in memory, whose argument is None, enter by `data_hashes`, since two arrays may be two experiments.
    """
    resolved_arguments = {name: find_paths(value) or value for name, value in arguments.items()}
    in_memory_hashes = data_hashes if None in arguments.values() else None
    return hash_json(benchmark_name, resolved_arguments, in_memory_hashes, user_layer, field_of_view)


def build_result(measurement_record: MeasurementRecord, request_record: RequestRecord) -> Result:
    """Combine the two records into a `Result` that has no score arrays yet."""
    notes = [*request_record.notes, *measurement_record.notes]
    result = Result(
        model=request_record.model,
        benchmark=request_record.benchmark,
        version=measurement_record.version,
        layer=measurement_record.layer,
        score=measurement_record.score,
        raw=measurement_record.raw,
        ceiling=measurement_record.ceiling,
        error=measurement_record.error,
        interval=measurement_record.interval,
        details={**measurement_record.details, "layer_choice": str(request_record.layer_choice)},
        notes=[note.text for note in notes],
        caveats=[note.text for note in notes if note.in_methods],
        traits={},
        provenance={**measurement_record.provenance, **request_record.provenance},
    )
    return attach_traits(result)


def attach_traits(result: Result) -> Result:
    """Return a copy of `result` with its family's traits, and with its layer and field of view if the user gave one."""
    traits = get_family(result).presenter.get_traits(result)
    if result.layer_choice == LayerChoice.GIVEN:
        traits["layer"] = f"layer {result.layer}"
        if result.view:
            traits["view"] = f"at {result.view}"
    return replace(result, traits=traits)
